"""Messages and files about the records that are new since the last successful run.

A failed run, or a restore, has the same records read again. Nobody must get them twice.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from django.db.models import QuerySet

from common.iterables import batched
from common.text import fingerprint
from files.models import File
from records.models import SavedEmail
from tables.actions.read_records import claims_of, runs_repeated_by
from workflows.engine.step import Step
from workflows.handling.claims import may_have_handled
from workflows.handling.effects import WHOLE_RUN, part_of
from workflows.models import Carries, Effect, StepRun, Workflow
from workflows.table import Row, Table, ids_in

WRITE_FILE_NAME = "write_file"
# What Copy Files records of a file that a step made.
DELIVERED = "delivered"
PIECE = "news "  # It starts the name of each.


@dataclass(frozen=True)
class News:
    # By file or email, a mark that changes if it gives further rows.
    marks: dict[str, object]
    # The same step in the failed runs that read some of these records.
    earlier: QuerySet[StepRun]
    # The files and emails that may have been told of between a backup and its restore.
    doubtful: set[str]
    _pieces: dict[frozenset[str], str] = field(default_factory=dict)

    @classmethod
    def behind(cls, step: Step) -> Self | None:
        """None if the step's input stems from something else."""
        if step.input.carries != Carries.LOOKUP or not (claims := claims_of(step.run)):
            return None
        own = {part_of(item) for row in _origins(step) for item in row.items}
        marks: dict[str, object] = {}
        runs: set[int] = set()
        doubtful: set[str] = set()
        for claim in claims:
            if not own.isdisjoint(found := _marks(claim)):
                marks |= found
                runs |= runs_repeated_by(claim)
                doubtful |= _doubtful(step.run.workflow, Table(claim))
        same = StepRun.objects.filter(run__in=runs, key=step.record.key, turn=step.record.turn)
        return cls(marks, same.exclude(run__in=step.run.passes), doubtful) if marks else None

    def has(self, row: Row) -> bool:
        return any(part_of(item) in self.marks for item in row.items)

    def _parts_of(self, row: Row) -> frozenset[str]:
        """A row that does not say, such as that of a written file, stands for them all."""
        own = frozenset(part for item in row.items if (part := part_of(item)) in self.marks)
        return own or frozenset(self.marks)

    def piece_of(self, row: Row) -> str:
        """Names the records behind the row, and is the same in each run that reads them."""
        if (parts := self._parts_of(row)) not in self._pieces:
            self._pieces[parts] = PIECE + fingerprint({each: self.marks[each] for each in parts})
        return self._pieces[parts]

    def delivered(self) -> dict[str, str]:
        """By piece, what Write File recorded of it in a failed run that then copied the file."""
        return copied_from(self.earlier)

    def is_doubtful(self, row: Row) -> bool:
        return bool(self.doubtful and self.doubtful & self._parts_of(row))


def copied_from(writes: QuerySet[StepRun]) -> dict[str, str]:
    """By part, what these Write File steps recorded of the files that their runs have copied."""
    copies = Effect.objects.filter(step__run__in=writes.values("run"), result=DELIVERED)
    files = {part.removeprefix("file ") for part in copies.values_list("part", flat=True)}
    written = Effect.objects.filter(step__in=writes) if files else ()
    return {each.part: each.result for each in written if each.result.split()[0] in files}


def was_copied_since(write: StepRun) -> bool:
    """Whether another failed run has copied some of this file's rows, in a file of its own."""
    runs = {pk for claim in claims_of(write.run) for pk in runs_repeated_by(claim)}
    same = StepRun.objects.filter(run__in=runs, key=write.key, turn=write.turn)
    gone = copied_from(same.exclude(run__in=write.run.passes))
    return any(each.part in gone for each in write.effects.filter(part__startswith=PIECE))


def _origins(step: Step) -> Iterable[Row]:
    source = step.input.source
    if source.action != WRITE_FILE_NAME:
        return step.origins()
    before = source.run.steps.filter(pk__lt=source.pk).last()
    return (row for _, row in Table(before).first_rows())


def _marks(claim: StepRun) -> dict[str, object]:
    table, sizes = Table(claim), Counter[str]()
    starts = [(at, part_of(row)) for at, row in table.first_rows()]
    for (at, part), (end, _) in zip(starts, [*starts[1:], (len(table), "")], strict=False):
        sizes[part] += end - at
    # Rows from a query or a server file cannot be told from those of its next load.
    return {p: claim.result["read_to"] if p == WHOLE_RUN else size for p, size in sizes.items()}


def _doubtful(workflow: Workflow | None, table: Table) -> set[str]:
    found: set[str] = set()
    if not (workflow and workflow.restored_at):
        return found
    for rows in batched((row for _, row in table.first_rows()), 200):
        email_ids, file_ids = ids_in(rows)
        emails = SavedEmail.objects.filter(pk__in=email_ids).defer("body")
        had = {email.pk for email in emails if may_have_handled(workflow, email)}
        files = File.objects.filter(pk__in=file_ids)
        stored = set(files.filter(created_at__lt=workflow.restored_at).values_list("pk", flat=True))
        found |= {part_of(row) for row in rows if row.record in had or stored & {*row.all_files}}
    return found
