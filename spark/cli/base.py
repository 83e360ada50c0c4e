"""What commands share. Results go to standard output; progress and messages to standard error."""

import json
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, Any

import click

from common.cli import inert
from core.accounts.actor import Actor
from core.accounts.users import user_named
from spark import startup

if TYPE_CHECKING:
    from core.output import Output


class HomeCommand(click.Command):
    """Makes the home once the arguments are known to be good, so that --help makes nothing."""

    def invoke(self, ctx: click.Context) -> Any:
        startup.start()
        return super().invoke(ctx)


class HomeGroup(click.Group):
    command_class = HomeCommand


ID = click.IntRange(1, 2**53)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")


def print_json(value: object) -> None:
    from core.output import OutputEncoder

    click.echo(json.dumps(value, cls=OutputEncoder))


def _shown(cell: object) -> object:
    return f"{cell.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" if isinstance(cell, datetime) else cell


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    if not (rows := list(rows)):
        return
    from rich.cells import cell_len

    cells = [[inert(_shown(cell)) for cell in row] for row in rows]
    parts = (zip_longest(*(cell.split("\n") for cell in row), fillvalue="") for row in cells)
    lines = [headings, *chain.from_iterable(parts)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else 1000
    has_tabs = any("\t" in cell for row in cells for cell in row)
    if has_tabs or sum(widths) + 2 * (len(widths) - 1) > room:
        _print_folded(headings, cells, room)
        return
    # Rich would print the same, at 2,500 rows a second.
    first, *others = (
        "  ".join(c + " " * (width - cell_len(c)) for c, width in zip(line, widths, strict=True))
        for line in lines
    )
    click.echo("\n".join([click.style(first, bold=True), *others]))


def _print_folded(headings: Sequence[str], rows: Sequence[Sequence[str]], width: int) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(name, overflow="fold") for name in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(Text, row))
    Console(width=width).print(table)


def print_list(outputs: Iterable["Output"], columns: Sequence[str], as_json: bool) -> None:
    if as_json:
        print_json(list(outputs))
        return
    headings = [name.replace("_", " ").capitalize() for name in columns]
    rows = ([getattr(each, name) or "" for name in columns] for each in outputs)
    print_table(headings, rows)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


as_option = click.option(
    "--as", "acting", metavar="USER", help="With this user's access, and their personal vault."
)


def actor_named(name: str | None) -> Actor:
    return Actor.of(user_named(name)) if name else Actor.system()
