"""Checks a file's rows, stores them unseen, and then publishes them in one short transaction."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

from django.db.models import Q, QuerySet

from common.errors import SparkError, listed
from common.text import header_key
from core import prepared
from core.inserting import insert
from files.models import Blob
from files.store import blobs
from records.models import DataObject, SavedEmail
from tables.data_objects import OnHold, lock, refuse_if_held, stored
from tables.loading.earlier import EarlierLoads
from tables.loading.fit import BadFile, leave_untyped
from tables.loading.key_types import Key, doubtful_columns, keys_among, require_sure_keys
from tables.loading.keys import are_plainly_sound, require_keys
from tables.loading.loads import publish, withdraw
from tables.loading.modes import EMAIL_DIGITS, ModeSettings, Part, Places
from tables.loading.siblings import Sibling, Siblings
from tables.loading.units import require_units, with_units
from tables.models import FILE_IN_RANK, Load, LoadChange, LoadChunk, TableState
from tables.rows import values_in
from tables.storage.columns import StoredColumn, layout_of, merged
from tables.storage.contents import Contents, claim_of
from tables.storage.segments import Rule, Segment, StoredLoad
from tables.storage.session import Session, session
from tables.storage.state import refresh, state_of, take_row_ids
from tables.storage.writing import MOST_CHUNKED_CELLS, Draft, Encoder, packed, store_file
from workflows.engine.step import Step
from workflows.models import ReprocessItem
from workflows.table import Block, Column

_ABOVE_ANY_LOAD = 10**11  # A dry run numbers its loads from here.
PROGRESS_ROWS = 250_000
CHANGED_MEANWHILE = "Its load has changed meanwhile. Reprocess it again."


class Preview(NamedTuple):
    draft: Draft
    load: StoredLoad
    claim: str


class Loader(ExitStack):
    """For one step. Use it in a `with`, which clears away its working files."""

    def __init__(self, step: Step, table: DataObject, settings: ModeSettings) -> None:
        super().__init__()
        self.step, self.table, self.mode = step, table, settings.mode
        self.matching = settings.matching_columns(step.input.names)
        self._own_key = sorted(map(header_key, self.matching))
        self._replaces_all = self.mode == "replace" and not self.matching
        self.key = self.matching if self.mode == "upsert" else []
        self._is_strict = settings.when_layout_changes == "attention"
        self._previews: dict[Part, Preview] = {}
        self.earlier_loads = EarlierLoads(step)
        self._ignored: set[int] = set()
        # The table as this step last saw it, and the files that one email then had in it.
        self._state = state_of(table)
        self._email: tuple[str, Siblings] | None = None
        self._require_same_key()

    @cached_property
    def _sql(self) -> Session:
        return self.enter_context(session(self.step.deadline))

    def prepare(self) -> None:
        """Make the table, and give each new column its cell. A dry run only imagines both."""
        if not self._add_cells() or self.step.dry_run:
            return
        with self.step.transaction():
            self.table = stored(self.table)
            lock(self.table)
            self.table.refresh_from_db()
            self._add_cells()
            self.table.save(update_fields=["cell_order"])

    def _add_cells(self) -> bool:
        known, own = self.table.cell_order, map(header_key, self.step.input.names)
        self.table.cell_order = list(dict.fromkeys([*known, *own]))
        return self.table.cell_order != known

    def earlier(self, part: Part) -> Load | None:
        return self.earlier_loads.of(part, self.table.pk)

    def ignore(self, loads: Iterable[Load]) -> None:
        """They are about to be replaced, so nothing repeats them or clashes with them."""
        if new := {each.pk for each in loads} - self._ignored:
            self._ignored, self._email = self._ignored | new, None

    def siblings(self, part: Part) -> Siblings:
        """Its email's other files, and its own other tables, that are in force."""
        if not (part.fingerprint or part.file):
            return Siblings(self.key)
        if not self._email or self._email[0] != (part.fingerprint or part.identity):
            self._email = part.fingerprint or part.identity, Siblings(self.key)
            loads = prepared.fetch(
                _loads_from, part.fingerprint, None if part.fingerprint else part.file
            )
            for load in sorted(loads, key=lambda each: each.pk):
                is_there = load.object_id == self.table.pk and load.serial <= self._state.serial
                if is_there and load.pk not in self._ignored:
                    blob, rows = load.file and load.file.blob_id, partial(values_in, load)
                    self._email[1].add(
                        Sibling(load.name, blob, load.row_count, load.rank, rows, load.identity)
                    )
        return self._email[1]

    def would_repeat(self, part: Part, load: Load) -> bool:
        """Whether the same rows would make the same load."""
        own = {column["name"]: column["type"] for column in self._stored_columns(part)}
        types = {each["name"]: each["type"] or own.get(each["name"]) for each in load.columns}
        is_its_own = part.file == load.file_id or part.load_identity == load.identity
        return is_its_own and (self.mode, self._own_key, own) == (load.mode, load.matched_on, types)

    def keep(self, part: Part, load: Load) -> None:
        """It stays after all, as this step's."""
        self.siblings(part).add(_as_sibling(part, load.rank))
        if not self.step.dry_run:
            with self.step.transaction():
                Load.objects.filter(pk=load.pk).update(slot=self.earlier_loads.slot)

    def has_same_rows(self, part: Part, load: Load) -> bool:
        pairs = zip((row.values for row in part), values_in(load), strict=False)
        return len(part) == load.row_count and all(_filled(a) == _filled(b) for a, b in pairs)

    def preview(self, part: Part, old: Load | None = None) -> None:
        """Go through the file as `load` would, without writing."""
        self._leave_untyped(part)
        siblings = self.siblings(part)
        siblings.require_new(part)
        self._require_sure_keys(part, old)
        draft, number = self._draft(part), _ABOVE_ANY_LOAD + len(self._previews)
        claim, rank = self._standing(part, number)
        claims = claim_of(self.mode, self._replaces_all, claim)
        load = StoredLoad(number, 0, 0, rank, claims, len(part), draft.layout, None)
        self._previews[part] = Preview(draft, load, claim)
        siblings.add(_as_sibling(part, rank))

    def load(
        self, part: Part, old: Load | None = None, then: Callable[[], None] = lambda: None
    ) -> Load:
        """Gives another run's load if that one published the same file first.

        The transaction that publishes it also takes out `old`, and calls `then`.
        """
        self._leave_untyped(part)
        self.siblings(part).require_new(part)
        self._require_sure_keys(part, old)
        draft = self._draft(part)
        chunks = [LoadChunk(start=start, **packed(chunk)) for start, chunk in draft.chunks]
        blob = store_file(draft.path) if draft.path else None
        while not (load := self._publish(part, draft, chunks, blob, old, then)):
            self.siblings(part).require_new(part)
        return load

    def require_units(self, part: Part) -> None:
        require_units(part, self.table, self._state.columns, self.matching)

    def _leave_untyped(self, part: Part) -> None:
        typed = [header_key(each["name"]) for each in self._state.columns if each["type"]]
        leave_untyped(part, {*typed, *self._own_key}, self._is_strict)

    def _stored_columns(self, part: Part) -> list[Column]:
        """A key of text stays text in a file that has only numbers there, or 4.10 would be 4.1."""
        known = (StoredColumn.of(each) for each in self._state.columns)
        is_mend = self.step.run.reprocessing_id  # It may make numbers of what looks like them.
        codes = {
            header_key(each.name)
            for each in known
            if each.types == ("text",) and (each.marks.strip("-.0") or not is_mend)
        }.intersection(self._own_key)
        return [
            Column(name=each["name"], type="text")
            if each["type"] == "number" and header_key(each["name"]) in codes
            else each
            for each in part.columns
        ]

    def _require_sure_keys(self, part: Part, old: Load | None) -> None:
        previews = (each.draft.layout.values() for each in self._previews.values())
        columns = merged([self._state.columns, *([c.data for c in each] for each in previews)])
        known = {header_key(each.name): each.types for each in columns}
        types = {name: known.get(header_key(name), ()) for name in self.matching}
        if not (len(part) and (doubtful := doubtful_columns(part, types))):
            return
        segments, rule = self._with_previews("", self._lasting(old))
        cells = {header_key(column.name): cell for cell, column in rule.key.items()}
        if cells.keys() != set(self._own_key):  # A reprocess is changing the key.
            return

        def stored(names: Sequence[str], but_plain: bool) -> Iterator[Key]:
            key = {cell: rule.key[cell] for cell in (cells[header_key(name)] for name in names)}
            return keys_among(self._sql, rule.shown(rule.current(segments, {})), key, but_plain)

        own = {each["name"]: each["type"] for each in self._stored_columns(part)}
        require_sure_keys(part, self.table.name, {n: own[n] for n in types}, doubtful, stored)

    def _lasting(self, old: Load | None) -> Q | None:
        """In a reprocess, the loads that it has not replaced, and is not yet to come to."""
        if not (item := self.step.run.reprocessing):
            return None
        changes = LoadChange.objects.filter(item__reprocess=item.reprocess_id).exclude(old=None)
        gone = changes.filter(outcome__in=[LoadChange.Outcome.CHANGED, LoadChange.Outcome.REMOVED])
        going = Q(pk__in=gone.values("old")) | Q(pk__in=self._ignored)
        if old:
            going |= _made_of(item.reprocess.items.filter(left_out=False, pk__gt=item.pk))
        return ~Q(pk__in=Load.objects.filter(going, object=self.table.pk).values("pk"))

    def _draft(self, part: Part) -> Draft:
        encoder = Encoder(self._stored_columns(part), self.table.cell_order)
        if (len(part) + sum(map(len, part.clears))) * len(part.columns) <= MOST_CHUNKED_CELLS:
            draft = Draft.in_chunks(encoder, chain(part.blocks(), part.clears))
        else:
            draft = Draft.in_file(encoder, chain(self._with_progress(part), part.clears), self._sql)
        if self.key and not are_plainly_sound(part, self.key):
            named = {column.name: (cell, column) for cell, column in draft.layout.items()}
            load = StoredLoad(0, 0, 0, "", None, len(part), draft.layout, None)
            key = dict(named[name] for name in self.key)
            require_keys(self._sql, draft.segment(self._sql, load), key, part)
        return draft

    def _with_progress(self, part: Part) -> Iterator[Block]:
        done = 0
        for block in part.blocks():
            yield block
            if (done + len(block)) // PROGRESS_ROWS > done // PROGRESS_ROWS:
                self.step.progress(done + len(block), len(part))
            done += len(block)

    def _publish(
        self,
        part: Part,
        draft: Draft,
        chunks: list[LoadChunk],
        blob: Blob | None,
        old: Load | None,
        then: Callable[[], None],
    ) -> Load | None:
        """None if its email's files in the table may have changed meanwhile."""
        with self.step.transaction():
            lock(self.table)
            blobs.register([blob] if blob else [])  # Also if unused, so that it is cleared away.
            before, self._state = self._state, state_of(self.table)
            if overtaken := self._was_overtaken(before):
                self._email = None
            if (earlier := self.earlier(part)) and earlier != old:
                if self.step.run.reprocessing_id:
                    raise BadFile(CHANGED_MEANWHILE)
                return earlier
            self._require_same_key()
            if overtaken:
                return None
            siblings = self.siblings(part)
            if old:
                self._take_out(old)
            load = self._create(part, draft, blob)
            if old:  # It keeps its place, both by arrival and for Read Records.
                load.claim, load.rank, load.new_at = old.claim, old.rank, old.new_at
            for chunk in chunks:
                chunk.load = load
            insert(chunks)
            publish(load, self._state, quiet=self.step.run.is_quiet or not len(part))
            self.step.did_work()
            then()
        siblings.add(_as_sibling(part, load.rank))
        return load

    def _take_out(self, old: Load) -> None:
        try:
            refuse_if_held(self.table)
        except OnHold as error:
            raise BadFile(str(error)) from None
        old.refresh_from_db()
        if old.state != Load.State.LOADED:
            raise BadFile(CHANGED_MEANWHILE)
        withdraw(old, quiet=self.step.run.is_quiet, by=self.step.run.reprocessing)
        refresh(self.table)
        self._state = state_of(self.table)

    def _was_overtaken(self, before: TableState) -> bool:
        now = self._state
        if not self._email or (now.serial, now.removals) == (before.serial, before.removals):
            return False
        since = self.table.loads.filter(serial__gt=before.serial)
        emails = since.values_list("email__fingerprint", flat=True)
        return now.removals != before.removals or self._email[0] in emails

    def _create(self, part: Part, draft: Draft, blob: Blob | None) -> Load:
        item = self.step.run.reprocessing
        load = Load(
            object=self.table,
            identity=part.load_identity,
            name=part.name,
            file_id=part.file,
            email_id=part.email,
            arrived=part.arrived,
            mode=self.mode,
            replaces_all=self._replaces_all,
            matched_on=self._own_key,
            columns=[with_units(column, part).data for column in draft.layout.values()],
            row_count=len(part),
            serial=self._state.serial + 1,
            first_id=take_row_ids(len(part)),
            blob=blob,
            run=self.step.run,
            step=self.step.record.path,
            slot=self.earlier_loads.slot,
            reprocess_id=item.reprocess_id if item else None,
        )
        insert([load])
        vaults = self.step.run.used_vaults()
        insert(Load.vaults.through(load=load, vault=vault) for vault in vaults)
        load.claim, load.rank = self._standing(part, load.pk)
        return load

    def _standing(self, part: Part, number: int) -> tuple[str, str]:
        """Its claim and its rank. An email's files all rank above their one claim."""
        if not part.came_by_email:
            rank = f"{part.rank}{number:012}"
            # A file's tables share one claim too, in whatever order they load.
            own = part.rank if part.file or part.survivor else rank
            return min([own, *(each.rank for each in self.siblings(part).files)]), rank
        # Another of its files may have come with a copy of the email, at another time.
        claim = next((each.rank for each in self.siblings(part).files), part.rank)[:EMAIL_DIGITS]
        # The 9 puts it above its email's loads from earlier versions, whose claim is their rank.
        return claim, f"{claim}9{part.rank[FILE_IN_RANK]}{number:012}"

    def _require_same_key(self) -> None:
        """All of a table's loads must agree on the columns that its rows are matched on."""
        key, names = self._state.key, [each["name"] for each in self._state.columns]
        if key and self._own_key and key != self._own_key and not self._may_change_key():
            raise SparkError(
                f"The rows of {self.table.name!r} are matched on "
                f"{listed(name for name in names if header_key(name) in key)}, and this step "
                f"matches on {listed(self.matching)}. Use the same columns or another data "
                "object, or undo the earlier loads. A reprocess can change it if it takes every "
                "file of the table, and they all have those columns already."
            )

    def _may_change_key(self) -> bool:
        """Until their turn comes, the old loads are matched on the new key too."""
        if not (item := self.step.run.reprocessing):
            return False
        chosen = _made_of(item.reprocess.items.filter(left_out=False))
        keyed = self.table.loads.in_force().exclude(mode="append").filter(replaces_all=False)
        names = (
            {header_key(each["name"]) for each in columns}
            for columns in keyed.values_list("columns", flat=True)
        )
        is_whole = keyed.filter(chosen).count() == keyed.count()
        return is_whole and all(each.issuperset(self._own_key) for each in names)

    def places_in_force(self, loads: Mapping[Part, Load | None]) -> dict[Part, Places]:
        """For a dry run's files, which have no load, those that would be."""
        state = state_of(self.table)
        own = {part: load or self._previews[part].load for part, load in loads.items()}
        claims = [each.claim for each in self._previews.values() if self.mode != "append"]
        top = max([state.top_claim, *claims])
        has_changed = state.removals != self._state.removals
        doubted = {
            load.id
            for load in own.values()
            if has_changed or top > load.rank or getattr(load, "undone_at", None)
        }
        kept = self._current_places(doubted, max(claims, default="")) if doubted else {}
        found = {part: kept.get(load.id, ()) for part, load in own.items() if load.id in doubted}
        fewer = {part: set(places) for part, places in found.items() if len(places) < len(part)}
        return {part: fewer.get(part) for part in loads}

    def _current_places(self, loads: Collection[int], top_preview: str) -> dict[int, list[int]]:
        sql, (segments, rule) = self._sql, self._with_previews(top_preview)
        rows = f"SELECT load, list(place) FROM ({rule.shown(rule.current(segments, {}))})"
        return dict(sql.run(f"{rows} WHERE load IN {sql.numbers(loads)} GROUP BY load"))

    def _with_previews(self, top_preview: str, only: Q | None = None) -> tuple[list[Segment], Rule]:
        """The table's rows, or those of `only` some loads, with those that a dry run would add."""
        sql, state, order = self._sql, self._state, self.table.cell_order
        segments: list[Segment] = []
        if self.table.pk:
            contents = Contents(self.table)
            pieces = contents.stored(contents.loads.filter(only)) if only else contents.pieces
            segments, state = contents.segments(sql, pieces), contents.state
            order = list(dict.fromkeys([*contents.cell_order, *order]))
        previews = self._previews.values()
        segments += [each.draft.segment(sql, each.load) for each in previews]
        layouts = ([column.data for column in each.draft.layout.values()] for each in previews)
        key, columns = state.key or self._own_key, merged([state.columns, *layouts])
        keyed = layout_of((each for each in columns if header_key(each.name) in key), order)
        return segments, Rule(keyed, max(state.floor, top_preview if self._replaces_all else ""))


def _made_of(items: QuerySet[ReprocessItem]) -> Q:
    """The loads of their emails and files."""
    emails = items.filter(file=None).exclude(email=None).values("email")
    files = items.exclude(file=None).values("file")
    return Q(email__in=emails) | Q(file__in=files) | Q(file__parent__in=files)


def _loads_from(fingerprint: str, file: int | None) -> QuerySet[Load]:
    """Not by their table, of which SQLite would then go through every load."""
    copies = SavedEmail.objects.filter(fingerprint=fingerprint).values("pk")
    its = Q(email__in=copies) if fingerprint else Q(file=file)
    return Load.objects.in_force().filter(its).select_related("file")


def _as_sibling(part: Part, rank: str) -> Sibling:
    def rows() -> Iterator[dict[str, Any]]:
        return (row.values for row in part)

    return Sibling(part.name, part.blob, len(part), rank, rows, part.load_identity)


def _filled(values: Mapping[str, Any]) -> dict[str, Any]:
    return {header_key(name): cell for name, cell in values.items() if cell is not None}
