"""Looks through the live mailbox for a delivery that is not saved."""

from collections.abc import Iterator

from ingestion.exploring.access import folders_of
from ingestion.exploring.searching import Message, search
from ingestion.saving.filters import MailFilter
from ingestion.saving.plan import key_of
from ingestion.sources.base import is_outgoing
from monitoring.expectations.arrivals import NO_DELIVERY
from monitoring.expectations.judging import TELLING, Judge
from monitoring.expectations.timetable import Period
from records.models import SavedEmail


def look_for(judge: Judge, period: Period, lacking: list[str]) -> str:
    """Says where it is, or nothing. It raises unless every folder could be read."""
    settings = judge.settings
    wanted = settings.model_dump(include=TELLING, by_alias=False)
    wanted |= {"received_from": period.opens.date(), "received_to": period.closes.date()}
    if settings.files:
        wanted["file_name"] = lacking
    mail_filter = MailFilter.model_validate(wanted)
    replies = SavedEmail.objects.filter(
        mailbox=judge.expectation.mailbox_id, received__gte=period.opens, automation__in=NO_DELIVERY
    )
    known_replies = set(replies.values_list("key", flat=True))
    for folder in _folders(settings.mailbox):
        for message in _matches(settings.mailbox, folder, mail_filter):
            arrived, envelope = message.ref.received, message.envelope
            if not (arrived and period.opens <= arrived < period.closes):
                continue
            where = f"{folder or 'the mailbox'}, at {judge.timetable.written(arrived)}"
            if message.problem or not envelope:
                return f"A message that arrived in {where}, cannot be read. {message.problem}"
            if key_of(envelope, arrived) not in known_replies:
                return f"It arrived in {where}, but has not been saved from the expected folder."
    return ""


def _folders(mailbox: str) -> list[str]:
    names = [folder.name for folder in folders_of(None, mailbox)] or [""]
    return [name for name in names if not is_outgoing(name)]


def _matches(mailbox: str, folder: str, mail_filter: MailFilter) -> Iterator[Message]:
    after = ""
    while True:
        found = search(None, mailbox, folder, mail_filter, after=after)
        yield from found.messages
        if not (after := found.after):
            return
