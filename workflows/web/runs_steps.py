"""What a run's page shows of each step: the start of its log and of its output."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from django.utils.text import Truncator

from core.models import User
from core.templatetags.ui import when
from files.models import File
from workflows.models import Status
from workflows.run_outline import Loop, Node
from workflows.table import Column, Row, Table
from workflows.tags import as_text

LINES_SHOWN = 20
ROWS_SHOWN = 10
FAILED_ROWS_SHOWN = 12
LONGEST_CELL = 300
LONGEST_LINE = 2000  # As log.html cuts them.


@dataclass(frozen=True)
class OutputRow:
    cells: list[str]
    record: int | None
    files: list[tuple[int, str]]


@dataclass(frozen=True)
class Output:
    names: list[str]
    rows: list[OutputRow]
    has_files: bool


def output_of(user: User, table: Table, rows: list[Row]) -> Output:
    ids = {pk for row in rows for pk in row.files}
    names = dict(File.objects.visible_to(user).filter(pk__in=ids).values_list("pk", "name"))
    # A column that only lists the files' names gives way to the links.
    columns = [
        column
        for column in table.columns
        if not names
        or any(row.values.get(column["name"]) != [*map(names.get, row.files)] for row in rows)
    ]
    shown = [
        OutputRow(
            [_cell(row.values.get(column["name"]), column) for column in columns],
            row.record,
            [(pk, names[pk]) for pk in row.files if pk in names],
        )
        for row in rows
    ]
    return Output([column["name"] for column in columns], shown, bool(names))


def _cell(value: object, column: Column) -> str:
    if column["type"] == "datetime" and isinstance(value, str):
        with suppress(ValueError, OverflowError):
            return when(datetime.fromisoformat(value))
    return Truncator(as_text(value)).chars(LONGEST_CELL)


class StepViews:
    def __init__(self, user: User, rows: Mapping[str, int]) -> None:
        self._user, self._rows = user, rows

    def of(self, nodes: list[Node]) -> list[dict[str, Any]]:
        return [self._view(node, alone=len(nodes) == 1) for node in nodes]

    def _view(self, node: Node, alone: bool) -> dict[str, Any]:
        if (record := node.record) is None:
            return {"node": node}
        table, lines = Table(record), list(record.log.all()[: LINES_SHOWN + 1])
        own_rows = [] if record.passes_on else table[:ROWS_SHOWN]
        holds_chosen_row = any(f"{path}.".startswith(f"{node.path}.") for path in self._rows)
        return {
            "node": node,
            "warnings": record.log.filter(level="warning").count(),
            "open": alone or node.went_wrong or holds_chosen_row or node.state == Status.RUNNING,
            "lines": lines[:LINES_SHOWN],
            "more_lines": len(lines) > LINES_SHOWN
            or any(len(each.message) > LONGEST_LINE for each in lines),
            "table": table,
            "output": output_of(self._user, table, own_rows),
            "more_rows": len(table) > len(own_rows),
            "branches": [(each.label, self.of(each.nodes)) for each in node.branches],
            "picker": node.loop and self._picker(node.path, node.loop),
        }

    def _picker(self, path: str, loop: Loop) -> dict[str, Any]:
        others = {f"row-{each}": row for each, row in self._rows.items() if each != path}
        # From the row that is shown, so that every failure can be reached a few at a time.
        start = max(0, sum(row < loop.row for row in loop.failed) - FAILED_ROWS_SHOWN // 2)
        return {
            "others": others,
            "link": f"?{urlencode(others | {f'row-{path}': ''})}",
            "failed": loop.failed[start : start + FAILED_ROWS_SHOWN],
        }
