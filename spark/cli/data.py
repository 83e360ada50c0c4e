import sys
from pathlib import Path

import click

from core.errors import InvalidInput
from files import uploads
from files.labels import create_label, labels_named
from files.models import Label
from spark.cli.base import HomeCommand, json_option
from spark.cli.options import acting_user, as_option
from spark.cli.output import print_json, say
from tables.export import export
from tables.objects import data_object_named
from tables.writer import WRITERS
from vaults.vaults import shared_vault_named


@click.command("export", cls=HomeCommand)
@click.argument("data_object")
@click.option("--format", "form", type=click.Choice(list(WRITERS)), default="jsonl")
@click.option(
    "--files",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also write the attachments into this folder.",
)
@click.option("--vault", default="", help="Needed only if several vaults hold that name.")
@as_option
def export_records(
    data_object: str, form: str, files: Path | None, vault: str, acting: str | None
) -> None:
    """Print the records of DATA_OBJECT that are not archived."""
    if form == "xlsx" and sys.stdout.isatty():
        raise InvalidInput("A workbook is not for the terminal. Add `> NAME.xlsx`.")
    source = data_object_named(data_object, acting_user(acting), vault)
    sys.stdout.buffer.writelines(export(source, form, files=files))


@click.command(cls=HomeCommand)
@click.argument("names", nargs=-1)
@json_option
def labels(names: tuple[str, ...], as_json: bool) -> None:
    """Add any NAMES to the workspace's labels, and list them all."""
    for name in names:
        create_label(name)
    known = [label.name for label in Label.objects.all()]
    if as_json:
        print_json(known)
    else:
        say("\n".join(known) or "There are no labels yet.")


@click.command("upload", cls=HomeCommand)
@click.argument("path", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--label", "names", multiple=True, help="Put on the file.")
@click.option("--vault", default="", help="A shared vault. The first one by default.")
def upload_file(path: Path, names: tuple[str, ...], vault: str) -> None:
    """Add a file to Files, which can set off File Received. Prints its id."""
    uploads.check_size(path.stat().st_size, path.name)
    file = uploads.upload(
        path.name, path.read_bytes(), shared_vault_named(vault), labels_named(names)
    )
    say(file.pk)


COMMANDS = [export_records, labels, upload_file]
