"""Applies a mapping to rows. The step and the panel's preview share it."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cache, partial
from itertools import accumulate, chain
from typing import Any

from common.errors import InvalidInput, listed
from common.text import header_key
from formats.tables.cells import Cells
from records.lookups import EmailFacts, facts_of
from tables.mapping.cells import is_empty, loaded, retyped, stored, stored_numbers
from tables.mapping.expressions import Expression, are_numbers
from tables.mapping.settings import Mapped, MapSettings
from workflows.table import CHUNK_ROWS, Block, Column, Row, in_batches

POINT_OR_THOUSANDS = re.compile(r"-?\d{1,3}\.\d{3}")

HAS_NEW = " has new columns, "
MOST_REPORTS = 50
ROWS_AT_ONCE = 1000  # Of an expression, whose parts then stay in the processor's cache.


@dataclass
class _Target:
    """A column of the output."""

    mapped: Mapped
    # An expression without a type of its own takes that of its first value.
    type: Any = None
    expression: Expression | None = None
    value: Any = None
    filler: Any = None
    # For each name that it reads, the column above that has it, if any.
    above: dict[str, "_Target"] = field(default_factory=dict)

    @property
    def headers(self) -> list[str]:
        """Those of the input that it needs."""
        if self.expression:
            return [name for name in self.expression.columns if name not in self.above]
        return [self.mapped.reads] if self.mapped.reads else []


def _file_of(row: Row) -> Hashable:
    return (row.record, row.source.file, row.source.name) if row.source else row.identity


def _or_above(above: Any, cell: Any) -> Any:
    return above if cell is None else cell


def _place(row: Row, line: int | None = None) -> str:
    parts = [row.title or "The input"]
    if row.source and row.source.sheet:
        parts.append(row.source.sheet_in_words)
    if line is not None:
        parts.append(f"row {row.source.line if row.source else line}")
    return ", ".join(parts)


class Mapper:
    """A file may fail after some of its rows have been given: ask `stands` at the end."""

    def __init__(
        self, settings: MapSettings, columns: Sequence[Column], zone: tzinfo | None
    ) -> None:
        self.failures: dict[Hashable, tuple[Row, str]] = {}
        self.reports: list[str] = []
        self._settings, self._zone = settings, zone
        self._types = {each["name"]: each["type"] for each in columns}
        self._mixed = {each["name"] for each in columns if each.get("mixed")}
        self._targets: list[_Target] = []
        self._by_key: dict[str, _Target] = {}
        for mapped in settings.columns:
            if not mapped.drop:
                self._add(mapped)
        needed = [header for target in self._targets for header in target.headers]
        self._named = {header_key(header) for each in settings.columns for header in each.headers}
        self._known = {*self._named, *map(header_key, needed)}
        if settings.new_columns == "keep":
            self._keep_others()
        self._sheet: Hashable = None
        # By a target's name and a header that it needs, the file's column.
        self._headers: dict[tuple[str, str], str | None] = {}
        self._last: dict[str, Any] = {}
        self._reported: set[str] = set()

    @property
    def columns(self) -> list[Column]:
        return [{"name": each.mapped.name, "type": each.type or "text"} for each in self._targets]

    def stands(self, row: Row) -> bool:
        return not self.failures or _file_of(row) not in self.failures

    def map(self, blocks: Iterable[Block]) -> Iterator[Block]:
        wants_facts = any(each.mapped.email_field for each in self._targets)
        self._sheet, line = None, 1
        for batch in in_batches(blocks, CHUNK_ROWS):
            facts = facts_of(block.origin.record for block in batch) if wants_facts else {}
            for block in batch:
                try:
                    if self.stands(block.origin):
                        yield from self._mapped(block, line, facts.get(block.origin.record or 0))
                except InvalidInput as error:
                    self.failures[_file_of(block.origin)] = block.first, str(error)
                line += len(block)

    def _add(self, mapped: Mapped) -> None:
        target = _Target(mapped, self._type_of(mapped))
        if mapped.expression:
            read = set(map(header_key, Expression(mapped.expression).columns))
            is_mixed = not read.isdisjoint(map(header_key, self._mixed))
            of_numbers = mapped.type == "number" or (is_mixed and mapped.type != "text")
            target.expression = Expression(mapped.expression, of_numbers)
            keys = {name: header_key(name) for name in target.expression.columns}
            target.above = {n: self._by_key[key] for n, key in keys.items() if key in self._by_key}
        try:
            target.value = self._setting(mapped.value, target)
            target.filler = self._setting(mapped.fill_with, target)
        except InvalidInput as error:
            raise InvalidInput(f"In the mapping of {mapped.name}: {error}") from None
        self._targets.append(target)
        self._by_key[header_key(mapped.name)] = target

    def _keep_others(self) -> None:
        for name in self._types:
            if header_key(name) not in self._named and header_key(name) not in self._by_key:
                self._add(Mapped.model_construct(name=name, required=False))

    def _type_of(self, mapped: Mapped) -> str | None:
        if mapped.type != "as_read":
            return mapped.type
        if mapped.email_field == "email_date":
            return "datetime"
        keys = set(map(header_key, mapped.headers))
        found = {kind for name, kind in self._types.items() if header_key(name) in keys}
        if len(found) == 1:
            return found.pop()
        return None if mapped.expression else "text"

    def _setting(self, text: str, target: _Target) -> Any:
        return retyped(text, "text", target.type or "text", self._settings.day_first, ".")

    def _mapped(self, block: Block, line: int, facts: EmailFacts | None) -> list[Block]:
        origin = block.origin
        sheet = _file_of(origin), origin.source and origin.source.sheet, tuple(block.columns)
        if sheet != self._sheet:
            self._enter(block.first)
            self._sheet = sheet
        columns: dict[str, Cells] = {}
        for target in self._targets:
            try:
                columns[target.mapped.name] = self._filled(target, block, columns, facts)
            except (InvalidInput, ValueError) as error:
                if half := len(block) // 2:  # Until the first row at fault stands alone.
                    above = self._mapped(block[:half], line, facts)
                    return above + self._mapped(block[half:], line + half, facts)
                column, why = target.mapped.reads or target.mapped.name, str(error).rstrip(".")
                raise InvalidInput(
                    f"{_place(block.first, line)}, column {column}: {why}."
                ) from None
        carried = (each.mapped.name for each in self._targets if each.mapped.fill_from_above)
        self._last = {name: columns[name].values[-1] for name in carried}
        return [Block(columns, block.lines, origin)]

    def _enter(self, row: Row) -> None:
        """At the first row of a file or sheet: find its headers, and forget the row above."""
        self._last, self._headers = {}, {}
        alike: dict[str, list[str]] = {}
        for name in row.values:
            alike.setdefault(header_key(name), []).append(name)
        for target in self._targets:
            for header in target.headers:
                wanted = [header, *target.mapped.other_headers]
                each = ([h] if h in row.values else alike.get(header_key(h), []) for h in wanted)
                found = list(dict.fromkeys(chain.from_iterable(each)))
                if len(found) > 1:
                    raise InvalidInput(
                        f"{_place(row)}: the columns {listed(found)} all match {header}. "
                        "Spell it in the mapping just as one of them."
                    )
                if not found and target.mapped.required:
                    raise InvalidInput(
                        f"{_place(row)}: the required column {' or '.join(wanted)} is missing. "
                        f"Correct the file or the mapping. Its columns: {listed(row.values)}."
                    )
                self._headers[target.mapped.name, header] = found[0] if found else None
        self._report(row, [name for name in row.values if header_key(name) not in self._known])

    def _report(self, row: Row, new: list[str]) -> None:
        if new and self._settings.new_columns == "fail":
            raise InvalidInput(
                f"{_place(row)} has new columns: {listed(new)}. Map or drop each of them."
            )
        unheard = [name for name in new if name not in self._reported]
        if unheard and len(self.reports) < MOST_REPORTS:
            self._reported.update(unheard)
            fate = "kept" if self._settings.new_columns == "keep" else "left out"
            self.reports.append(f"{_place(row)}{HAS_NEW}{fate}: {listed(unheard)}.")

    def _filled(
        self, target: _Target, block: Block, above: dict[str, Cells], facts: EmailFacts | None
    ) -> Cells:
        mapped = target.mapped
        if mapped.value:
            return Cells.repeated(target.value, len(block))
        if target.expression:
            cells = self._computed(target.expression, target, block, above)
        elif mapped.email_field:
            cell, kind = self._email_field(mapped.email_field, block.origin, facts)
            cells = Cells.repeated(self._typed(target, cell, kind), len(block))
        else:
            cells = self._all_typed(target, *self._input(target, mapped.reads, block))
        if mapped.fill_from_above:
            last = self._last.get(mapped.name)
            cells = Cells(list(accumulate([last, *cells.values], _or_above))[1:])
        if target.filler is not None:
            cells = Cells([target.filler if cell is None else cell for cell in cells.values])
        return cells

    def _all_typed(self, target: _Target, cells: Cells, kind: str) -> Cells:
        if kind == target.type and not cells.may_have_spaces:
            return cells
        typed = partial(self._typed, target, kind=kind)
        return Cells(list(map(cache(typed) if cells.is_text else typed, cells.values)))

    def _typed(self, target: _Target, cell: Any, kind: str) -> Any:
        if is_empty(cell):
            return None
        settings, target.type = self._settings, target.type or kind
        if target.type == "number" and settings.decimal_mark == "," and self._mixed:
            self._refuse_if_read_already(target.mapped, cell)
        return retyped(cell, kind, target.type, settings.day_first, settings.decimal_mark)

    def _refuse_if_read_already(self, mapped: Mapped, cell: Any) -> None:
        header = self._headers.get((mapped.name, mapped.reads))
        if header in self._mixed and POINT_OR_THOUSANDS.fullmatch(cell):
            raise InvalidInput(
                f"{cell!r} could be read two ways, because the files disagree on this column's "
                "type. Put Read Table and this step inside For Each."
            )

    def _input(self, target: _Target, header: str, block: Block) -> tuple[Cells, str]:
        if (name := self._headers[target.mapped.name, header]) is None:
            return Cells.repeated(None, len(block)), "text"
        return block.columns[name], self._types.get(name, "text")

    def _computed(
        self, expression: Expression, target: _Target, block: Block, above: dict[str, Cells]
    ) -> Cells:
        def column(part: slice, name: str) -> Sequence[Any]:
            if other := target.above.get(name):
                return loaded(above[other.mapped.name].values[part], other.type)
            cells, kind = self._input(target, name, block)
            return loaded(cells.values[part], kind)

        parts = []
        for start in range(0, len(block), ROWS_AT_ONCE):
            size = min(ROWS_AT_ONCE, len(block) - start)
            values = expression.values(partial(column, slice(start, start + size)), size)
            if target.type in (None, "number") and are_numbers(values):
                target.type = "number"
                parts.append(stored_numbers(values))
            else:
                parts.append(Cells([self._typed(target, *stored(each)) for each in values]))
        return Cells.joined(parts, all(each.is_text for each in parts))

    def _email_field(self, name: str, row: Row, facts: EmailFacts | None) -> tuple[Any, str]:
        if name in ("file_name", "sheet"):
            return row.source and getattr(row.source, name.removeprefix("file_")), "text"
        if facts and name == "email_date":
            return stored(facts.received.astimezone(self._zone))
        return facts and getattr(facts, name), "text"
