"""The current rows of a table are one set, whichever files they came from.

Loaded file by file into a table that each file replaces, only the last file's would be left.
"""

from tables.actions.read_records import CURRENT_ROWS
from tables.combining.whole import require_all_records
from tables.loading.clearing import parts_to_save
from tables.loading.modes import ModeSettings, Part, parts_of
from workflows.definitions.schema import READERS
from workflows.engine.step import Step
from workflows.models import Carries, StepRun
from workflows.table import Row

AS_ONE = "as_one"  # In the result of a step that has loaded them so.


def parts_for(step: Step, settings: ModeSettings) -> list[Part]:
    """What a step that loads is to load."""
    parts = parts_to_save(step)
    replaces_all = settings.mode == "replace" and not settings.scope
    if not (replaces_all and len(step.input) and _has_current_rows(step)):
        return parts
    # After such a load, even one file's rows must rank by their run, or they would count as older.
    if len({part.fingerprint or part.identity for part in parts}) < 2 and not _was_one(step):
        return parts
    require_all_records(step)
    step.report(step.record.result | {AS_ONE: True})
    return parts_of(step, [(0, Row(parts[0].first.values))])


def _has_current_rows(step: Step) -> bool:
    run, paths = step.run, step.input.made_by
    # In a retry, Read Records hands over its rows as items.
    if not paths or (step.input.carries != Carries.LOOKUP and not run.only_items):
        return False
    makers = {each.path: each for each in run.steps.filter(path__in=paths)}
    if paths[0] not in makers or any(each.action in READERS for each in makers.values()):
        return False
    passes = StepRun.objects.filter(run__in=run.passes, key=makers[paths[0]].key)
    return passes.filter(result__has_key=CURRENT_ROWS).exists()


def _was_one(step: Step) -> bool:
    own = StepRun.objects.filter(key=step.record.key, run__workflow=step.run.workflow_id or 0)
    return own.filter(run__dry_run=False, result__has_key=AS_ONE).exists()
