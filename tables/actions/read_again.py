"""A failed run's records are read again, but a total of them must not be appended again."""

from collections.abc import Iterable

from common.errors import SparkError
from tables.actions.read_records import claims_of, runs_repeated_by
from tables.loading.modes import ModeSettings
from workflows.engine.step import Step
from workflows.handling.effects import part_of
from workflows.models import Carries, Status, StepRun
from workflows.table import Row, Table


def require_not_appended(step: Step, settings: ModeSettings) -> None:
    """Rows of one file or email are known again by it. A result of several is not."""
    if settings.mode != "append" or step.input.carries != Carries.LOOKUP:
        return
    # A run whose records were deleted cannot be resumed, so it must not hold up the workflow.
    same = StepRun.objects.filter(
        key=step.record.key, turn=step.record.turn, status=Status.SUCCEEDED, run__emptied=False
    ).exclude(run__in=step.run.passes)
    for claim in claims_of(step.run):
        for earlier in same.filter(run__in=runs_repeated_by(claim)).order_by("-pk"):
            own = _parts(row for row in step.origins() if not any((row.origin or ())[:2]))
            if own & _parts_in(claim) & _parts_in(earlier):
                raise SparkError(
                    f"Run {earlier.run_id} appended a result of some of these records, and then "
                    "stopped, so this one would count them twice. Resume that run. The next one "
                    "then takes the newer records."
                )


def _parts(rows: Iterable[Row]) -> set[str]:
    return {part_of(item) for row in rows for item in row.items}


def _parts_in(record: StepRun) -> set[str]:
    return _parts(row for _, row in Table(record).first_rows())
