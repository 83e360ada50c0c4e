"""Sending a live message to a workflow by hand, saving it first if need be."""

from core.errors import SparkError
from core.models import User
from files.mime import Email, parse
from ingestion.exploring.access import explorable
from ingestion.exploring.opening import Opened, open_message
from ingestion.exploring.saving import save_chosen
from records.identity import fingerprint_of
from records.models import SavedEmail
from workflows.engine.runner import execute
from workflows.handling import history
from workflows.models import Run, Workflow
from workflows.runs import cancel


def fingerprints_of(opened: Opened, email: Email) -> set[str]:
    """Its own, and those that its records got from an earlier parser."""
    records = SavedEmail.objects.filter(pk__in=[each.email_id or 0 for each in opened.outcomes])
    found = set(records.values_list("fingerprint", flat=True))
    if received := opened.content.ref.received:
        found.add(fingerprint_of(email, received))
    return found


def send_message(
    user: User | None, mailbox_name: str, folder: str, id: str, workflow: Workflow
) -> list[Run]:
    history.require_to_send(workflow, user)
    if explorable(user, mailbox_name).vault.is_personal:
        raise SparkError("Personal vaults are closed to workflows. Use a shared mailbox.")
    opened = open_message(user, mailbox_name, folder, id)
    records = SavedEmail.objects.visible_to(user).current().defer("body")
    ids = [each.email_id for each in opened.outcomes if each.email_id]
    if not (email := records.filter(pk__in=ids).order_by("rejected", "held", "pk").first()):
        same = records.filter(fingerprint__in=fingerprints_of(opened, parse(opened.raw())))
        target = next(iter(opened.data_objects), "")
        trouble = _save_now(save_chosen(user, mailbox_name, folder, [id], target, on_worker=False))
        here = same.filter(outcomes__provider_id=id)
        if not (email := here.order_by("-pk").first()):
            raise SparkError(f"It could not be saved, so {workflow} did not get it. {trouble}")
    return history.send_to(email, workflow, user)


def _save_now(run: Run) -> str:
    """Here, so that sending does not depend on a page that stays open. Gives what it said."""
    execute(run.pk)
    run.refresh_from_db()
    if not run.finished:
        cancel(run)
        return "Its mailbox is busy or cannot be reached. Try again."
    return run.error or run.steps.values_list("result__headline", flat=True).first() or ""
