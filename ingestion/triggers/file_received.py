"""The File Received trigger."""

from collections.abc import Iterator, Mapping
from typing import Any

from django.db.models import Q
from django.urls import reverse
from pydantic import Field

from common.errors import SparkError
from common.schema import Addresses, Several
from common.text import folded, has_extension, is_from, matches_wildcards
from core import prepared
from core.accounts.actor import Actor
from core.models import Event
from core.notices import Notice
from files.events import FILE_RECEIVED
from files.models import File
from files.search import labels_named
from ingestion.mailboxes import mailbox_named
from ingestion.models import Outcome
from ingestion.saving.workflow_saves import workflow_saves
from ingestion.sender_checks.holds import SenderSettings, may_fire
from records.lookups import file_named
from records.models import Mailbox, SavedEmail
from workflows.definitions.variables import file_value
from workflows.definitions.versions import latest_versions
from workflows.models import Handling, Workflow, WorkflowState
from workflows.panels import Panel
from workflows.references import MailboxRef
from workflows.registry import Item, Start, Trigger
from workflows.table import Column, Row

FROM_THE_EMAIL = ("from", "from_address", "subject", "received", "mailbox")
COLUMNS: list[Column] = [
    {"name": "Name", "type": "text"},
    {"name": "From", "type": "text"},
    {"name": "Subject", "type": "text"},
    {"name": "Received", "type": "datetime"},
    {"name": "File ID", "type": "number"},
]


class FileReceivedSettings(SenderSettings):
    name: Several = Field([], title="Name", description="File names, with * and ? as wildcards.")
    extension: Several = Field([], title="Extension", description="Such as csv or xlsx.")
    label: Several = Field(
        [],
        title="Label",
        description="It has one of these, or gets one later.",
        json_schema_extra={"picker": "label"},
    )
    mailbox: MailboxRef = Field(
        "",
        title="Mailbox",
        description="Only attachments from this one.",
    )
    sender: Addresses = Field([], alias="from", title="From", description="Addresses or domains.")
    subject_contains: str = Field("", title="Subject contains", description="In any case.")

    def matches(self, file: File, origin: dict[str, Any]) -> bool:
        address = origin.get("from_address", "")
        return (
            (not self.mailbox or self._is_in_mailbox(origin))
            and (not self.sender or any(is_from(address, each) for each in self.sender))
            and folded(self.subject_contains) in folded(origin.get("subject", ""))
            and self.fits(file)
            and (not self.label or self._has_label(file))
        )

    def _is_in_mailbox(self, origin: dict[str, Any]) -> bool:
        """Two mailboxes that save into one data object share the record of an email."""
        if folded(self.mailbox) == folded(origin.get("mailbox", "")):
            return True
        copies = Outcome.objects.filter(email=origin.get("email") or 0, is_copy=True)
        mailboxes = Mailbox.objects.filter(pk__in=copies.values("ledger__folder__mailbox"))
        return any(folded(each.name) == folded(self.mailbox) for each in mailboxes)

    def fits(self, file: File) -> bool:
        return (not self.name or any(matches_wildcards(file.name, n) for n in self.name)) and (
            not self.extension or has_extension(file.name, self.extension)
        )

    def _has_label(self, file: File) -> bool:
        return not {folded(each.name) for each in file.labels.all()}.isdisjoint(
            map(folded, self.label)
        )


def _check(settings: FileReceivedSettings, actor: Actor) -> None:
    labels_named(settings.label)
    if settings.mailbox:
        mailbox_named(settings.mailbox, actor, for_workflow=True)


def _match(settings: FileReceivedSettings, event: Event, workflow: Workflow) -> Start | None:
    if event.offered and not (settings.label or settings.mailbox):
        return None  # It has a new label, or has come to another mailbox too.
    file = _file_of(event)
    if not (file and settings.matches(file, event.payload)):
        return None
    if email := _email_of(file):
        passes = may_fire(email, settings.demand(bool(settings.sender)), event, workflow)
    else:
        passes = not settings.require_verified_sender
    return _start(file, event.payload) if passes else None


def _file_of(event: Event) -> File | None:
    """The latest copy, if its email was saved anew.

    Each workflow asks, so it is kept on the instance, which lasts for one transaction.
    """
    if "_file" not in (kept := vars(event)):
        kept["_file"] = prepared.first(
            lambda key, vault, pk: File.objects.filter(
                Q(vault=vault) | Q(pk=pk), event_key=key
            ).order_by("-pk"),
            event.key,
            event.payload["vault"],
            event.payload["file"],
        )
    return kept["_file"]


def _email_of(file: File) -> SavedEmail | None:
    return prepared.first(
        lambda pk: (
            SavedEmail.objects.filter(attachments__file=pk).select_related("mailbox").defer("body")
        ),
        file.pk,
    )


def _by_hand(given: str, written: Mapping[str, Any], actor: Actor) -> Start:
    return _start_anew(file_named(given, actor))


def _start_for(handling: Handling) -> Start:
    if not handling.file:
        raise SparkError("It has no file that the workflow's trigger now takes. Dismiss it.")
    return _start_anew(handling.file)


def _start_anew(file: File) -> Start:
    event = Event.objects.filter(kind=FILE_RECEIVED, key=file.event_key).first()
    return _start(file, event.payload if event else {})


def _items_in(settings: FileReceivedSettings, email: SavedEmail) -> list[Item]:
    files = File.objects.filter(attachment__email=email).order_by("pk")
    return [Item(file.identity, [file.pk], email, file.pk) for file in files if settings.fits(file)]


def _start(file: File, origin: dict[str, Any]) -> Start:
    variables = {name: origin.get(name, "") for name in FROM_THE_EMAIL}
    variables["received"] = variables["received"] or file.created_at.isoformat()
    values = {name.title(): variables[name] for name in ("from", "subject", "received")}
    email = _email_of(file)
    row = Row(
        {"Name": file.name, "File ID": file.pk, **values}, [file.pk], email.pk if email else None
    )
    item = Item(file.identity, [file.pk], email, file.pk)
    return Start({"file": file_value(file), **variables}, COLUMNS, [row], file.vault_id, item)


REMEDY = "Activate a workflow with Save Emails or Email Received for it."


def _saved_mailboxes() -> set[str] | None:
    """None if a variable names one, which could be any."""
    configured, unknown = workflow_saves()
    loud = [
        each.settings for each in configured if getattr(each.settings, "trigger_workflows", True)
    ]
    return None if unknown else {folded(each.mailbox) for each in loud}


def _caution(settings: FileReceivedSettings) -> str:
    mailbox, saved = settings.mailbox, _saved_mailboxes()
    if saved is None or (folded(mailbox) in saved if mailbox else saved):
        return ""
    if mailbox:
        return f"Nothing saves the mailbox {mailbox}, so no file of it will start this. {REMEDY}"
    return f"Nothing saves a mailbox, so only uploads will start this, and no attachment. {REMEDY}"


FILE_RECEIVED_TRIGGER = Trigger(
    name="file_received",
    label="File Received",
    description="Once for each attachment or upload that matches.",
    settings=FileReceivedSettings,
    check=_check,
    variables=("file", *FROM_THE_EMAIL),
    event=FILE_RECEIVED,
    match=_match,
    subject="file",
    by_hand=_by_hand,
    start_for=_start_for,
    items_in=_items_in,
    caution=_caution,
    icon="file-input",
    columns=COLUMNS,
    panel=Panel(subjects="received_file"),
)


def unfed_notices(actor: Actor) -> Iterator[Notice]:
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
                action="Open" if actor.can_edit else "",
                url=reverse("workflow-detail", args=[version.workflow_id]),
            )
