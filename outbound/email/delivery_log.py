"""The writes of the delivery log. An entry is claimed before its message is handed over."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db import connection as database
from django.db.models import QuerySet
from django.utils import timezone

from common.errors import SparkError
from outbound.email.transport import Handover, Outgoing
from outbound.models import KeptMessage, SentEmail, SentState
from workflows.models import Run, Status

UNSENT = (SentState.WAITING, SentState.FAILED)
MAY_HAVE_GONE = (SentState.SENT, SentState.SENDING, SentState.UNCERTAIN)
LONGEST_REPLY = 2000
# Mail outside a step has no lease, so its claim lapses well after its time limit.
ALONE_TIME_LIMIT = timedelta(minutes=2)
ALONE_CLAIM_LAPSES = 5 * ALONE_TIME_LIMIT
INTERRUPTED = "Sending was interrupted before the server's answer was recorded."
AFTER_RESTORE = "SPARK was restored from a backup, and this may have been sent after that was made."
NOT_REACHED = "Sending stopped before it reached this message."
# Not the ORM, which takes longer to compile this than a server takes to accept a message.
MOVE = (
    "UPDATE outbound_sentemail SET state = %s, reply = %s, updated_at = %s "
    "WHERE id = %s AND state = %s"
)


@dataclass(frozen=True)
class Prepared:
    key: str  # Tells it from the step's other messages, and is the same at every attempt.
    subject: str
    recipients: Sequence[str]
    build: Callable[[], Outgoing]


@dataclass(frozen=True)
class Entry:
    pk: int
    recipient: str
    state: str
    kept: int | None


class Log:
    """The entries of one step, or of one message that has no step."""

    def __init__(
        self,
        entries: QuerySet[SentEmail],
        transaction: Callable[[], AbstractContextManager[Any]],
        **shared: Any,
    ) -> None:
        self.entries, self.transaction, self._shared = entries, transaction, shared
        self._outcomes: list[tuple[str, str, int, str]] = []

    def add(self, messages: Sequence[Prepared], in_doubt: Container[str] = ()) -> None:
        """Those that an earlier attempt listed stay as they are."""
        known = self.entries_of(messages)
        new = []
        for message in messages:
            listed = {entry.recipient.lower() for entry in known[str(message.key)]}
            own = self._shared | {"key": message.key, "subject": message.subject}
            if message.key in in_doubt:
                own |= {"state": SentState.UNCERTAIN, "reply": AFTER_RESTORE}
            new += [
                SentEmail(recipient=each, **own)
                for each in message.recipients
                if each.lower() not in listed
            ]
        with self.transaction():
            SentEmail.objects.bulk_create(new, batch_size=500, ignore_conflicts=True)

    def entries_of(self, messages: Iterable[Prepared]) -> Mapping[str, list[Entry]]:
        found = defaultdict(list)
        rows = self.entries.filter(key__in=[message.key for message in messages])
        for key, pk, recipient, state, kept in rows.values_list(
            "key", "pk", "recipient", "state", "kept"
        ):
            found[key].append(Entry(pk, recipient, state, kept))
        return found

    def note(self, entry: Entry, outcome: Handover) -> None:
        """It is written by the next commit, so that each message costs one."""
        reply = outcome.reply.replace("\0", "")[:LONGEST_REPLY].encode(errors="replace").decode()
        self._outcomes.append((outcome.state, reply, entry.pk, SentState.SENDING.value))

    def commit(self, claim: Sequence[Entry] = ()) -> None:
        """Write the outcomes so far, and claim these entries: all of them or none."""
        claims = [(SentState.SENDING.value, "", entry.pk, entry.state) for entry in claim]
        if not (claims or self._outcomes):
            return
        now = database.ops.adapt_datetimefield_value(timezone.now())
        with self.transaction(), database.cursor() as cursor:
            for move in (*self._outcomes, *claims):
                state, reply, pk, before = move
                cursor.execute(MOVE, [state, reply, now, pk, before])
                if not cursor.rowcount and state == SentState.SENDING:
                    raise AlreadyClaimed("This message has been dealt with meanwhile. Look again.")
        self._outcomes.clear()

    def keep(self, message: Outgoing, folder: str, entries: Sequence[Entry]) -> None:
        self.commit()
        with self.transaction():
            kept = KeptMessage.objects.create(
                raw=message.raw, sender=message.sender, bcc=list(message.bcc), folder=folder
            )
            self.entries.filter(pk__in=[entry.pk for entry in entries]).update(kept=kept)


class AlreadyClaimed(SparkError):
    pass


def abandon_claims(entries: QuerySet[SentEmail]) -> None:
    entries.filter(state=SentState.SENDING).update(
        state=SentState.UNCERTAIN, reply=INTERRUPTED, updated_at=timezone.now()
    )


def fail_unreached(entries: QuerySet[SentEmail]) -> None:
    entries.filter(state=SentState.WAITING).update(
        state=SentState.FAILED, reply=NOT_REACHED, updated_at=timezone.now()
    )


def abandon_lapsed_claims() -> None:
    """Of mail that no running step is sending."""
    long_ago = timezone.now() - ALONE_CLAIM_LAPSES
    old = SentEmail.objects.filter(state=SentState.SENDING, updated_at__lt=long_ago)
    if (lapsed := old.exclude(step__status=Status.RUNNING)).exists():
        abandon_claims(lapsed)


def close_with_run(run: Run) -> None:
    entries = SentEmail.objects.filter(run=run)
    abandon_claims(entries)
    if run.finished:
        fail_unreached(entries)
