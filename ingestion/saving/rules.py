from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, time, timedelta
from typing import Any, NamedTuple, Self

from django.utils import timezone

from files.mime import Email, Envelope
from files.unpack.tree import Found
from ingestion.saving.filters import EnvelopeFilter, MailFilter
from vaults.models import Connection

ALL_TIME = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
# Their verdict on a message can change, so the ledger does not remember it.
JUDGED_AFRESH = {"received_from", "received_to", "last_days", "only_unread"}
BEFORE_ACTIVATION = "Arrived before the workflow was activated"
BY_HEADERS = set(EnvelopeFilter.model_fields)
BY_CONTENT = set(MailFilter.model_fields) - BY_HEADERS - JUDGED_AFRESH


class Since(NamedTuple):
    at: datetime
    setting: str  # What is said to leave out earlier mail.


class Rules:
    """Filters that must all hold, such as a connection's and a step's, as of this moment."""

    def __init__(self, *filters: MailFilter, since: Since | None = None) -> None:
        self._filters = filters
        # With the name of the setting that leaves out what came earlier.
        start, self.start_setting = max([since or (ALL_TIME[0], ""), *self._starts()])
        self.window = start, min(self._ends())
        self.has_window = self.window != ALL_TIME
        self.only_unread = any(each.only_unread for each in filters)
        self.reads_headers = any(getattr(each, name) for each in filters for name in BY_HEADERS)
        self.reads_sender = any(each.sender or each.from_contains for each in filters)
        self.reads_content = any(getattr(each, name) for each in filters for name in BY_CONTENT)

    @classmethod
    def of(
        cls, step: MailFilter, connection: Connection | None, since: Since | None = None
    ) -> Self:
        return cls(
            MailFilter.model_validate(connection.filters if connection else {}), step, since=since
        )

    def _starts(self) -> Iterable[tuple[datetime, str]]:
        for each in self._filters:
            if each.received_from:
                yield datetime.combine(each.received_from, time.min, UTC), "Received from"
            if each.last_days:
                yield timezone.now() - timedelta(days=each.last_days), "Received in the last N days"

    def _ends(self) -> Iterable[datetime]:
        yield ALL_TIME[1]
        for each in self._filters:
            if each.received_to:
                yield datetime.combine(each.received_to, time.max, UTC)

    def lasting(self) -> list[dict[str, Any]]:
        """The settings whose verdict on a message never changes."""
        names = BY_HEADERS | BY_CONTENT
        dumps = (each.model_dump(include=names, exclude_defaults=True) for each in self._filters)
        return [dump for dump in dumps if dump]

    def on_files(self) -> list[dict[str, Any]]:
        """The settings that `judge_file` goes by."""
        return [each.model_dump(include={"file_name", "file_type"}) for each in self._filters]

    def covers(self, received: datetime | None) -> bool:
        return received is None or self.window[0] <= received <= self.window[1]

    def judge_envelope(self, envelope: Envelope) -> str | None:
        """Name the first setting that leaves this email out."""
        return _first(each.judge_envelope(envelope) for each in self._filters)

    def judge_file(self, name: str) -> str | None:
        return _first(each.judge_file(name) for each in self._filters)

    def judge_content(
        self, email: Email, other_names: Iterable[str] = (), unpacked: Sequence[Found] = ()
    ) -> str | None:
        """`other_names` are of attachments that are not among the email's parts."""
        if not self.reads_content:
            return None
        names = [part.name for part in email.parts if not (part.shown_in_text or part.is_signature)]
        inner = [each for file in unpacked for each in file.within() if not each.shown_in_text]
        names += [*other_names, *(each.name for each in inner)]
        if setting := _first(each.judge_content(email, names) for each in self._filters):
            return setting
        if any(each.is_shut for each in [*unpacked, *inner]):
            return None  # What the file filters ask for may be in there.
        verdicts = [self.judge_file(name) for name in names] or [self._file_setting()]
        return verdicts[0] if all(verdicts) else None

    def _file_setting(self) -> str | None:
        return _first(
            "File name" if each.file_name else "File type" if each.file_type else None
            for each in self._filters
        )


def _first(settings: Iterable[str | None]) -> str | None:
    return next(filter(None, settings), None)
