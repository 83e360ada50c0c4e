"""Sends each message at most once, and keeps the delivery log."""

import logging
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Self

from django.db import transaction
from django.db.models import Count, QuerySet, Value
from django.db.models.functions import Lower
from django.utils import timezone

from common.deadline import Deadline
from common.errors import RetryableError, SparkError
from common.iterables import batched
from common.text import counted
from outbound.email.connections import sending_settings
from outbound.email.delivery_log import (
    ALONE_TIME_LIMIT,
    UNSENT,
    AlreadyClaimed,
    Entry,
    Log,
    Prepared,
    abandon_claims,
    abandon_lapsed_claims,
    fail_unreached,
)
from outbound.email.transport import (
    ChannelKind,
    Handover,
    Outgoing,
    Transport,
    TransportKind,
    pace_key,
)
from outbound.models import SentEmail, SentState
from vaults import pacing
from vaults.connections import faults_recorded, record_success
from vaults.models import Connection, Vault
from vaults.registry import Use
from workflows.actions.support import entrust
from workflows.engine.leases import stop_here_if_asked
from workflows.engine.step import Step

# Hands messages to a connection one at a time, so a crash leaves at most one in doubt.


logger = logging.getLogger(__name__)

NO_ANSWER = Handover("uncertain", "The service gave no answer for this recipient.")
# A server that has stopped answering must not turn a whole mailing uncertain.
UNCERTAIN_IN_A_ROW = 3
# In seconds. For a longer turn at a channel, the worker is given back.
LONGEST_WAIT = 3


def _rates(connection: Connection) -> Sequence[tuple[float, float]]:
    if connection.kind in ChannelKind.kinds():
        return ChannelKind.of(connection.kind).rates
    per_second = sending_settings(connection).messages_a_minute / 60
    return [(per_second, max(1, per_second))] if per_second else []


def later_turn(connection: Connection) -> datetime | None:
    """When it will next take a message, if that is not soon."""
    rates = enumerate(_rates(connection))
    wait = max((pacing.seconds_to_wait(pace_key(connection, n), *r) for n, r in rates), default=0)
    return timezone.now() + timedelta(seconds=wait) if wait > LONGEST_WAIT else None


def _log_without_the_reply(warning: str) -> None:
    """A server's refusal can quote the email."""
    logger.warning("An email was sent, but no copy was put in its folder.")


class Courier:
    def __init__(
        self,
        connection: Connection,
        log: Log,
        deadline: Deadline,
        folder: str = "",
        warn: Callable[[str], None] = _log_without_the_reply,
        put_off: Callable[[datetime], None] = lambda until: None,
    ) -> None:
        self._connection, self._log, self._deadline = connection, log, deadline
        self._folder, self._warn, self._put_off = folder, warn, put_off
        self._rates, self._is_channel = _rates(connection), connection.kind in ChannelKind.kinds()
        self._cleanup = ExitStack()
        self._transport: Transport | None = None
        self._uncertain, self._has_sent = 0, False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._cleanup:
            self._log.commit()

    def send(self, message: Outgoing, entries: Sequence[Entry], *, file_copy: bool = True) -> None:
        """To the recipients of these entries, and to no others."""
        if self._uncertain >= UNCERTAIN_IN_A_ROW:
            raise RetryableError(f"The server did not confirm {self._uncertain} messages in a row.")
        self._deadline.check()
        with faults_recorded(self._connection):
            transport = None if self._is_channel else self._open()
        self._wait_for_turn()
        due = {entry.recipient.lower(): entry for entry in entries}
        recipients = [each for each in message.recipients if each.lower() in due]
        message = replace(
            message, recipients=recipients, bcc=[each for each in message.bcc if each in recipients]
        )
        self._log.commit(claim=entries)
        with faults_recorded(self._connection):
            answers = self._hand_over(transport, message, entries)
        outcomes = {entry: answers.get(address, NO_ANSWER) for address, entry in due.items()}
        for entry, outcome in outcomes.items():
            self._log.note(entry, outcome)
        in_doubt = [entry for entry, outcome in outcomes.items() if outcome.state == "uncertain"]
        self._uncertain = self._uncertain + 1 if in_doubt else 0
        if in_doubt:
            self._log.keep(message, self._folder, in_doubt)
        if not any(each.state == "sent" for each in outcomes.values()):
            return
        if not self._has_sent:  # Once, as a mailing has enough to write.
            self._has_sent = True
            record_success(self._connection)
        if transport and self._folder and file_copy:
            self._file_copy(transport, message)

    def _open(self) -> Transport:
        if self._transport is None:
            opening = TransportKind.of(self._connection.kind).open(
                self._connection, Use(self._deadline)
            )
            self._transport = self._cleanup.enter_context(opening)
        return self._transport

    def _wait_for_turn(self) -> None:
        if self._rates:
            self._log.commit()  # A crash while it waits must not put the last message in doubt.
        if self._is_channel:
            if until := later_turn(self._connection):
                self._put_off(until)
            pacing.wait_out_throttling(pace_key(self._connection), self._deadline)
        for number, (per_second, burst) in enumerate(self._rates):
            pacing.spend(pace_key(self._connection, number), 1, per_second, burst, self._deadline)

    def _post(self, message: Outgoing) -> dict[str, Handover]:
        post = ChannelKind.of(self._connection.kind).post
        return dict.fromkeys(
            message.recipients, post(self._connection, message.raw, self._deadline)
        )

    def _hand_over(
        self, transport: Transport | None, message: Outgoing, entries: Sequence[Entry]
    ) -> dict[str, Handover]:
        try:
            answers = transport.send(message) if transport else self._post(message)
            return {address.lower(): each for address, each in answers.items()}
        except Exception as error:
            # Only an error that the transport foresaw proves that nothing was accepted.
            foreseen = isinstance(error, SparkError)
            unforeseen = Handover("uncertain", f"SPARK met an error ({type(error).__name__}).")
            for entry in entries:
                self._log.note(entry, Handover("failed", str(error)) if foreseen else unforeseen)
            raise

    def _file_copy(self, transport: Transport, message: Outgoing) -> None:
        self._log.commit()
        try:
            transport.file_copy(message, self._folder)
        except SparkError as error:
            self._warn(f"An email was sent, but no copy was put in {self._folder}. {error}")


MESSAGES_AT_ONCE = 100
TROUBLES = (SentState.UNCERTAIN, SentState.FAILED, SentState.REFUSED)


def deliver(
    step: Step,
    connection: Connection,
    messages: Iterable[Prepared],
    folder: str = "",
    in_doubt: Container[str] = (),
) -> None:
    """Send what this step has not sent yet. It goes through `messages` twice.

    It adds the number of recipients in each state to the step's result, and raises if any failed
    or is uncertain. Refusals alone make the run partly failed, unless nothing was sent. A message
    whose key is `in_doubt` is kept as uncertain, and not sent.
    """
    if step.dry_run:
        return
    entrust(step, connection)  # Again, as attachments may have come from further vaults.
    entries = SentEmail.objects.filter(step=step.record)
    shared = {"run": step.run, "step": step.record, "vault": connection.vault}
    log = Log(entries, step.transaction, connection=connection, **shared)
    total = _list_all(step, log, messages, in_doubt)
    if any(60 * per_second < total for per_second, _ in _rates(connection)[:1]):
        step.make_way()
    try:
        _send_all(step, connection, log, messages, folder, total)
    except SparkError as error:
        if not (_close(step, entries)[SentState.FAILED] or isinstance(error, RetryableError)):
            raise
        kind = RetryableError if isinstance(error, RetryableError) else SparkError
        raise kind(f"{error} {_summary(_count(entries))}") from error
    _conclude(step, entries, _close(step, entries))


def _list_all(step: Step, log: Log, messages: Iterable[Prepared], in_doubt: Container[str]) -> int:
    """Before the first is sent, so that the log also holds those that are never reached."""
    with step.transaction():
        abandon_claims(log.entries)
        step.did_work()
    step.run.did_work, total = True, 0
    for batch in batched(messages, MESSAGES_AT_ONCE):
        log.add(batch, in_doubt)
        total += len(batch)
    return total


def _send_all(
    step: Step,
    connection: Connection,
    log: Log,
    messages: Iterable[Prepared],
    folder: str,
    total: int,
) -> None:
    done = 0
    with Courier(connection, log, step.deadline, folder, step.warn, step.put_off) as courier:
        for batch in batched(messages, MESSAGES_AT_ONCE):
            listed = log.entries_of(batch)
            for message in batch:
                stop_here_if_asked()
                _send_one(courier, log, message, listed[str(message.key)], folder)
            log.commit()
            done += len(batch)
            step.progress(done, total)


def _send_one(
    courier: Courier, log: Log, message: Prepared, entries: Sequence[Entry], folder: str = ""
) -> None:
    # A worker that died could not keep its message for the person who must decide about it.
    if unkept := [each for each in entries if each.state == SentState.UNCERTAIN and not each.kept]:
        log.keep(message.build(), folder, unkept)
    wanted = {address.lower() for address in message.recipients}
    if due := [e for e in entries if e.state in UNSENT and e.recipient.lower() in wanted]:
        filed = any(each.state == SentState.SENT for each in entries)
        courier.send(message.build(), due, file_copy=not filed)
    # Such as someone who has left the role that the step writes to.
    if gone := [e.pk for e in entries if e.state in UNSENT and e.recipient.lower() not in wanted]:
        with log.transaction():
            log.entries.filter(pk__in=gone).update(
                state=SentState.REFUSED, reply="The step no longer names this recipient."
            )


def _count(entries: QuerySet[SentEmail]) -> Counter[str]:
    return Counter(dict(entries.order_by().values_list("state").annotate(Count("pk"))))


def _close(step: Step, entries: QuerySet[SentEmail]) -> Counter[str]:
    with step.transaction():
        fail_unreached(entries)
    counts = _count(entries)
    outcome = {state.value: counts[state] for state in (SentState.SENT, *TROUBLES)}
    step.report(step.record.result | outcome)
    return counts


def _summary(counts: Counter[str]) -> str:
    states = [
        f"{counts[state]:,} {state}" for state in (SentState.SENT, *TROUBLES) if counts[state]
    ]
    return f"{counted(counts.total(), 'recipient')}: {', '.join(states) or 'none sent'}."


def _conclude(step: Step, entries: QuerySet[SentEmail], counts: Counter[str]) -> None:
    worst = next((state for state in TROUBLES if counts[state]), None)
    if worst is None:
        step.log(_summary(counts))
        return
    first = entries.filter(state=worst).earliest("pk")
    text = f"{_summary(counts)} {first.recipient}: {first.reply.rstrip('.')}."
    if counts[SentState.UNCERTAIN]:
        text += " Decide about each uncertain message on the Sent page, then resume the run."
    if counts[SentState.FAILED]:
        raise RetryableError(text)
    if counts[SentState.UNCERTAIN] or not counts[SentState.SENT]:
        raise SparkError(text)
    step.report(step.record.result, failures=text)


def deliver_alone(connection: Connection, prepared: Prepared, vault: Vault) -> str:
    """Mail outside any step, whose key must be unique in the workspace.

    Called again, it tries only the recipients that failed. It gives the worst recipient's state.
    """
    abandon_lapsed_claims()
    entries = SentEmail.objects.filter(step=None, key=prepared.key)
    log = Log(entries, transaction.atomic, connection=connection, vault=vault)
    log.add([prepared])
    try:
        with (
            suppress(AlreadyClaimed),
            Courier(connection, log, Deadline(ALONE_TIME_LIMIT.total_seconds())) as courier,
        ):
            _send_one(courier, log, prepared, log.entries_of([prepared])[str(prepared.key)])
    except SparkError as error:
        entries.filter(state__in=UNSENT).update(
            state=SentState.FAILED, reply=str(error), updated_at=timezone.now()
        )
    # Not an address that an earlier try had, and that has been corrected since.
    named = entries.annotate(address=Lower("recipient"))
    counts = _count(named.filter(address__in=[Lower(Value(each)) for each in prepared.recipients]))
    counts[SentState.UNCERTAIN] += counts[SentState.SENDING]
    return next((state for state in TROUBLES if counts[state]), SentState.SENT).value
