"""Loads one file into one table, in one transaction with its entry in the ledger."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, count
from zoneinfo import ZoneInfo

import sqlalchemy as sql

from common.errors import SparkError
from common.text import fingerprint, header_key
from core.models import Workspace
from outbound.databases.binding import Values
from outbound.databases.fitting import holds_instants
from outbound.databases.ledger import Claimed, Ledger
from outbound.databases.target import Batch, Target, new_table, only
from outbound.databases.units import PartsByStep, keep_units, require_units
from outbound.databases.written import way_of
from records.models import Attachment
from tables.loading.fit import family, keep_types, require_columns
from tables.loading.key_types import Key, KeyCell, doubtful_columns, require_sure_keys
from tables.loading.modes import ModeSettings, Part, Places, place_of
from tables.loading.siblings import (
    Repeat,
    clash,
    content_of,
    format_of,
    near_repeat,
    second_load,
    stem_of,
)
from workflows.models import StepRun
from workflows.table import in_batches

# In place of the type of a column that files no longer have, or have always left empty.
GONE, UNTYPED = "gone", "untyped"
_SPELT_ALIKE = sql.String, sql.Integer, sql.Numeric, sql.Date
BATCH_ROWS = 900  # Shorter blocks, as of a row for each email, are written together.


@dataclass
class _Marked(Collection[int]):
    """Places, in a byte for each row."""

    marks: bytearray

    def __contains__(self, place: object) -> bool:
        return isinstance(place, int) and 0 <= place < len(self.marks) and bool(self.marks[place])

    def __iter__(self) -> Iterator[int]:
        return compress(count(), self.marks)

    def __len__(self) -> int:
        return self.marks.count(1)


def mark_of(step: StepRun) -> str:
    """The same in every pass of a run, and in no other run."""
    return fingerprint(step.run.original_id or step.run_id, step.key, step.turn)[:32]


@dataclass
class Load:
    link: sql.Connection
    name: str
    schema: str
    settings: ModeSettings
    part: Part
    written: PartsByStep = field(default_factory=dict)

    def __post_init__(self) -> None:
        settings, table = self.settings, self.part.step.input
        self._schema = self.schema or None
        self._matching = settings.matching_columns(table.names)
        self._exists = False
        # SQLite takes NAV and nav for one table.
        name = self.name.lower() if self.link.dialect.name == "sqlite" else self.name
        self._ledger = Ledger(self.link, name, self._schema, self.part)

    def write(self) -> int | None:
        """How many rows were written, or None if the file was loaded before."""
        self._ledger.open()
        table = self._table()
        if not self._exists:
            self._ledger.forget()  # First, since MySQL commits when it makes a table.
            table.create(self.link)
        self._ledger.hold_turn()
        if self._ledger.has_part():
            self._refuse_second_load()
            return None
        self._note_writer(self.part.step.record)
        self._require_comparable()
        self._require_fit(types := self._known_types(table))
        self._require_sure_keys(table, types)
        for about in self._require_new():
            self._ledger.note(*about)
        self._note_columns(types)
        written = self._write_all(table)
        self.link.commit()
        return written

    def preview(self) -> int | None:
        """Like `write`, but it only checks that the columns and values fit."""
        table = self._table()
        if self._exists and self._ledger.exists():
            if self._ledger.has_part():
                return None
            self._require_comparable()
            self._require_fit(types := self._known_types(table))
            self._require_sure_keys(table, types)
            self._require_new()
        target = self._target(table)
        for batch in self._batches():
            target.values_of(batch)
        return len(self.part)

    def places_in_force(self) -> Places:
        """Of a file that has been written."""
        self._ledger.join_email()
        if not self._ledger.has_later():
            return None
        target, marks = self._target(self._table()), bytearray()
        for batch in self._batches():
            ids = self._ledger.claim_ids(target.matching_of(target.values_of(batch)), len(batch))
            lost = self._ledger.lost(set(ids))
            marks.extend(id not in lost for id in ids)
        return _Marked(marks)

    def _note_writer(self, step: StepRun) -> None:
        """Its output has the rows, by which a reprocess finds them again."""
        self._ledger.note("step", self.part.identity, value=mark_of(step))
        self._ledger.note("rows", self.part.identity, value=str(step.pk))
        self._ledger.note_writer(step.pk)

    def _refuse_second_load(self) -> None:
        step, maker = self.part.step, self._ledger.recall("step", self.part.identity)
        others = step.run.steps.filter(action=step.record.action).exclude(pk=step.record.pk)
        if maker and maker.met_by in map(mark_of, others.select_related("run")):
            raise SparkError(second_load(self.name))

    def _require_comparable(self) -> None:
        """Or else it could put its figures over, or beside, those that correct it."""
        self._ledger.join_email()
        if later := self._ledger.later_in_another_way(way_of(self.settings)):
            raise SparkError(
                f"{later} arrived later, and was written to {self.name} with another mode, key or "
                "scope, so SPARK cannot tell which rows it supersedes. Use the same for all that "
                "writes to this table, and reprocess what was written in another way."
            )

    def _known_types(self, table: sql.Table) -> dict[str, str]:
        """As earlier files had them: a table may have columns that none fills, or only text."""
        notes = {c.name: self._ledger.recall("column", header_key(c.name)) for c in table.c}
        return {name: note.met_by for name, note in notes.items() if note and note.met_by != GONE}

    def _require_fit(self, types: dict[str, str]) -> None:
        if self.settings.when_layout_changes == "accept":
            return
        known = [{"name": name, "type": type} for name, type in types.items()]
        if known and self.settings.mode != "upsert":  # That leaves a row's other columns alone.
            require_columns(self.part, self.name, [known], self._matching)
        keep_types(self.part, known)
        require_units(self._ledger, self.part, self._matching, self.written)

    def _require_sure_keys(self, table: sql.Table, types: dict[str, str]) -> None:
        """Only a column of text can have one key in two forms."""
        columns = {header_key(each.name): each for each in table.c}
        known: dict[str, list[str]] = {}
        for name in self._matching:
            column = columns.get(key := header_key(name))
            if column is None or not isinstance(column.type, sql.String):
                continue
            if (type := types.get(column.name, UNTYPED)) != UNTYPED:
                known[name] = ["" if self._ledger.recall("mixed", key) else type]
        if not (doubtful := doubtful_columns(self.part, known)):
            return
        read = {each["name"]: each["type"] for each in self.part.columns}
        target = self._target(table)

        def stored(names: Sequence[str], but_plain: bool) -> Iterator[Key]:
            kinds = [family(known.get(name, [read[name]])[0]) for name in names]
            for values in target.distinct(names, but_plain):
                yield tuple(map(KeyCell, values, values, kinds))

        # A database spells times and truths in its own way, so those tell no keys apart here.
        own = {
            name: "number" if read[name] == "number" else "text"
            for name in self._matching
            if isinstance(columns[header_key(name)].type, _SPELT_ALIKE)
        }
        require_sure_keys(self.part, self.name, own, doubtful, stored)

    def _note_columns(self, types: dict[str, str], *, accepts: bool = False) -> None:
        known = {header_key(name): type for name, type in types.items()}
        accepts |= self.settings.when_layout_changes == "accept"
        now = dict.fromkeys(known, GONE) if accepts else {}
        keep_units(self._ledger, self.part)
        empty = self._empty_columns()
        for column in self.part.columns:
            name, key = column["name"], header_key(column["name"])
            # Codes that have been text stay so, though one file's may all be digits.
            is_new = name not in empty and known.get(key) != "text"
            now[key] = column["type"] if is_new else known.get(key, UNTYPED)
        for column in (each for each in self.part.columns if each["name"] in self._matching):
            before = known.get(key := header_key(column["name"]), UNTYPED)
            if column["name"] not in empty and family(before) not in (
                UNTYPED,
                family(column["type"]),
            ):
                self._ledger.note("mixed", key)
        for key, type in now.items():
            if type != known.get(key):
                self._ledger.note("column", key, value=type)

    def _empty_columns(self) -> set[str]:
        empty = {column["name"] for column in self.part.columns}
        for block in self.part.blocks():
            empty = {n for n in empty if n not in block.columns or block.columns[n].is_blank}
            if not empty:
                break
        return empty

    def _require_new(self) -> list[tuple[object, ...]]:
        """Refuses the same report in another format. Gives what to know this one by."""
        part = self.part
        if (
            not (part.email and len(part))
            or Attachment.objects.filter(email=part.email).count() < 2
        ):
            return []
        content = content_of(row.values for row in part)
        whole = (part.fingerprint, content.whole)
        words = (part.fingerprint, stem_of(part.name), content.words)
        copy = (*whole, stem_of(part.name), part.blob)
        if same := self._ledger.recall(*whole):
            name = self._ledger.name_of(same.met_by)
            if format_of(name) != format_of(part.name) or self._ledger.recall(*copy):
                raise Repeat(name)
        near = self.settings.mode != "upsert" and self._ledger.recall(*words)
        if near and format_of(name := self._ledger.name_of(near.met_by)) != format_of(part.name):
            raise near_repeat(name)
        return [whole, words, copy]

    def _table(self) -> sql.Table:
        name, link = self.name, self.link
        self._exists = sql.inspect(link).has_table(name, self._schema)
        if not self._exists:
            return new_table(link, name, self._schema, self.part.columns, self._matching)
        return sql.Table(
            name, sql.MetaData(), schema=self._schema, autoload_with=link, resolve_fks=False
        )

    @cached_property
    def _zone(self) -> ZoneInfo:
        """That of the table's first load, or a correction would not find the rows of its time."""
        kept = self._ledger.zone() if self._ledger.exists() else ""
        return ZoneInfo(kept or Workspace.current().time_zone)

    def _keep_zone(self, table: sql.Table) -> None:
        self._ledger.note("zone", value=self._zone.key)
        own, dialect = Workspace.current().time_zone, self.link.dialect.name
        names = {header_key(each.name) for each in table.c if holds_instants(each.type, dialect)}
        if own != self._zone.key and names & {header_key(c["name"]) for c in self.part.columns}:
            self.part.step.warn(
                f"{self.name} takes times with no zone as {self._zone.key}, like its earlier rows. "
                f"For {own}, drop the table and load its files again."
            )

    def _target(self, table: sql.Table) -> Target:
        part = self.part
        return Target(
            self.link, table, part.columns, self._matching, part.step.deadline, self._zone
        )

    def _batches(self) -> Iterator[Batch]:
        return map(Batch, in_batches(self.part.blocks(), BATCH_ROWS))

    def _write_all(self, table: sql.Table) -> int:
        self._keep_zone(table)
        target = self._target(table)
        written = sum(self._write_batch(target, batch) for batch in self._batches())
        for keys, values, ids in self._covered(table):
            self._clear(keys, values, ids)
        self._ledger.record(written, way_of(self.settings))
        return written

    def _covered(self, table: sql.Table) -> Iterator[tuple[Target, Values, list[str]]]:
        """The keys or scopes that the file replaces even where it has no row, with their ids."""
        part = self.part
        columns = [each for each in part.columns if each["name"] in self._matching]
        for batch in map(Batch, in_batches(part.clears, BATCH_ROWS)):
            keys = Target(self.link, table, columns, self._matching, part.step.deadline, self._zone)
            values = keys.values_of(batch)
            yield keys, values, self._ledger.claim_ids(keys.matching_of(values), len(batch))

    def _clear(self, target: Target, values: Values, ids: list[str]) -> Claimed:
        """Claims these keys or scopes, and deletes what earlier arrivals have in them."""
        claimed = self._ledger.claim(set(ids))
        spared, places = claimed.lost | claimed.met | claimed.shared, dict(zip(ids, count()))
        target.delete_scopes(values, (at for id, at in places.items() if id not in spared))
        return claimed

    def _write_batch(self, target: Target, batch: Batch) -> int:
        values = target.values_of(batch)
        if self.settings.mode == "append":
            target.insert(values)
            return len(batch)
        ids = self._ledger.claim_ids(target.matching_of(values), len(batch))
        return self._write_rows(target, values, ids, batch)

    def _write_rows(
        self, target: Target, values: Values, ids: list[str], unchecked: Batch | None = None
    ) -> int:
        upserts = self.settings.mode == "upsert"
        claimed = self._ledger.claim(set(ids)) if upserts else self._clear(target, values, ids)
        wins = [id not in claimed.lost for id in ids]
        if upserts:
            if unchecked:
                self._require_keys(unchecked, ids, claimed)
            target.upsert(only(values, wins))
        else:
            target.insert(only(values, wins))
        return sum(wins)

    def _require_keys(self, batch: Batch, ids: list[str], claimed: Claimed) -> None:
        met, keys = set(claimed.met), zip(*map(batch.cells, self._matching), strict=True)
        for place, (key, id) in enumerate(zip(keys, ids, strict=True)):
            if None in key:
                raise SparkError(f"In {place_of(batch.row(place))}, the key is empty. Fill it in.")
            if id in claimed.shared:
                row = batch.row(place)
                raise clash(self._matching, row.values, place_of(row), "another file")
            if id in met:
                raise SparkError(
                    f"In {place_of(batch.row(place))}, the key {', '.join(map(str, key))[:200]} is "
                    "repeated. Add a column to the key, or correct the file."
                )
            met.add(id)
