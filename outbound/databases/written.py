"""The rows that Write to Database has written. Only its steps' outputs say whose they are."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from django.db.models import Q, QuerySet
from pydantic import ValidationError

from common.text import fingerprint, header_key
from tables.loading.clearing import COVERS, parts_to_save
from tables.loading.modes import ModeSettings, Part
from workflows.definitions.schema import each_step
from workflows.definitions.versions import definition_of_run
from workflows.engine.step import Step
from workflows.models import ReprocessItem, Status, StepRun, TableChunk
from workflows.table import Row, Table

WRITE = "write_to_database"
# In the result of one whose output lacks superseded rows: the step that has them all.
WHOLE = "whole_input"


@dataclass(frozen=True)
class Written:
    step: StepRun
    part: Part
    settings: ModeSettings


def way_of(settings: ModeSettings) -> str:
    """What must be the same for one write's claims to count in another."""
    return fingerprint(settings.mode, sorted(map(header_key, settings.key or settings.scope)))[:32]


def writes() -> QuerySet[StepRun]:
    """Latest first. In a reprocess, even one that was cut short has its rows."""
    has_rows = Q(status=Status.SUCCEEDED) | Q(run__reprocessing__isnull=False)
    done = StepRun.objects.filter(has_rows, action=WRITE, run__dry_run=False)
    return done.select_related("run", "passes_on").order_by("-pk")


def writes_near(item: ReprocessItem, files: set[int]) -> QuerySet[StepRun]:
    """Those that may hold its rows."""
    if files:
        near = Q(least_file__lte=max(files), most_file__gte=min(files))
    else:
        near = Q(least_record__lte=item.email_id or 0, most_record__gte=item.email_id or 0)
    holding = TableChunk.objects.filter(near).values("step")
    # A file that only cleared is in no output.
    covering = StepRun.objects.filter(pk__in=holding, path__contains=f".{COVERS}").values("run")
    cleared = Q(run__in=covering) | Q(run__original__in=covering)
    return writes().filter(Q(pk__in=holding) | Q(passes_on__in=holding) | cleared)


def with_superseded(record: StepRun) -> Table:
    whole = StepRun.objects.filter(pk=record.result[WHOLE]) if WHOLE in record.result else ()
    return Table(next(iter(whole), record))


def written_by(
    record: StepRun,
    step: Step,
    today: ModeSettings,
    wanted: Callable[[Row], bool] = bool,
    rows: Callable[[StepRun], Table] = Table,
) -> Iterator[Written]:
    """For `step`, which has these settings, to read. `wanted` is asked of each part's first row."""
    settings = _settings_of(record) or today
    for part in parts_to_save(step.with_input(rows(record)), record, wanted):
        yield Written(record, part, settings)


def _settings_of(record: StepRun) -> ModeSettings | None:
    """None if it is in another workflow, or a variable gave them."""
    for _, step in each_step(definition_of_run(record.run).steps):
        if step.id == record.key and step.action == WRITE:
            own = {k: v for k, v in step.settings.items() if k in ModeSettings.model_fields}
            try:
                return None if "{{" in str(own) else ModeSettings.model_validate(own)
            except ValidationError:
                return None
    return None
