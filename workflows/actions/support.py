"""What many actions need: their files, connections and vault, and what to do with nothing."""

from typing import Annotated, Literal

from django.db.models import Exists, OuterRef, Q
from pydantic import Field

from common.errors import SparkError
from common.schema import ADVANCED
from files.models import File
from records.lookups import file_named, later_namesake
from vaults.connections import require_trusted
from vaults.models import Connection, Vault
from vaults.policy import limited_vaults
from vaults.registry import Capability
from workflows.engine.step import Step
from workflows.models import LogLine, Run, Status, StepRun
from workflows.references import usable_connection
from workflows.tags import SYSTEM_TAGS, tags_in

RUNS_RECALLED = 10

# With more rows than this, a step makes way for short runs.
LONG_WORK_ROWS = 100_000

WhenEmpty = Annotated[
    Literal["carry_on", "warn", "fail"],
    Field(title="When nothing turns up", json_schema_extra=ADVANCED),
]


def nothing_turned_up(step: Step, when_empty: str, message: str) -> None:
    if when_empty == "fail":
        raise SparkError(message)
    step.log(message, "warning" if when_empty == "warn" else "info")


def warn_if_new(step: Step, warning: str, gist: str) -> None:
    """A warning on every run teaches people to ignore warnings, so a repeat is only logged.

    `gist` is how the warning ends: the part that is the same whichever file it is about.
    """
    had_rows = Q(row_count__gt=0) | Q(passes_on__row_count__gt=0)
    earlier = StepRun.objects.filter(had_rows, key=step.record.key, status=Status.SUCCEEDED)
    runs = Run.objects.filter(workflow=step.run.workflow_id or 0, dry_run=False).order_by("-pk")
    recent = runs.filter(Exists(earlier.filter(run=OuterRef("pk")))).values_list("pk", flat=True)
    said = LogLine.objects.filter(step__in=earlier.filter(run__in=list(recent[:RUNS_RECALLED])))
    if said.filter(message__endswith=gist).exists():
        step.log(f"As before, {gist}")
    else:
        step.warn(warning)


def has_nothing_to_say(step: Step, *templates: str) -> bool:
    """A message about a failure or a count of rows needs no row, unless it names a column."""
    if len(step.input) or not (step.input.columns or step.input.carries):
        return False
    if not (step.scope.tells_of_nothing or step.input.source.ignored):
        return True
    known = {*SYSTEM_TAGS, *step.scope.variables} - {*step.input.names}
    used = map(step.tags.spelt, tags_in(list(templates)))
    return step.tags.needs_rows(*templates) or not known.issuperset(used)


def report_nothing_sent(step: Step) -> None:
    step.log("EMPTY_STAGE: the input has no rows, so nothing was sent.")
    step.report({"code": "EMPTY_STAGE"})


def named_file(step: Step, given: str) -> File:
    file = file_named(given, step.run.actor)
    for vault in file.vault, *file.other_vaults.all():
        step.uses(vault)
    if given == file.name and later_namesake(file, step.run.actor):
        step.warn(
            f"A later file named {file.name} was emailed by someone else, and was not used. "
            "A name means the upload, or else the files of whoever first sent it."
        )
    return file


def unread_vaults(step: Step) -> list[int]:
    """The limited vaults that its run has not used, and so must not tell of."""
    limited = limited_vaults()
    used = {vault.pk for vault in step.run.used_vaults()} if limited else set()
    return [pk for pk in limited if pk not in used]


def output_vault(step: Step) -> Vault:
    """What a step makes is as closed as what its run has read."""
    used = step.run.used_vaults()
    closed = [vault for vault in used if not vault.is_open]
    if len(closed) > 1:
        raise SparkError(
            f"This run has read from both {closed[0]} and {closed[1]}, which are open to different "
            "people, so there is no vault for what it makes. Use a workflow for each. "
            "If a connection has moved from one to the other, Retry takes their mail apart."
        )
    return next(iter(closed or used), None) or Vault.default()


def connection_for(step: Step, name: str, capability: type[Capability]) -> Connection:
    """For a step that is about to use it. Call it once the step has read what it sends."""
    connection = usable_connection(name, capability.capability, step.run.actor)
    entrust(step, connection)
    return connection


def entrust(step: Step, connection: Connection) -> None:
    """What the run has read may pass only where people who can see it have pointed it."""
    step.uses(connection.vault)
    vaults = [each.pk for each in step.run.used_vaults()]
    require_trusted(connection, vaults)
    if not step.dry_run:
        with step.transaction():
            connection.serves.add(*vaults)
