"""Warns of a File Received workflow that no email can reach, as nothing saves its mailbox."""

from collections.abc import Iterator

from django.urls import reverse

from core.models import User
from core.notices import Notice
from core.text import folded
from ingestion.saving.intents import active_intents
from ingestion.triggers.file_received import FILE_RECEIVED_TRIGGER
from workflows.definition import Definition
from workflows.editing import latest_versions
from workflows.models import WorkflowState

REMEDY = "Activate a workflow with Save Emails or Email Received for it."


def _saved_mailboxes() -> set[str] | None:
    """None if a variable names one, which could be any."""
    intents, unknown = active_intents()
    loud = [each.settings for each in intents if getattr(each.settings, "trigger_workflows", True)]
    return None if unknown else {folded(each.mailbox) for each in loud}


def activation_caution(definition: Definition, author: User | None) -> str:
    if definition.trigger_type != FILE_RECEIVED_TRIGGER.name:
        return ""
    mailbox, saved = str(definition.trigger.get("mailbox", "")), _saved_mailboxes()
    if saved is None or (folded(mailbox) in saved if mailbox else saved):
        return ""
    if mailbox:
        return f"Nothing saves the mailbox {mailbox}, so no file of it will start this. {REMEDY}"
    return f"Nothing saves a mailbox, so only uploads will start this, and no attachment. {REMEDY}"


def unfed_notices(user: User) -> Iterator[Notice]:
    """For as long as it lasts: the workflow that saves may be paused later."""
    versions = latest_versions().filter(
        workflow__state=WorkflowState.ACTIVE, workflow__trigger_type=FILE_RECEIVED_TRIGGER.name
    )
    named = {each: str(each.definition["trigger"].get("mailbox", "")) for each in versions}
    saved = _saved_mailboxes() if any(named.values()) else None
    for version, mailbox in named.items():
        if mailbox and saved is not None and folded(mailbox) not in saved:
            yield Notice(
                f"{version.workflow} gets no files",
                f"Nothing saves its mailbox. {REMEDY}",
                action="Open" if user.can_edit else "",
                url=reverse("workflow-detail", args=[version.workflow_id]),
            )
