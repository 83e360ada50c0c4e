"""What Save Rows and Write to Database share: the modes, and their input file by file."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import chain, pairwise
from typing import Any, Literal, Self

from django.db.models import Q, QuerySet
from django.db.models.functions import Substr
from pydantic import Field, model_validator

from common.errors import SparkError, listed
from common.iterables import batched
from common.schema import Schema, Several, advanced
from common.text import header_key
from core import prepared
from files.models import File
from formats.tables.cells import Cells
from formats.tables.values import is_missing
from records.lookups import facts_of
from records.models import SavedEmail
from tables.models import EMAIL_IN_RANK, FILE_IN_RANK, Load
from workflows.actions.support import WhenEmpty, nothing_turned_up
from workflows.engine.step import Step
from workflows.table import CHUNK_ROWS, Block, Column, Row

Mode = Literal["append", "upsert", "replace"]
Places = Collection[int] | None  # Of some of a part's rows. None is all of them.
EMAIL_DIGITS = 44  # The start of a rank, which the files of one email share.
LOADERS = ("save_rows", "write_to_database")
READ_ELSEWHERE = "read_elsewhere"  # In the result of a Read Table.
_Origin = tuple[int | None, int | None, str]  # The file, the email and the name.
_COLUMNS: dict[str, Any] = {"picker": "column"}


class ModeSettings(Schema):
    mode: Mode = Field(
        title="Mode",
        description="Append adds every row. Upsert supersedes the rows with the same key. "
        "Replace supersedes every row, or those in the same scope.",
    )
    key: Several = Field(
        [],
        title="Key",
        description="For upsert: the columns that together identify a row.",
        json_schema_extra=_COLUMNS,
    )
    scope: Several = Field(
        [],
        title="Scope",
        description="For replace: columns such as Fund and Date. With none, a file replaces all.",
        json_schema_extra=_COLUMNS,
    )

    when_layout_changes: Literal["attention", "accept"] = advanced(
        "attention",
        "When the layout changes",
        "For a file that lacks most of the table's columns or all its figures, or has text among "
        "numbers or dates.",
    )

    @model_validator(mode="after")
    def _fits_the_mode(self) -> Self:
        if self.mode == "upsert" and not self.key:
            raise ValueError("Upsert needs a key. Name the columns that identify a row")
        if self.key and self.mode != "upsert":
            raise ValueError("A key is for upsert only. Remove it, or change the mode")
        if self.scope and self.mode != "replace":
            raise ValueError("A scope is for replace only. Remove it, or change the mode")
        return self

    def matching_columns(self, names: Iterable[str]) -> list[str]:
        """The key or the scope, spelt as in `names`."""
        spelt = {header_key(name): name for name in names}
        for name in self.key or self.scope:
            if header_key(name) not in spelt:
                setting = "key" if self.key else "scope"
                raise SparkError(
                    f"The {setting} names {name!r}, and the rows have no such column. "
                    f"Columns: {listed(spelt.values())}.",
                    field=setting,
                )
        return list(dict.fromkeys(spelt[header_key(name)] for name in self.key or self.scope))


def key_or_scope(written: Mapping[str, Any]) -> list[str]:
    """Of another step's settings, in which a tag may stand for the list."""
    given = written.get("key") or written.get("scope") or []
    return [str(name) for name in (given if isinstance(given, list) else [given])]


def place_of(row: Row) -> str:
    """For a message about this row."""
    if not row.source:
        return "a row"
    return ", ".join(filter(None, [row.source.sheet_in_words, f"row {row.source.line}"]))


@dataclass(eq=False)
class Part:
    """The rows of one file, email body or query. They load wholly or not at all."""

    step: Step
    first: Row
    name: str
    file: int | None
    email: int | None
    arrived: datetime
    # The same whenever this file of this email is read. With neither, only within this step.
    identity: str
    columns: list[Column]
    sequence: int = 0
    fingerprint: str = ""  # Of its email.
    blob: object = None  # The same for files with the same bytes.
    # What earlier versions knew it by, each with how the rank of such a load starts.
    former_identities: dict[str, str] = field(default_factory=dict)
    # Columns of text that take the table's type, in which n/a is then empty.
    typed_later: set[str] = field(default_factory=set)
    # By column of numbers, the scale and the currency sign that its file states, if that is known.
    units: dict[str, tuple[str, str]] = field(default_factory=dict)
    spans: list[range] = field(default_factory=list)
    # The keys that it supersedes even where it has no row.
    clears: list[Block] = field(default_factory=list)
    # One list for all of a step's parts: the short one that was read last, and its blocks.
    last_read: list[Any] = field(default_factory=list)
    # If its file or email has been deleted, a load of it, which still knows what it was.
    survivor: Load | None = None

    @property
    def rank(self) -> str:
        """Digits that sort by arrival. The greater one wins."""
        if self.survivor:
            return f"{self.survivor.rank[:EMAIL_DIGITS]}0{self.survivor.rank[FILE_IN_RANK]}"
        email = f"{_moment(self.arrived)}{self.sequence:012}{self.email or 0:012}"
        return f"{email}{self.file or 0:012}"

    @property
    def load_identity(self) -> str:
        return self.survivor.identity if self.survivor else hashed(self.identity)

    @property
    def came_by_email(self) -> bool:
        return bool(int(self.rank[EMAIL_IN_RANK]))

    def __len__(self) -> int:
        return sum(map(len, self.spans))

    def __iter__(self) -> Iterator[Row]:
        return chain.from_iterable(self.blocks())

    def blocks(self) -> Iterator[Block]:
        blocks = self._short or self.step.blocks(*self.spans)
        return map(self._without_blanks, blocks)

    @property
    def _short(self) -> list[Block]:
        """A file is gone through several times, and a query costs more than a few rows do."""
        if len(self) <= CHUNK_ROWS and self.last_read[:1] != [self]:
            self.last_read[:] = self, list(self.step.blocks(*self.spans))
        return self.last_read[1] if len(self) <= CHUNK_ROWS else []

    def row_at(self, place: int) -> Row:
        for span in self.spans:
            if place < len(span):
                return self.step.input[span[place] : span[place] + 1][0]
            place -= len(span)
        raise IndexError(place)

    def _without_blanks(self, block: Block) -> Block:
        typed = {
            name: Cells([None if is_missing(str(cell)) else cell for cell in cells.values])
            for name, cells in block.columns.items()
            if name in self.typed_later
        }
        return replace(block, columns=block.columns | typed) if typed else block


def hashed(identity: str) -> str:
    return hashlib.sha256(identity.encode()).hexdigest()


def _moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y%m%d%H%M%S%f}".zfill(20)


def parts_of(
    step: Step,
    starts: Iterable[tuple[int, Row]] | None = None,
    wanted: Callable[[Row], bool] = bool,
) -> list[Part]:
    """The input's files, in order of arrival. Rows that were not read from one make one part.

    `starts` divides it in another way: by the origins of these rows, from their places on.
    """
    parts: dict[_Origin, Part] = {}
    changes: list[tuple[int, _Origin]] = []
    last_read: list[Any] = []
    for place, row in step.input.first_rows() if starts is None else starts:
        step.deadline.check()
        origin = row.origin or (None, None, "Rows")
        if not changes or changes[-1][1] != origin:
            changes.append((place, origin))
        if origin not in parts:
            file, email, name = origin
            once = f"email {email}" if email else f"run {step.occasion} {name}"
            parts[origin] = Part(
                step, row, name, file, email, step.run.created_at, once, step.input.columns
            )
            parts[origin].last_read = last_read
    for (start, origin), (stop, _) in pairwise([*changes, (len(step.input), (None, None, ""))]):
        parts[origin].spans.append(range(start, stop))
    chosen = [part for part in parts.values() if wanted(part.first)]
    for batch in batched(chosen, 500):
        _trace(batch)
    return sorted(chosen, key=lambda part: part.rank)


def no_rows(step: Step, when_empty: WhenEmpty, message: str) -> None:
    """A file whose email gives its rows in another run is no empty delivery."""
    elsewhere = step.run.steps.filter(result__has_key=READ_ELSEWHERE).exists()
    nothing_turned_up(step, "carry_on" if elsewhere else when_empty, message)


def pass_on(kept: Sequence[tuple[Part, Places]], step: Step) -> None:
    """Outputs these rows of these parts."""
    whole = [part for part, places in kept if places is None and part.columns == step.input.columns]
    if sum(map(len, whole)) == len(step.input):
        step.pass_on(step.input)
        return
    alike = kept and all(part.columns == kept[0][0].columns for part, _ in kept)
    with step.transaction():
        step.output.declare(kept[0][0].columns if alike else step.input.columns)
    step.put_out(block for part, places in kept for block in _blocks_at(part, places))


def _blocks_at(part: Part, places: Places) -> Iterator[Block]:
    start = 0
    for block in part.blocks():
        span = range(start, start := start + len(block))
        yield block if places is None else block.only([place in places for place in span])


def _event_keys(identity: str) -> QuerySet[File, str]:
    return File.objects.filter(identity=identity).values_list("event_key", flat=True)


def _trace_deleted(parts: list[Part]) -> None:
    """Rows of a table outlive their file, and must neither load again nor count as the latest."""
    if not (parts := [each for each in parts if each.file or each.email]):
        return
    digits = {"of_file": FILE_IN_RANK, "of_email": EMAIL_IN_RANK}
    loads = Load.objects.filter(file=None, email=None).exclude(identity="")
    loads = loads.alias(
        **{name: Substr("rank", at.start + 1, at.stop - at.start) for name, at in digits.items()}
    )
    its = Q(of_file__in=[f"{each.file:011}" for each in parts if each.file])
    its |= Q(of_email__in=[f"{each.email:012}" for each in parts if not each.file])
    found = {
        (each.read_from or -int(each.rank[EMAIL_IN_RANK]), each.name): each
        for each in loads.filter(its).defer("columns").order_by("-pk")
    }
    for part in parts:
        if load := found.get((part.file or -(part.email or 0), part.name)):
            part.survivor, part.arrived = load, load.arrived
            part.identity = f"deleted {load.identity}"


def _trace(parts: list[Part]) -> None:
    ids = [part.file for part in parts if part.file]
    files = {e.pk: e for e in prepared.fetch(lambda ids: File.objects.filter(pk__in=ids), ids)}
    emails = facts_of([part.email for part in parts if part.email])
    _trace_deleted([e for e in parts if not (e.file in files or e.email in emails)])
    for part in parts:
        if file := files.get(part.file or 0):
            part.arrived, part.identity = file.created_at, f"file {file.identity or file.pk}"
            part.blob = file.blob_id
        else:
            part.file = None
        if email := emails.get(part.email or 0):
            part.arrived, part.sequence = email.arrived, email.sequence
            part.fingerprint = email.fingerprint
        else:
            part.email = None
        if email and file:
            keys = prepared.fetch(_event_keys, file.identity) if file.identity else []
            part.former_identities = {f"file {key}": "" for key in keys}
        elif email:
            part.identity = f"body {email.fingerprint}"
            copies = SavedEmail.objects.filter(fingerprint=email.fingerprint)
            part.former_identities = {
                f"email {pk}": _moment(received)
                for pk, received in copies.values_list("pk", "received")
            }
