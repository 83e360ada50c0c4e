"""Copy Files: each file once, and nothing overwritten unless it is told to replace."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain

from common.iterables import batched
from common.text import counted, fingerprint
from core.accounts.actor import Actor
from core.workspace import allowed_path
from files.store.blobs import BytesMissing, sha256_of
from outbound.copying.attempts import Attempts, NotingDestination, Uncertain
from outbound.copying.destination import (
    CannotPlace,
    Content,
    Destination,
    DestinationKind,
    Found,
    Place,
)
from outbound.copying.folder import open_folder
from outbound.copying.items import Item, items_of, other_name, path_for
from outbound.copying.replacing import Latest, Superseded, is_only_wrapping
from outbound.copying.settings import CopyFilesSettings
from outbound.models import Copy
from tables.actions.news import DELIVERED
from tables.actions.read_records import claims_of, runs_repeated_by
from vaults.connections import state_recorded
from workflows.actions.support import connection_for, nothing_turned_up
from workflows.engine.step import Step
from workflows.handling import effects
from workflows.models import Carries
from workflows.registry import Action
from workflows.table import Column, Row


@dataclass(frozen=True)
class Placed:
    path: str
    new: bool
    replaced: bool = False


def place(destination: Destination, path: str, content: Content, *, keep_both: bool) -> Placed:
    names = [path, other_name(path, sha256_of(content.data))] if keep_both else [path]
    free = []
    for name in names:  # The first may have come free since this copy took the second.
        found = destination.look(name, content.data)
        if found is Found.SAME:
            return Placed(name, new=False)
        free += [name] * (found is Found.NOTHING)
    for name in free:
        if destination.create(name, content):
            return Placed(name, new=True)
        if destination.look(name, content.data) is Found.SAME:
            return Placed(name, new=False)
    raise CannotPlace(
        f"{names[-1]} is taken by other content, which was left as it is. "
        "Move that away, or add {{email_id}} to the path."
    )


class DryRunDestination:
    """For a dry run: it reads the destination, and only remembers what it would write."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._written: dict[str, str] = {}
        self.readable = destination.readable

    def look(self, path: str, data: bytes) -> Found:
        if self.readable and path in self._written:
            return Found.by(self._written[path] == sha256_of(data))
        return self._destination.look(path, data)

    def create(self, path: str, content: Content) -> bool:
        self._written[path] = sha256_of(content.data)
        return True

    def replace(self, path: str, content: Content) -> None:
        self.create(path, content)


COLUMNS: list[Column] = [{"name": name, "type": "text"} for name in ("Name", "Path", "Outcome")]
COPIED, THERE, FAILED = "copied", "already there", "failed"
REPLACED, SUPERSEDED = "replaced", "superseded"
MAY_HAVE_GONE = (
    "{} may have been copied to {} and collected since: the outcome was lost. "
    "Ask whoever takes it. Dismiss this if it arrived, or retry to copy it."
)
ROWS_A_WRITE = 50
NO_TIME = datetime(2000, 1, 1, tzinfo=UTC)


def _check(settings: CopyFilesSettings, actor: Actor) -> None:
    if not settings.connection:
        allowed_path(settings.folder, "folder")


class _Copier:
    def __init__(
        self, step: Step, settings: CopyFilesSettings, where: Place, destination: Destination
    ) -> None:
        self._step, self._settings, self._where = step, settings, where
        self._destination: Destination = (
            DryRunDestination(destination) if step.dry_run else destination
        )
        # With the time of the first pass, {{$time}} gives a retry the same paths.
        first = step.run.original or step.run
        self._tags = replace(step.tags, now=first.created_at.astimezone(step.tags.now.tzinfo))
        self._is_lookup = step.input.carries == Carries.LOOKUP
        self._claims = claims_of(step.run) if self._is_lookup else []
        # Its own passes, and the failed runs whose new records it reads again.
        self._trusted = set(step.run.passes.values_list("pk", flat=True))
        self._trusted.update(*map(runs_repeated_by, self._claims))
        self._attempts = Attempts(step, self._trusted)
        self._seen: set[str] = set()
        self._latest = Latest(where)
        self.tally: Counter[str] = Counter()

    def look_ahead(self, items: Iterator[Item]) -> None:
        for item in items:
            self._step.deadline.check()
            if not is_only_wrapping(item, path := path_for(item, self._settings.path, self._tags)):
                self._latest.expect(item, path)

    def copy(self, items: Iterator[Item]) -> Iterator[Row]:
        for item in items:
            self._step.deadline.check()
            path, key = self._path_and_key(item)
            if key in self._seen:
                continue
            self._seen.add(key)
            row = Row({"Name": item.name}, [item.file.pk] if item.file else [], item.row.record)
            if self._settings.when_name_is_taken == "replace" and is_only_wrapping(item, path):
                self._pass_over(item, row, path)
                continue
            try:
                placed = self._recorded(path, key) or self._send(item, path, key)
            except Superseded:
                self.tally[SUPERSEDED] += 1
                yield replace(row, values=row.values | {"Path": path, "Outcome": SUPERSEDED})
                continue
            except Uncertain:
                self._leave_to_a_person(item, row, path)
                continue
            except (CannotPlace, BytesMissing) as error:
                self.tally[FAILED] += 1
                self._step.set_aside(row, f"{item.name} was not copied. {error}")
                continue
            if placed.new and placed.path != path:
                self._step.warn(f"{path} holds other content, so this goes to {placed.path}.")
            outcome = REPLACED if placed.replaced else COPIED if placed.new else THERE
            self.tally[outcome] += 1
            shown = f"would be {outcome}" if placed.new and self._step.dry_run else outcome
            yield replace(row, values=row.values | {"Path": placed.path, "Outcome": shown})

    def _leave_to_a_person(self, item: Item, row: Row, path: str) -> None:
        reason = MAY_HAVE_GONE.format(item.name, path)
        self.tally[FAILED] += 1
        if self._attempts.is_listed(item):
            self._step.warn(reason)
        else:
            self._step.set_aside(row, reason)

    def _pass_over(self, item: Item, row: Row, path: str) -> None:
        """The name is for what it holds, so one that is still shut needs attention."""
        if problem := item.file and item.file.problem:
            self.tally[FAILED] += 1
            self._step.set_aside(row, f"{item.name} was not opened, so {path} stays. {problem}")

    def _path_and_key(self, item: Item) -> tuple[str, str]:
        """A file that is read again keeps the path of its first copy, though the clock moves."""
        template = self._settings.path
        path = path_for(item, template, self._tags)
        if not self._is_lookup or self._settings.when_name_is_taken == "replace":
            return path, self._key(item, path)
        stopped = replace(self._tags, now=NO_TIME.astimezone(self._tags.now.tzinfo))
        key = self._key(item, timeless := path_for(item, template, stopped))
        first = Copy.objects.filter(key=key).first() if timeless != path else None
        return first.path if first else path, key

    def _key(self, item: Item, path: str) -> str:
        connection = self._where.connection
        address = connection and (connection.name, connection.config)
        return fingerprint(address, self._where.folder, path, item.identity)

    def _recorded(self, path: str, key: str) -> Placed | None:
        """A retry trusts the ledger, as whoever the copy was for may have taken it away since."""
        copies = Copy.objects.filter(key=key)
        if own := copies.filter(run=self._step.run).first():
            return Placed(own.path, new=True)
        trusts_all = not self._destination.readable or path == Copy.DELETED_PATH
        earlier = next((e for e in copies if trusts_all or e.run_id in self._trusted), None)
        return Placed(earlier.path, new=False) if earlier else None

    def _send(self, item: Item, path: str, key: str) -> Placed:
        if self._attempts.is_dismissed(item, key):
            return Placed(path, new=False)
        when_taken = self._settings.when_name_is_taken
        if when_taken == "replace":
            return self._replace(item, path, key)
        content = Content(item.read(), item.content_type, key)
        placed = place(
            self._destination_for(item), path, content, keep_both=when_taken == "keep_both"
        )
        if placed.new or self._attempts.is_open(key):
            self._record(item, self._latest.entry(item, placed.path), key, placed)
        return placed

    def _replace(self, item: Item, path: str, key: str) -> Placed:
        entry = self._latest.entry(item, path)
        if self._latest.is_superseded(entry):  # Which spares reading it, and waiting for a turn.
            raise Superseded
        content = Content(item.read(), item.content_type, key)
        with nullcontext() if self._step.dry_run else self._latest.turn(path):
            found = self._latest.put(self._destination_for(item), entry, content)
            placed = Placed(path, new=found is not Found.SAME, replaced=found is Found.OTHER)
            # Also if its bytes were there: a file from before it must not replace them.
            if placed.new or not Copy.objects.filter(key=key, rank=entry.rank).exists():
                self._record(item, entry, key, placed)
        return placed

    def _destination_for(self, item: Item) -> Destination:
        if self._step.dry_run:
            return self._destination
        to = self._destination
        return NotingDestination(to, self._attempts, item, self._effects_of(item), to.readable)

    def _effects_of(self, item: Item) -> dict[str, str]:
        """They keep the rows of a written file out of the next run's."""
        is_made = self._claims and not item.email
        return {f"file {item.file.pk}": DELIVERED} if item.file and is_made else {}

    def _record(self, item: Item, entry: Copy, key: str, placed: Placed) -> None:
        if not (step := self._step).dry_run:
            entry.key, entry.run, entry.destination = key, step.run, _named(self._where)
            with step.transaction():
                entry.save()
                self._attempts.close(key)
                if delivered := self._effects_of(item):
                    effects.record(step, delivered)
                if placed.new:
                    step.did_work()


def _named(where: Place) -> str:
    if where.connection:
        return f"{where.connection} {where.folder}".strip()
    return str(allowed_path(where.folder))


def _copy_files(settings: CopyFilesSettings, step: Step) -> None:
    _check(settings, step.run.actor)
    name = settings.connection
    connection = connection_for(step, name, DestinationKind) if name else None
    with step.transaction():
        step.output.declare(COLUMNS)
    items = items_of(step, settings)
    if (first := next(items, None)) is None:
        unsaved = " A dry run saves no emails, so new ones are not shown." if step.dry_run else ""
        when_empty = "carry_on" if step.dry_run and len(step.input) else settings.when_empty
        nothing_turned_up(step, when_empty, f"There is nothing to copy.{unsaved}")
        return
    where = Place(connection, settings.folder, settings.http_method, step.deadline)
    with ExitStack() as stack:
        if connection and not step.dry_run:
            stack.enter_context(state_recorded(connection))
        opener = DestinationKind.of(connection.kind).open if connection else open_folder
        copier = _Copier(step, settings, where, stack.enter_context(opener(where)))
        if settings.when_name_is_taken == "replace":
            copier.look_ahead(items_of(step, settings))
        for rows in batched(copier.copy(chain([first], items)), ROWS_A_WRITE):
            with step.transaction():
                step.output.append(rows)
    tally = copier.tally
    copied, more = counted(tally[COPIED] + tally[REPLACED], "file"), ""
    if settings.when_name_is_taken == "replace":
        more = f"{tally[REPLACED]:,} in place of another, {tally[SUPERSEDED]:,} superseded, "
    step.log(
        f"{'Would copy' if step.dry_run else 'Copied'} {copied} to {_named(where)}; "
        f"{more}{tally[THERE]:,} already there, {tally[FAILED]:,} failed."
    )


COPY_FILES = Action(
    "copy_files",
    "Copy Files",
    "Files",
    "Copies attachments, bodies or original messages to a folder, a bucket or another server.",
    CopyFilesSettings,
    _copy_files,
    check=_check,
    sends=True,
    icon="copy",
    columns=COLUMNS,
)
