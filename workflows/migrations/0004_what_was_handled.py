"""Writes down what each workflow has handled so far, so that the upgrade hands nothing over."""

from collections.abc import Iterator
from datetime import UTC, datetime, time
from typing import Any
from zoneinfo import ZoneInfo

from django.db import migrations
from django.db.models import Max, Q

from core.data_migrations import changing_rows
from core.iterables import batched
from core.text import fingerprint
from workflows.step_ids import ids_for

SAVES = ("save_emails", "save_all_emails")
EMAIL_RECEIVED = "email.received"
HELD = "Its sender is not verified. Release or reject it."


def carry_over(apps: Any) -> None:
    last = apps.get_model("records", "SavedEmail").objects.aggregate(last=Max("pk", default=0))
    workspace = apps.get_model("core", "Workspace").objects.first()
    zone = ZoneInfo(workspace.time_zone if workspace else "UTC")
    for workflow in apps.get_model("workflows", "Workflow").objects.all():
        _give_ids(workflow)
        _give_start(workflow, last["last"], zone)
        History(apps, workflow).write()
    History(apps, None).write()
    apps.get_model("workflows", "Run").objects.update(keeps_effects=False)
    apps.get_model("core", "Event").objects.filter(kind=EMAIL_RECEIVED).update(pending=False)
    firings = apps.get_model("workflows", "Firing").objects
    firings.filter(event__kind=EMAIL_RECEIVED).update(waiting=False)


def _give_ids(workflow: Any) -> None:
    earlier: list[Any] = []
    for version in workflow.versions.order_by("number"):
        version.step_ids = ids_for(version.definition, version.number, earlier)
        version.save(update_fields=["step_ids"])
        earlier = [(version.definition, version.step_ids), *earlier[:19]]


def _give_start(workflow: Any, last_email: int, zone: ZoneInfo) -> None:
    """One that is in use goes on taking all the mail that it has yet to save."""
    versions = workflow.versions.order_by("number")
    if workflow.state != "draft" or workflow.runs.filter(dry_run=False).exists():
        workflow.start_at, workflow.handled_up_to = datetime(1, 1, 2, tzinfo=UTC), last_email
        workflow.start_fixed, workflow.used_from = workflow.state != "draft", versions.last().number
    else:
        made = versions.first().created_at.astimezone(zone)
        workflow.start_at = datetime.combine(made, time.min, zone)
    workflow.save()


def _key_of(step: Any) -> str:
    """One in a nested workflow gets a key that no step has, so that every step inherits it."""
    if step.path == "0":
        return "trigger"
    path: list[str] = []
    for place, part in enumerate(step.path.split(".")):
        path.append("steps" if place % 2 and part.isdecimal() else part)
    return (step.run.version.step_ids if step.run.version else {}).get(".".join(path), "earlier")


class History:
    """Of one workflow, or of those that were deleted. A later fact replaces an earlier one."""

    def __init__(self, apps: Any, workflow: Any) -> None:
        self._apps, self._workflow = apps, workflow
        self._rows: dict[tuple[str, str], Any] = {}

    def _model(self, label: str) -> Any:
        return self._apps.get_model(label).objects

    def write(self) -> None:
        if self._workflow:
            self._events()
            self._outputs()
            self._holds()
        self._unprocessed()
        self._model("workflows.Handling").bulk_create(self._rows.values(), batch_size=200)

    def _note(self, facts: Iterator[dict[str, Any]]) -> None:
        """Each has a `step`, a `state`, `files`, and an `email_id`, a `file_id` or a `name`."""
        for batch in batched(facts, 400):
            emails = self._model("records.SavedEmail").only("fingerprint", "mailbox", "waiting")
            emails = emails.in_bulk([each["email_id"] for each in batch])
            files = self._model("files.File").only("identity")
            files = files.in_bulk([each.get("file_id") for each in batch])
            for each in batch:
                email, file = emails.get(each["email_id"]), files.get(each.get("file_id"))
                if (each.get("file_id") and not file) or not (email or file or each.get("name")):
                    continue  # It has been deleted.
                if email and email.waiting and each["state"] == "done" and not file:
                    continue  # It is handed over when its attachments have come.
                row = self._apps.get_model("workflows.Handling")(workflow=self._workflow, **each)
                row.email_id = email and email.pk
                row.item = file.identity if file else email and email.fingerprint
                row.item = row.item or fingerprint(row.name)
                if email and row.step and not row.name:
                    row.fingerprint, row.mailbox_id = email.fingerprint, email.mailbox_id
                row.name = "" if email or file else row.name
                known = self._rows.get((row.step, row.item))
                if not (known and row.state == "waiting" and known.started):  # A double.
                    self._rows[row.step, row.item] = row

    def _events(self) -> None:
        """They outlast the runs that they started."""
        workflow = self._workflow
        fired = workflow.firings.filter(waiting=False).values("event")
        files = self._model("core.Event").filter(kind="file.received", pk__in=fired)
        self._note(
            {"step": "trigger", "state": "done", "started": True}
            | {"email_id": each.get("email"), "file_id": each["file"], "files": [each["file"]]}
            for each in files.values_list("payload", flat=True).iterator()
        )
        emails = self._model("core.Event").filter(
            kind=EMAIL_RECEIVED, payload__workflow=workflow.pk
        )
        owed = Q(pending=True) | Q(pk__in=workflow.firings.filter(waiting=True).values("event"))
        for state, events in (("done", emails.exclude(owed)), ("waiting", emails.filter(owed))):
            self._note(
                {"step": "trigger", "state": state, "started": state == "done"}
                | {"email_id": each["email"], "files": each["files"]}
                for each in events.order_by("pk").values_list("payload", flat=True).iterator()
            )

    def _outputs(self) -> None:
        steps = self._model("workflows.StepRun").filter(
            Q(path="0") | Q(action__in=SAVES),
            run__workflow=self._workflow,
            run__dry_run=False,
            row_count__gt=0,
        )
        in_order = steps.select_related("run__version").order_by("pk").iterator()
        self._note(fact for step in in_order for fact in self._output_of(step))

    def _output_of(self, step: Any) -> Iterator[dict[str, Any]]:
        state = "running" if step.run.status in ("queued", "running") else "done"
        same = {"step": _key_of(step), "state": state, "started": True, "run_id": step.run_id}
        for rows in step.chunks.values_list("rows", flat=True):
            for values, files, record, _ in rows:
                file = files[0] if "File ID" in values and files else None
                yield same | {"email_id": record, "file_id": file, "files": files}

    def _holds(self) -> None:
        workflow = self._workflow
        deferred = self._model("ingestion.Deferred").select_related("email", "event", "step__run")
        own = Q(step__run__workflow=workflow) | Q(workflow=workflow, event__kind=EMAIL_RECEIVED)
        own |= Q(details__kind=EMAIL_RECEIVED, details__payload__workflow=workflow.pk)
        self._note(map(self._hold, deferred.filter(own).defer("email__body").order_by("pk")))

    def _hold(self, waiting: Any) -> dict[str, Any]:
        held = {"state": "attention", "cause": "held", "reason": HELD}
        fact = {"email_id": waiting.email_id} | (
            held if waiting.email.held else {"state": "waiting"}
        )
        if step := waiting.step:
            # The steps before the save are not repeated, and are found by their keys.
            for each in step.run.steps.exclude(action__in=["trigger", "input"]):
                step.run.steps.filter(pk=each.pk).update(key=_key_of(each))
            of_run = {"step": _key_of(step), "run_id": step.run_id}
            return fact | of_run | {"files": waiting.details["files"]}
        payload = waiting.event.payload if waiting.event else waiting.details["payload"]
        return fact | {"step": "trigger", "files": payload["files"]}

    def _unprocessed(self) -> None:
        left = self._model("workflows.Unprocessed").filter(run__workflow=self._workflow)
        claims: dict[tuple[Any, ...], Any] = {}
        for row in self._rows.values():
            claims[row.run_id, row.email_id, None if row.email_id else row.file_id] = row
        for each in left.select_related("run__version").order_by("pk"):
            file = None if each.record else next(iter(each.files), None)
            failed = {"state": "attention", "cause": "failed", "started": True}
            failed["reason"] = each.run.error or "The run was cancelled."
            failed["failed_files"] = each.files if each.run.partial else []
            if row := claims.get((each.run_id, each.record, file)):
                if row.state == "attention" and row.failed_files and failed["failed_files"]:
                    failed["failed_files"] = [*row.failed_files, *each.files]
                vars(row).update(failed)
                continue
            lookup = each.run.steps.filter(action="read_records", run__partial=True).first()
            if lookup:
                each.run.steps.filter(pk=lookup.pk).update(key=_key_of(lookup))
            what = {"email_id": each.record, "file_id": file, "files": each.files}
            where = {"step": _key_of(lookup) if lookup else "", "run_id": each.run_id}
            self._note(iter([failed | what | where | {"name": each.title or "(no name)"}]))


class Migration(migrations.Migration):
    dependencies = [("workflows", "0003_handling"), ("ingestion", "0002_search_index")]

    operations = [changing_rows(carry_over), migrations.DeleteModel("Unprocessed")]
