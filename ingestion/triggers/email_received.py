"""Email Received polls with Save Emails, whose batches then raise an event for each match."""

from pydantic import Field, field_validator

from core.durations import Duration
from core.errors import SparkError
from core.models import Event, User
from ingestion.actions.save_emails import origin_of
from ingestion.saving.plan import OUTPUT_COLUMNS, email_row
from ingestion.saving.records import EMAIL_RECEIVED
from ingestion.saving.save import save
from ingestion.saving.settings import Keeping, Selection
from ingestion.triggers.mailbox_check import EMAIL_RECEIVED_TYPE, screen
from ingestion.triggers.watches import polling
from ingestion.verifying.gates import may_fire, require_free
from records.models import SavedEmail
from vaults.connections import RESERVED_NAME
from workflows.definition import StepDefinition
from workflows.engine.step import Step
from workflows.models import Workflow
from workflows.registry import Action, Start, Trigger
from workflows.timing import Timing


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
        origin = origin_of(settings, step.run.user)
        with polling(workflow, settings, origin.mailbox, step):
            save(step, origin, settings, settings, watching=workflow)


def _poll(settings: EmailReceivedSettings) -> StepDefinition:
    given = settings.model_dump(mode="json", exclude_defaults=True)
    return StepDefinition(action=WATCH_MAILBOX.name, settings=given)


def _match(settings: EmailReceivedSettings, event: Event, workflow: Workflow) -> Start | None:
    email = SavedEmail.objects.filter(pk=event.payload["email"]).first()
    if email and may_fire(email, "", event, workflow):
        return _start(email, event.payload["files"])
    return None


def _by_hand(given: str, user: User | None) -> Start:
    usable = SavedEmail.objects.visible_to(user).filter(object__vault__owner=None)
    if email := usable.filter(pk=int(given) if given.isdecimal() else 0).first():
        require_free(email)
        return _start(email, None)
    raise SparkError(f"There is no saved email with the id {given!r}.", field="email")


def _start(email: SavedEmail, only: list[int] | None) -> Start:
    saved = email.attachments.exclude(file=None).values_list("file", "name")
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
    return Start(variables, OUTPUT_COLUMNS, [row], email.object.vault_id)


def _topic(settings: EmailReceivedSettings) -> str:
    return RESERVED_NAME if settings.mailbox.casefold() == RESERVED_NAME else settings.mailbox


WATCH_MAILBOX = Action(
    name="watch_mailbox",
    label="Check for new mail",
    group="Trigger",
    description="Saves the mail that has arrived for an Email Received workflow.",
    settings=EmailReceivedSettings,
    perform=_watch,
    brings_in=True,
    in_workflows=False,
)
EMAIL_RECEIVED_TRIGGER = Trigger(
    name=EMAIL_RECEIVED_TYPE,
    label="Email Received",
    description="Saves each matching email that arrives, and starts one run for it.",
    settings=EmailReceivedSettings,
    check=lambda settings, user: origin_of(settings, user).target(settings, user),
    variables=("email", "from", "from_address", "subject", "received"),
    event=EMAIL_RECEIVED,
    match=_match,
    subject="email",
    by_hand=_by_hand,
    timings=lambda settings: [Timing(every=settings.every)],
    poll=_poll,
    topic=_topic,
    screen=screen,
    reach=lambda settings: settings.model_dump(exclude={"every", *Keeping.model_fields}),
)
