"""The steps after a save, for the emails that it held and that have since been let go.

They get a run of their own, in which all the other steps have already ended.
"""

from dataclasses import asdict

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from core.text import counted
from ingestion.models import Deferred
from ingestion.saving.job import Tally
from ingestion.saving.plan import email_row
from records.models import SavedEmail
from workflows.models import UNFINISHED, Queue, Run, Status, StepRun, WorkflowState
from workflows.registry import ACTIONS
from workflows.starting import wake_worker
from workflows.table import Row, Table

EMAILS_A_RUN = 500
_OF_THE_RUN = ("workflow", "version", "name", "definition", "trigger", "user", "token")
_OF_ITS_START = ("variables", "zone", "chain")


def run_later_steps() -> None:
    ready = (
        Deferred.objects.filter(step__isnull=False, email__held=False)
        .exclude(step__run__status__in=UNFINISHED)
        .exclude(step__run__workflow__state=WorkflowState.PAUSED)
    )
    for step in StepRun.objects.filter(pk__in=ready.values("step")).order_by("pk"):
        _go_on_from(step, ready.filter(step=step))


@transaction.atomic
def _go_on_from(save: StepRun, ready: QuerySet[Deferred]) -> None:
    locked = ready.select_for_update(of=["self"]).select_related("email").defer("email__body")
    claimed = list(locked.order_by("-email__received", "-email__sequence")[:EMAILS_A_RUN])
    Deferred.objects.filter(pk__in=[each.pk for each in claimed]).delete()
    if not (claimed and save.run.workflow):
        return
    run = Run.objects.create(
        **{name: getattr(save.run, name) for name in (*_OF_THE_RUN, *_OF_ITS_START)},
        queue=save.run.queue or Queue.RUNS,
        did_work=True,
    )
    run.vaults.set(save.run.vaults.all())
    steps = list(save.run.steps.order_by("pk"))
    branch, reach = _branch_around(save, steps)
    for step in steps:
        if step.pk < save.pk or not step.path.startswith(reach):
            # What another save brought in has had its later steps, but a loop may go over it.
            _carry_over(step, run, keep_mail=branch is not None and step.pk < branch.pk)
        elif step == save:
            _hand_over(save, run, [_row(each) for each in claimed])
    # The guards against mail loops go by a run's emails.
    SavedEmail.objects.filter(pk__in=[each.email_id for each in claimed]).update(run_id=run.pk)
    wake_worker(run)


def _ended_copy(step: StepRun, run: Run, **fields: object) -> StepRun:
    same = {name: getattr(step, name) for name in ("path", "action", "name", "columns")}
    return run.steps.create(**same, finished_at=timezone.now(), **fields)


def _branch_around(save: StepRun, steps: list[StepRun]) -> tuple[StepRun | None, str]:
    """The innermost If or For Each, and the path of the save's branch or turn in it.

    They pass on their input, so no step outside that path gets the save's emails.
    """
    for step in reversed(steps):
        action, under = ACTIONS.get(step.action), f"{step.path}."
        if action and action.branches and save.path.startswith(under):
            place = save.path.removeprefix(under).partition(".")[0]
            if place not in ("on_success", "on_failure"):
                return step, f"{under}{place}."
    return None, ""


def _carry_over(step: StepRun, run: Run, keep_mail: bool) -> None:
    action = ACTIONS.get(step.action)
    if action and action.nests:
        # It is walked again, by the branch or version that it chose, and its steps have ended.
        _ended_copy(step, run, status=Status.SUCCEEDED, result=step.result)
        return
    failed = step.status == Status.FAILED
    _ended_copy(
        step,
        run,
        status=Status.FAILED if failed else Status.SUCCEEDED,
        error=step.error if failed else "",
        ignored=step.ignored,
        passes_on=None if action and action.brings_in and not keep_mail else Table(step).source,
    )


def _hand_over(save: StepRun, run: Run, rows: list[Row]) -> None:
    headline = f"{counted(len(rows), 'email')} that run {save.run_id} held went on."
    # Unfinished, since it did not read the mailbox.
    result = save.result | asdict(Tally(saved=len(rows)))
    result |= {"headline": headline, "unfinished": True, "more": False, "behind": False}
    record = _ended_copy(save, run, status=Status.SUCCEEDED, result=result)
    record.log.create(message=headline, level="info")
    Table(record).append(rows)


def _row(deferred: Deferred) -> Row:
    email, names, files = deferred.email, deferred.details["names"], deferred.details["files"]
    return email_row(email.subject, email.sender, email.received, names, email.pk, files)
