"""Records, loads and files."""

import sys
from datetime import datetime
from pathlib import Path

import click

from common.cli import say
from common.errors import InvalidInput, NotFound
from core.accounts.actor import Actor
from files import uploads
from files.search import labels_named
from spark.cli.base import HomeCommand, actor_named, as_option, json_option, print_json, print_table
from tables.data_objects import data_object_named, export
from tables.filters import Query
from tables.loading.loads import LoadOutput, find_loads, undo
from tables.writer import EXPORT_FORMATS
from vaults.vaults import shared_vault_named


@click.command("export", cls=HomeCommand)
@click.argument("data_object")
@click.option(
    "--format", "form", type=click.Choice(EXPORT_FORMATS), default="jsonl", show_default=True
)
@click.option(
    "--filter",
    "filters",
    multiple=True,
    metavar="NAME=VALUE",
    help="Only matching records, such as subject__icontains=NAV.",
)
@click.option("--as-of", metavar="TIME", help="A table as it stood then, such as 2026-03-02T18:00.")
@click.option(
    "--files",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also write the attachments into this folder.",
)
@click.option("--vault", default="", help="Needed only if several vaults hold that name.")
@as_option
def export_records(
    data_object: str,
    form: str,
    filters: tuple[str, ...],
    as_of: str | None,
    files: Path | None,
    vault: str,
    acting: str | None,
) -> None:
    """Print the records of DATA_OBJECT that are not archived."""
    if form in ("xlsx", "parquet") and sys.stdout.isatty():
        raise InvalidInput(f"That format is not for the terminal. Add `> NAME.{form}`.")
    pairs = [each.partition("=") for each in filters]
    wanted = {name: value for name, _, value in pairs if value.strip()}
    if len(wanted) < len(filters):
        raise InvalidInput("Give each filter once, with a value: --filter NAME=VALUE.")
    source = data_object_named(data_object, actor_named(acting), vault)
    query = Query(filters=wanted | ({"_as_of": as_of} if as_of else {}))
    sys.stdout.buffer.writelines(export(source, form, actor_named(acting), query, files))


@click.command("upload", cls=HomeCommand)
@click.argument("path", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--label", "names", multiple=True, help="Put on the file.")
@click.option("--vault", default="", help="A shared vault. The first one by default.")
def upload_file(path: Path, names: tuple[str, ...], vault: str) -> None:
    """Add a file to Files, which can set off File Received. Prints its id."""
    uploads.check_size(path.stat().st_size, path.name)
    file = uploads.upload(
        path.name, path.read_bytes(), shared_vault_named(vault), Actor.system(), labels_named(names)
    )
    say(file.pk)


SHOWN = ("id", "name", "arrived", "mode", "rows", "state")


@click.command(cls=HomeCommand)
@click.argument("data_object")
@click.option("--undo", "undone", type=int, metavar="ID", help="Undo this load.")
@click.option("--from", "sender", default="", help="Only those whose email's From has this.")
@click.option("--since", type=click.DateTime(["%Y-%m-%d"]), help="The first day of arrival.")
@click.option("--until", type=click.DateTime(["%Y-%m-%d"]), help="The last.")
@click.option("--vault", default="", help="Needed only if several vaults hold that name.")
@as_option
@json_option
def loads(
    data_object: str,
    undone: int | None,
    sender: str,
    since: datetime | None,
    until: datetime | None,
    vault: str,
    acting: str | None,
    as_json: bool,
) -> None:
    """List the loads of the table DATA_OBJECT, latest arrival first, or undo one."""
    actor = actor_named(acting)
    table = data_object_named(data_object, actor, vault)
    found = find_loads(table, actor, sender, since and since.date(), until and until.date())
    if undone is not None:
        if not (load := found.filter(pk=undone).first()):
            raise NotFound(f"{data_object!r} has no load {undone}. Leave --undo out to list them.")
        undo(load, actor)
        if as_json:
            print_json(LoadOutput.of(load).data)
        else:
            say(f"Undid the load of {load}.")
        return
    described = [LoadOutput.of(load).data for load in found]
    if as_json:
        print_json(described)
    else:
        rows = ([load[name] for name in SHOWN] for load in described)
        print_table([name.capitalize() for name in SHOWN], rows)


COMMANDS = [export_records, upload_file, loads]
