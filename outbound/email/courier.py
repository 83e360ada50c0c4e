"""Hands messages to a connection one at a time, so a crash leaves at most one in doubt."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Self

from core.deadline import Deadline
from core.errors import PassingError, SparkError
from outbound.email.connections import sending_settings
from outbound.email.delivery_log import Entry, Log
from outbound.email.transports.base import TRANSPORTS, Handover, Outgoing, Transport
from vaults import pacing
from vaults.connections import faults_recorded, record_success
from vaults.connectors.base import Use
from vaults.models import Connection

logger = logging.getLogger(__name__)

NO_ANSWER = Handover("uncertain", "The service gave no answer for this recipient.")
# A server that has stopped answering must not turn a whole mailing uncertain.
UNCERTAIN_IN_A_ROW = 3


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
    ) -> None:
        self._connection, self._log, self._deadline = connection, log, deadline
        self._folder, self._warn = folder, warn
        self._per_second = sending_settings(connection).messages_a_minute / 60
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
            raise PassingError(f"The server did not confirm {self._uncertain} emails in a row.")
        self._deadline.check()
        with faults_recorded(self._connection):
            transport = self._open()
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
        if self._folder and file_copy:
            self._file_copy(transport, message)

    def _open(self) -> Transport:
        if self._transport is None:
            opening = TRANSPORTS[self._connection.kind].open(self._connection, Use(self._deadline))
            self._transport = self._cleanup.enter_context(opening)
        return self._transport

    def _wait_for_turn(self) -> None:
        if self._per_second:
            self._log.commit()  # A crash while it waits must not put the last message in doubt.
            key = f"sending {self._connection.pk}"
            pacing.spend(key, 1, self._per_second, max(1, self._per_second), self._deadline)

    def _hand_over(
        self, transport: Transport, message: Outgoing, entries: Sequence[Entry]
    ) -> dict[str, Handover]:
        try:
            return {address.lower(): each for address, each in transport.send(message).items()}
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
