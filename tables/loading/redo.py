"""What Save Rows and Write to Database share when they are part of a reprocess."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from django.db.models import Exists, F, OuterRef, Q

from common.text import fingerprint
from files.models import File
from tables.loading.fit import BadFile
from tables.loading.modes import READ_ELSEWHERE, Part
from tables.loading.row_changes import Line, RowChanges
from tables.models import LoadChange
from vaults import policy
from vaults.models import Vault
from workflows.definitions.schema import READERS
from workflows.engine.step import Step
from workflows.handling.effects import PASSED_OVER
from workflows.models import (
    LET_THROUGH,
    Carries,
    Effect,
    ReprocessItem,
    Run,
    SetAside,
    Status,
    StepRun,
    TableChunk,
)
from workflows.table import Column, Row, Source, Table

Outcome = LoadChange.Outcome
CHANGE_COLUMNS: list[Column] = [
    {"name": "Change", "type": "text"},
    {"name": "Row", "type": "text"},
    {"name": "Cells", "type": "list"},
]


def files_of(item: ReprocessItem) -> set[int]:
    """A file and what is inside it, but for those that are items themselves."""
    own = [item.file_id] if item.file_id else []
    apart = item.reprocess.items.filter(file=OuterRef("pk"), left_out=False)
    return {*own, *File.objects.filter(~Exists(apart)).inside(own)}


def is_flawless(run: Run) -> bool:
    """Only then does a file that gave no rows really have none."""
    return not first_of(run).follows_id and went_through(run)


def first_of(run: Run) -> Run:
    """The run that this one goes on from after reviews, or else itself."""
    return first_of(run.decision.run) if run.decision else run


def went_through(run: Run) -> bool:
    """Whether nothing has failed in it or before its reviews, and all that waited has gone on."""
    runs = first_of(run).with_continuations()
    gone_on = Q(waits=True, review__state__in=LET_THROUGH, review__continued_in__in=runs)
    faults = Q(status=Status.FAILED) | Q(result__has_key=READ_ELSEWHERE)
    faults |= Q(action="for_each", done__lt=F("total"))  # A dry run takes only its first rows.
    return not (
        any(each != run and each.status not in (Status.SUCCEEDED, Status.WAITING) for each in runs)
        or StepRun.objects.filter(faults, run__in=runs).exists()
        or SetAside.objects.filter(step__run__in=runs).exclude(gone_on).exists()
        or Effect.objects.filter(step__run__in=runs, result=PASSED_OVER).exists()
    )


def files_read_in(run: Run) -> set[int | None]:
    """None stands for an email's body."""
    readers = first_of(run).steps.filter(action__in=READERS, passes_on=None)
    rows = (row for each in readers for _, row in Table(each).first_rows())
    return {row.source.file for row in rows if row.source}


class Redo:
    """For one step."""

    def __init__(self, step: Step, item: ReprocessItem) -> None:
        self.step, self.item = step, item

    @cached_property
    def _files(self) -> set[int]:
        return files_of(self.item)

    @cached_property
    def _copies(self) -> set[int]:
        email = self.item.email
        return {email.pk, *email.other_copies().values_list("pk", flat=True)} if email else set()

    def owns(self, file: int | None, email: int | None) -> bool:
        """Whether these rows are of the email or file that is being reprocessed."""
        if self.item.file_id:
            return file in self._files
        return email in self._copies

    def passes_over(self, part: Part, mode: str) -> bool:
        """Other rows load as in any run, unless each of the reprocess's runs would add them."""
        is_derived = self.step.input.carries == Carries.ITEMS
        if is_repeat := not self.item.is_new if is_derived else mode == "append":
            self.step.warn(
                f"{part.name} was passed over. It was not read from the email or file that is "
                "being reprocessed, so there is no load that it could replace."
            )
        return is_repeat

    def uses(self, vault: Vault) -> None:
        """That of the old rows, which are shown beside the new ones."""
        if policy.closed_among(self.step.run.actor, [vault.pk]):
            raise BadFile(policy.CLOSED.format("Its earlier load"))
        self.step.uses(vault)

    def has_set_aside(self, file: int | None) -> bool:
        found = SetAside.objects.filter(step__run__reprocessing=self.item)
        return any(not files or file in files for files in found.values_list("files", flat=True))

    def has_dropped(self, file: int | None) -> bool:
        """Whether today's version does not read it, as when it reads another in its place."""
        read = TableChunk.objects.filter(
            step__run__reprocessing=self.item, step__action__in=READERS
        )
        its = Q(least_file__lte=file, most_file__gte=file) if file else Q(least_file=None)
        return not (self.has_set_aside(file) or read.filter(its).exists())

    def compare(
        self,
        part: Part,
        old: Iterable[Line],
        new: Iterable[Line],
        names: Iterable[str],
        key: Sequence[str],
    ) -> dict[str, Any]:
        """Gives fields for `record`. `names` are the columns of the old rows."""
        own = (column["name"] for column in part.columns)
        changes = RowChanges([*own, *names], key).between(self._in_time(old), new)
        rows = (
            Row(
                {"Change": each.kind, "Row": each.label, "Cells": each.cells},
                part.first.files,
                part.email,
                Source(part.file, part.name, each.line.sheet, each.line.number),
                part.first.lineage,
            )
            for each in changes.shown
        )
        place = f"changes-{part.load_identity[:12]}"
        kept = self.step.stored_table(place, CHANGE_COLUMNS, rows) if changes.shown else None
        return {"counts": changes.counts, "rows": None if kept is None else kept.source}

    def _in_time(self, lines: Iterable[Line]) -> Iterator[Line]:
        for line in lines:
            self.step.deadline.check()
            yield line

    def record(self, part: Part, table: str, outcome: str, **fields: Any) -> None:
        step = self.step
        fields |= {"step": step.record, "table": table, "outcome": outcome}
        with step.transaction():
            self.item.changes.update_or_create(
                part=fingerprint(step.record.pk, part.identity),
                defaults=fields | {"file_id": part.file, "columns": part.columns},
            )
