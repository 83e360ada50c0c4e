"""Reading the delivery log, and a person's decisions about what is uncertain."""

import uuid
from collections.abc import Callable, Iterator, Sequence

from django.db import transaction
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from common.deadline import Deadline
from common.errors import InvalidInput, NotFound, SparkError
from common.text import counted
from core.accounts import audit
from core.accounts.actor import Actor
from core.db import passing
from core.models import Scope
from core.notices import Notice
from outbound.audience import NO_LONGER, may_still_hear
from outbound.email.addresses import address_from
from outbound.email.connections import check_can_send, sender_for, sending_settings
from outbound.email.delivery import Courier
from outbound.email.delivery_log import (
    AFTER_RESTORE,
    ALONE_TIME_LIMIT,
    MAY_HAVE_GONE,
    Entry,
    Log,
    Prepared,
    abandon_lapsed_claims,
)
from outbound.email.message import Attachment, build_message
from outbound.email.transport import ChannelKind, Outgoing
from outbound.models import (
    NOTIFICATION_KEY,
    TEST_KEY,
    KeptMessage,
    Notification,
    SentEmail,
    SentState,
)
from vaults import policy
from vaults.connections import connection_named, require_trusted
from vaults.models import Connection, Vault
from workflows.definitions.notify import require_may_hear
from workflows.models import Run, Status

Decision = Callable[[SentEmail, Actor], str]
DECIDED = "This message is not uncertain, or someone has just decided about it. Look again."


def sent_for(
    actor: Actor, state: str = "", run: int | None = None, text: str = ""
) -> QuerySet[SentEmail]:
    """Newest first."""
    abandon_lapsed_claims()
    found = SentEmail.objects.visible_to(actor)
    if state:
        found = found.filter(state=state)
    if run is not None:
        found = found.filter(run=run)
    if text := text.replace("\0", "").strip():
        found = found.filter(
            passing("recipient", "icontains", text) | passing("subject", "icontains", text)
        )
    related = found.select_related("connection", "run").defer("run__definition", "run__variables")
    return related.order_by("-pk")


def entry_numbered(number: int, actor: Actor) -> SentEmail:
    if entry := sent_for(actor).filter(pk=number).first():
        return entry
    raise NotFound(f"The delivery log has no entry {number}.")


def _in_doubt_with(entry: SentEmail) -> QuerySet[SentEmail]:
    """One answer was lost for the whole message, so one decision covers its recipients."""
    found = SentEmail.objects.filter(step=entry.step_id, key=entry.key, state=SentState.UNCERTAIN)
    if not found.filter(pk=entry.pk).exists():
        raise SparkError(DECIDED)
    return found


def _audit(action: str, entry: SentEmail, actor: Actor) -> None:
    audit.record(actor, action, f"{entry}, to {entry.recipient}", private=entry.vault.is_personal)


@transaction.atomic
def _settle(entry: SentEmail, state: SentState, reply: str, action: str, actor: Actor) -> None:
    policy.require(actor, Scope.SEND, entry.vault_id)
    if not _in_doubt_with(entry).update(state=state, reply=reply, updated_at=timezone.now()):
        raise SparkError(DECIDED)
    KeptMessage.objects.filter(pk=entry.kept_id or 0).delete()
    _audit(action, entry, actor)


def mark_delivered(entry: SentEmail, actor: Actor) -> str:
    reply = f"Marked as delivered by {actor.user or 'the command line'}."
    _settle(entry, SentState.SENT, reply, "Marked an uncertain email as delivered", actor)
    return "Marked as delivered."


def send_again(entry: SentEmail, actor: Actor) -> str:
    """At once if the message was kept, and otherwise by its run. It says what happened."""
    policy.require(actor, Scope.SEND, entry.vault_id)
    in_doubt = _in_doubt_with(entry)
    if entry.step and entry.step.status == Status.RUNNING:
        raise SparkError(f"Run {entry.run_id} is still sending. Decide when it has stopped.")
    if not entry.kept:
        return _leave_to_run(entry, actor)
    if not entry.connection:
        raise SparkError("The connection that sent this has been deleted. Send it by hand.")
    _require_still_to_be_told(entry)
    connection, kept = _still_usable(entry.connection, entry, actor), entry.kept
    due = [Entry(each.pk, each.recipient, each.state, kept.pk) for each in in_doubt]
    message = Outgoing(bytes(kept.raw), kept.sender, [each.recipient for each in due], kept.bcc)
    log = Log(SentEmail.objects.filter(step=entry.step_id, key=entry.key), transaction.atomic)
    _audit("Sent an uncertain email again", entry, actor)
    try:
        with Courier(connection, log, Deadline(ALONE_TIME_LIMIT.seconds), kept.folder) as courier:
            courier.send(message, due)
    finally:
        # The first copy may still have arrived, so a failure now settles nothing.
        log.entries.filter(kept=kept, state=SentState.FAILED).update(state=SentState.UNCERTAIN)
        if not kept.entries.filter(state__in=[SentState.UNCERTAIN, SentState.SENDING]).exists():
            kept.delete()
    if left := log.entries.filter(pk__in=[each.pk for each in due]).exclude(state=SentState.SENT):
        raise SparkError(f"The message to {left[0].recipient} is {left[0].state}: {left[0].reply}")
    return "Sent again."


def decide_for_run(decide: Decision, entry: SentEmail, actor: Actor) -> str:
    """For each message of its run that a restore left uncertain. It stops at the first fault."""
    doubted = sent_for(actor, SentState.UNCERTAIN, entry.run_id or 0).filter(reply=AFTER_RESTORE)
    messages = {(each.step_id, each.key): each for each in doubted.order_by("pk")}
    if not messages:
        raise SparkError("No message of that run is uncertain because of a restore. Look again.")
    answers = {decide(each, actor) for each in messages.values()}
    return " ".join([f"{counted(len(messages), 'message')}.", *sorted(answers)])


def _require_still_to_be_told(entry: SentEmail) -> None:
    if entry.step_id or not entry.key.startswith(NOTIFICATION_KEY):
        return
    # It goes with its user, if they are deleted.
    notification = Notification.objects.filter(uid=entry.key.removeprefix(NOTIFICATION_KEY)).first()
    if not (notification and may_still_hear(notification)):
        raise SparkError(f"{NO_LONGER} To settle it, mark it as delivered.")


def _still_usable(connection: Connection, entry: SentEmail, actor: Actor) -> Connection:
    if connection.kind not in ChannelKind.kinds():
        return sender_for(connection.name, actor)
    # It may have moved to another vault, or been pointed at another channel.
    vaults = entry.run.vaults.all() if entry.run else Vault.objects.filter(pk=entry.vault_id)
    require_may_hear(connection_named(connection.name, actor), vaults)
    require_trusted(connection, list(vaults.values_list("pk", flat=True)))
    return connection


def _leave_to_run(entry: SentEmail, actor: Actor) -> str:
    run = entry.run
    goes_on = run and (run.can_resume or run.redone_by_id or run.handlings.needing_attention())
    if not (goes_on and entry.step and not entry.step.ignored):
        raise SparkError(
            "SPARK has no copy of this message, and no run that can make it again. "
            "Send it by hand, then mark it as delivered."
        )
    reply = f"It will be sent when run {entry.run_id} is resumed or retried."
    _settle(entry, SentState.FAILED, reply, "Let an uncertain email be sent again", actor)
    return reply


def uncertain_notices(actor: Actor) -> Iterator[Notice]:
    if count := sent_for(actor, SentState.UNCERTAIN).count():
        yield Notice(
            f"{counted(count, 'message')} may not have been delivered",
            "SPARK has no answer from the server. Nothing is sent again until someone decides.",
            urgent=True,
            action="Review",
            url=f"{reverse('sent-list')}?state={SentState.UNCERTAIN}",
        )


def already_sent(run: Run) -> str:
    """What running it again would repeat."""
    count = SentEmail.objects.filter(run=run, state__in=MAY_HAVE_GONE).count()
    return (
        f"Run {run.pk} has sent, or may have sent, a message to {counted(count, 'recipient')}. "
        "A new run would write to them again."
    ) * bool(count)


def sent_link(run: Run) -> tuple[str, str, str] | None:
    if count := SentEmail.objects.filter(run=run).count():
        return "Sent", counted(count, "recipient"), f"{reverse('sent-list')}?run={run.pk}"
    return None


TIME_LIMIT = 60
SUBJECT = "A test from SPARK"
PROBLEMS = {
    "refused": "The server refused the test email: {}",
    "failed": "The server cannot take the test email just now: {}",
    "uncertain": "The test email may have gone out, so look before you send another. {}",
}


def send_test_email(
    connection: Connection, to: str, actor: Actor, files: Sequence[Attachment] = ()
) -> str:
    """To that one address, never to the default recipients. Gives a sentence on what was sent."""
    policy.require(actor, Scope.SEND, connection.vault_id)
    check_can_send(connection)
    recipient = address_from(to)
    if not (sender := sending_settings(connection).from_address):
        raise InvalidInput(f"{connection.name!r} has no From address. Set one, then try again.")
    text = f"The connection {connection.name} can send email. There is no need to reply."
    message = build_message(sender, [recipient], [], [], SUBJECT, text, attachments=files)
    audit.record(
        actor, "Tried a test email", f"{connection} to {to}", private=connection.vault.is_personal
    )
    key = f"{TEST_KEY}{uuid.uuid4()}"
    entries = SentEmail.objects.filter(step=None, key=key)
    log = Log(entries, transaction.atomic, connection=connection, vault=connection.vault)
    prepared = Prepared(key, SUBJECT, [recipient.address], lambda: message)
    log.add([prepared])
    try:
        with Courier(connection, log, Deadline(TIME_LIMIT)) as courier:
            courier.send(message, log.entries_of([prepared])[key])
    except SparkError as error:
        entries.filter(state=SentState.WAITING).update(state=SentState.FAILED, reply=str(error))
        raise
    if (entry := entries.get()).state != SentState.SENT:
        raise SparkError(PROBLEMS[entry.state].format(entry.reply))
    return f"The server accepted an email from {message.sender} to {recipient.address}."
