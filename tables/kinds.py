from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from django import forms
from django.db.models import QuerySet

from common.errors import InvalidInput
from common.registry import Registry
from common.text import counted
from core.accounts.actor import Actor
from formats.tables.cells import Cells
from records.models import DataObject
from tables.writer import WRITERS, Batch
from workflows.engine.step import Step
from workflows.table import Block, Column

Place = Sequence[Any]  # Of a record in the order of a list. It is fit for JSON.


class ColumnTest(NamedTuple):
    column: Column
    test: str
    wanted: Any


@dataclass(frozen=True)
class Selection:
    """Which records. The filters have been checked, and only those in use are here."""

    search: str = ""
    filters: Mapping[str, Any] = field(default_factory=dict)
    archived: bool | None = False  # None is both those and the current ones.
    tests: Sequence[ColumnTest] = ()
    sort: str = ""


class Records(ABC):
    """Those that a selection finds, in order. What is wrong with it is raised on making this."""

    source: DataObject | None = None  # None if they are of several.
    columns: list[Column]
    lineage: Sequence[str] = ()  # The fields that each has besides the columns.
    __iter__ = None  # Take a slice, or `batches`.

    @abstractmethod
    def __getitem__(self, part: slice) -> list[Any]:
        """With what the kind's template shows, and no more."""

    @abstractmethod
    def count(self) -> int: ...

    @abstractmethod
    def described(self, part: slice) -> list[dict[str, Any]]:
        """Each by column."""

    @abstractmethod
    def page(self, after: Place | None, limit: int) -> tuple[list[dict[str, Any]], Place | None]:
        """Described, and the place of the last if there are more."""

    @abstractmethod
    def batches(self, folder: Path | None = None) -> Iterator[Batch]:
        """All of them. With a folder, it also writes their files there."""

    def written(self, form: str, folder: Path | None) -> Iterator[bytes]:
        """As a file, piece by piece."""
        if form not in WRITERS:
            raise InvalidInput(f"Only a table can be exported as {form}.", field="format")
        return WRITERS[form]([*self.columns, *self.lineage], self.batches(folder))


class Kind(ABC):
    """The template of a data object, and how to read its records. See `tables.filters`."""

    name: str
    group: str
    columns: list[Column]
    archived = "archived"  # The word for a record that is no longer current.
    noun: str  # One record, as a person calls it.
    icon: str
    default_sort: str
    # Fields of its `arrivals`: when one came, one that only grows and is set under `lock`, and
    # the way to its own vaults.
    arrival: str
    commit_order: str
    vault_path: str
    template: str  # It draws `page` as a table.
    column_controls = False  # Whether its page has filter controls for each column.

    @abstractmethod
    def filters(self) -> dict[str, forms.Field]:
        """Its own, besides those on columns. Each field checks its value and draws its control."""

    @abstractmethod
    def sorts(self, source: DataObject) -> list[str]: ...

    @abstractmethod
    def find(self, source: DataObject, selection: Selection, actor: Actor) -> Records:
        """Those that are open to the actor."""

    def search(self, sources: Sequence[DataObject], words: str, actor: Actor) -> Iterator[Records]:
        return (self.find(source, Selection(words), actor) for source in sources)

    def counts(self, sources: Sequence[DataObject], actor: Actor) -> dict[int, int]:
        """How many current records each has, by its id."""
        return {each.pk: self.find(each, Selection(), actor).count() for each in sources}

    def columns_for(self, source: DataObject, actor: Actor) -> list[Column]:
        """Without those that only records closed to the actor have."""
        return source.columns

    def partly_closed(self, sources: Sequence[DataObject], actor: Actor) -> Collection[int]:
        """The ids of those for which `columns_for` may leave something out."""
        return ()

    @abstractmethod
    def arrivals(self, source: DataObject, actor: Actor) -> QuerySet[Any]:
        """What its current records came as: emails one by one, and rows a load at a time."""

    def held_or_rejected(self, source: DataObject) -> list[int]:
        """The ids of the arrivals that no workflow may read for now."""
        return []

    def size_of(self, arrivals: QuerySet[Any]) -> int:
        """At most how many records they bring."""
        return arrivals.count()

    def cells(self, arrivals: QuerySet[Any], names: Sequence[str]) -> Iterator[dict[str, Cells]]:
        """For a query: just these columns, oldest first. A table's are read from its files."""
        raise InvalidInput(f"A data object of the kind {self.name} cannot be queried.")

    @abstractmethod
    def read(
        self, source: DataObject, arrivals: QuerySet[Any], closed: Collection[int], step: Step
    ) -> tuple[list[Column], Iterator[Block]]:
        """For a workflow, oldest first, and with nothing of the `closed` vaults."""


KINDS: Registry[Kind] = Registry()


def by_kind(sources: Sequence[DataObject]) -> Iterator[tuple[Kind, list[DataObject]]]:
    for kind in KINDS.values():
        if own := [source for source in sources if source.kind == kind.name]:
            yield kind, own


def records_of(source: DataObject, number: int) -> str:
    return counted(number, KINDS[source.kind].noun)


def as_seen_by(source: DataObject, actor: Actor) -> DataObject:
    """To show, and not to save."""
    source.columns = KINDS[source.kind].columns_for(source, actor)
    return source


def all_as_seen_by(sources: Iterable[DataObject], actor: Actor) -> list[DataObject]:
    """For a list, whose open ones then cost no query."""
    found = list(sources)
    closed = {pk for kind, own in by_kind(found) for pk in kind.partly_closed(own, actor)}
    return [as_seen_by(each, actor) if each.pk in closed else each for each in found]
