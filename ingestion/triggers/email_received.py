"""Email Received polls with Save Emails, which claims each match for a run of its own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import Field, ValidationError, field_validator

from common.errors import SparkError
from common.schema import Duration
from core import prepared
from core.accounts.actor import Actor
from ingestion.actions.save_emails import SAVING_PANEL, origin_of
from ingestion.saving.filters import MailFilter, Rules
from ingestion.saving.later_files import files_for
from ingestion.saving.save import save
from ingestion.saving.saved_mail import files_taken
from ingestion.saving.settings import Selection
from ingestion.sender_checks.holds import require_free
from ingestion.triggers.mailbox_check import EMAIL_RECEIVED_TYPE, polling, screen
from ingestion.turns import taking_turns
from records.models import Attachment, SavedEmail
from vaults.models import RESERVED_NAME
from workflows.definitions.schema import StepDefinition
from workflows.definitions.timing import Timing
from workflows.engine.step import Step
from workflows.handling.sources import EMAIL_COLUMNS, email_row
from workflows.models import Handling
from workflows.registry import Action, Item, Start, Trigger


class EmailReceivedSettings(Selection):
    skip_already_saved: bool = Field(
        True, alias="skip_emails_already_saved", json_schema_extra={"hidden": True}
    )
    every: Duration = Field(
        "1m",
        min_length=1,
        title="Check every",
        description="The workspace's Mailbox needs no checking: it fires at once.",
        json_schema_extra={"picker": "interval"},
    )

    @field_validator("skip_already_saved")
    @classmethod
    def _stays_on(cls, skip: bool) -> bool:
        if not skip:
            raise ValueError("A trigger saves each email once")
        return skip


def _watch(settings: EmailReceivedSettings, step: Step) -> None:
    workflow = step.run.workflow
    if workflow and workflow.activated_at:
        origin = origin_of(settings, step.run.actor)
        with polling(workflow, settings, origin.mailbox, step):
            save(step, origin, settings, settings, watching=workflow)


def _poll(settings: EmailReceivedSettings) -> StepDefinition:
    given = settings.model_dump(mode="json", exclude_defaults=True)
    return StepDefinition(action=WATCH_MAILBOX.name, settings=given)


def _start_for(handling: Handling) -> Start:
    if not handling.email:
        raise SparkError("It is no email, and the workflow now takes only emails. Dismiss it.")
    return _start(handling.email, handling.files_left)


def _by_hand(given: str, written: Mapping[str, Any], actor: Actor) -> Start:
    usable = SavedEmail.objects.visible_to(actor).filter(vault__owner=None)
    if email := usable.filter(pk=int(given) if given.isdecimal() else 0).first():
        require_free(email)
        return _start(email, _files_by_hand(email, written))
    raise SparkError(f"There is no saved email with the id {given!r}.", field="email")


def _files_by_hand(email: SavedEmail, written: Mapping[str, Any]) -> list[int] | None:
    """Those that the trigger would hand over. All, if it would have left the email out."""
    try:
        wanted = MailFilter.model_validate(dict(written), extra="ignore")
    except ValidationError:
        return None
    rules = Rules.of(wanted, email.mailbox.connection if email.mailbox else None)
    taken = files_taken(email.parts, rules) if rules.reads_files else []
    return [each.file_id for each in taken if each.file_id] or None


def _start(email: SavedEmail, only: list[int] | None) -> Start:
    saved = prepared.fetch(
        lambda pk: (
            Attachment.objects.filter(email=pk).exclude(file=None).values_list("file", "name")
        ),
        email.pk,
    )
    files = {pk: name for pk, name in saved if only is None or pk in only}
    variables = {
        "email": str(email.pk),
        "from": email.sender,
        "from_address": email.from_address,
        "subject": email.subject,
        "received": email.received.isoformat(),
    }
    row = email_row(
        email.subject, email.sender, email.received, [*files.values()], email.pk, [*files]
    )
    item = Item(email.fingerprint, [*files], email)
    return Start(variables, EMAIL_COLUMNS, [row], email.vault_id, item)


def _topic(settings: EmailReceivedSettings) -> str:
    return RESERVED_NAME if settings.mailbox.casefold() == RESERVED_NAME else settings.mailbox


WATCH_MAILBOX = Action(
    name="watch_mailbox",
    label="Check for new mail",
    group="Trigger",
    description="Saves the mail that has arrived for an Email Received workflow.",
    settings=EmailReceivedSettings,
    perform=taking_turns(_watch),
    brings_in=True,
    in_workflows=False,
)
EMAIL_RECEIVED_TRIGGER = Trigger(
    name=EMAIL_RECEIVED_TYPE,
    label="Email Received",
    description="Saves each matching email that arrives, and starts one run for it.",
    settings=EmailReceivedSettings,
    check=lambda settings, actor: origin_of(settings, actor).target(settings, actor),
    variables=("email", "from", "from_address", "subject", "received"),
    start_for=_start_for,
    files_for=files_for,
    subject="email",
    by_hand=_by_hand,
    timings=lambda settings: [Timing(every=settings.every)],
    poll=_poll,
    topic=_topic,
    screen=screen,
    icon="mail",
    columns=EMAIL_COLUMNS,
    panel=replace(
        SAVING_PANEL,
        explanation="Try these settings on the mail that is there now. It changes nothing. "
        "Once active, the trigger takes only mail that arrives from then on.",
        subjects="received_email",
    ),
)
