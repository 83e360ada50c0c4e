"""Runs inside the upgraded installation, by `spark shell`: what its people and its server do."""

import json
from pathlib import Path

from django.conf import settings

from ingestion.mailbox import address
from ingestion.mailbox.delivery import deliver
from ingestion.models import Delivery
from ingestion.sender_checks.review import held_emails, release
from records.models import SavedEmail
from tables.loading.loads import undo
from tables.models import Load
from tests.support.actors import SYSTEM
from tests.support.mail import make_email
from tests.support.workflows import settle
from vaults.models import Connection
from workflows.definitions import editing
from workflows.definitions.versions import definition_of
from workflows.engine.sweeper import sweep
from workflows.handling.attention import needing_attention
from workflows.handling.retrying import retry, send_by_hand
from workflows.models import Run, Workflow
from workflows.runs import resuming
from workflows.runs.starting import start_workflow


def do(name, port, *arguments):
    """Prints the loads that it made."""
    relay, last = Connection.objects.get(), Load.objects.latest("pk").pk
    relay.config["port"] = port
    relay.save()
    globals()[name](*arguments)
    sweep()
    settle()
    loads = Load.objects.filter(pk__gt=last, state="loaded")
    print(json.dumps([[each.object.name, each.email.subject, each.name] for each in loads]))


def run_everything():
    for workflow in Workflow.objects.filter(state="paused"):
        editing.activate(workflow, SYSTEM)
    sweep()
    settle()
    for workflow in Workflow.objects.filter(state="active", trigger_type="schedule"):
        if not workflow.runs.filter(status="failed").exists():
            start_workflow(workflow, trigger="schedule", actor=SYSTEM)


def run_between():
    """Its second save was never reached, so that is left to its next run."""
    start_workflow(Workflow.objects.get(name="between"), trigger="schedule", actor=SYSTEM)


def release_held_mail():
    for email in held_emails(SYSTEM):
        release(email, SYSTEM)


def receive(subjects):
    # The Mailbox would know a copy for a redelivery, which a migrated mailbox does not.
    for delivery in Delivery.objects.all():
        Delivery.objects.filter(pk=delivery.pk).update(digest=f"earlier {delivery.pk}")
    for subject in subjects:
        files = {"nav.csv": f"Fund,NAV\r\n{subject},1\r\n".encode()}
        raw = make_email(subject, attachments=files, message_id=f"<{subject}@fabrikam.example>")
        deliver(raw, "nav@fabrikam.example", address.address_of(address.workspace_mailbox()))
    for workflow in Workflow.objects.filter(state="active", trigger_type="schedule"):
        start_workflow(workflow, trigger="schedule", actor=SYSTEM)


def mend():
    late = Path(settings.HOME, "exchange", "late.csv")
    late.parent.mkdir(exist_ok=True)
    late.write_text("Fund,NAV\nlate,1\n")
    for workflow in Workflow.objects.filter(name__in=["partly", "records"]):
        definition = definition_of(workflow)
        definition.steps[2].settings.update(mode="append", key=[])
        editing.save_workflow(definition, SYSTEM)


def _left():
    return needing_attention(SYSTEM).exclude(cause="held").exclude(workflow=None)


def retry_all():
    retry(_left(), SYSTEM)


def run_again():
    for run in Run.objects.filter(pk__in=list(_left().values_list("run", flat=True))):
        resuming.run_again(run, SYSTEM)


def resume():
    """A run that went through all its steps can only be run again."""
    for run in Run.objects.filter(pk__in=list(_left().values_list("run", flat=True))):
        (resuming.run_again if run.partial else resuming.resume)(run, SYSTEM)


def load_again():
    """One load was undone before the upgrade, and one is after it."""
    plain = Workflow.objects.get(name="plain")
    send_by_hand(SavedEmail.objects.get(subject="plain-undone"), plain, SYSTEM)
    undo(Load.objects.get(email__subject="loop1"), SYSTEM)
    retry(needing_attention(SYSTEM).filter(cause="undone"), SYSTEM)


def activate_the_draft():
    draft = Workflow.objects.get(name="draft")
    editing.activate(draft, SYSTEM)
    start_workflow(draft, trigger="schedule", actor=SYSTEM)
