"""Searching a live folder, newest first, with the filter that a save uses."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice, pairwise

from common.deadline import Deadline, OutOfTime
from common.errors import InvalidInput
from core.accounts.actor import Actor
from files.uploads import blocked_extensions
from formats.mime import Envelope
from ingestion.explorer.messages import TIME_LIMIT, FolderOutcomes, explorable, looking_into
from ingestion.models import Outcome, OutcomeState
from ingestion.saving.filters import MailFilter, Rules
from ingestion.saving.matching import Matcher, ScannedMessage, Verdict, scan
from ingestion.saving.paging import arrival_or_latest
from ingestion.sources.base import MailFolder, MailSource, Ref
from records.models import Mailbox

PAGE, LARGEST_PAGE = 25, 100
# After this long, a search gives what it has and a place to go on from.
SEARCH_SECONDS = 5
QUICK_BATCH_SECONDS = 0.5
# How far new mail may have pushed the first message of the next page down the folder.
DRIFT = 200
# That message's number from the newest, its arrival if the source lists that, and its id.
PLACE = re.compile(r"([1-9][0-9]{0,8})(?:@(-?[0-9]{1,12}))?:(.+)", re.DOTALL)


@dataclass(frozen=True)
class Message:
    ref: Ref
    envelope: Envelope | None = None
    problem: str = ""  # Why it could not be read, and so could not be judged by the filter.
    # Why a save with this filter would not take it, such as a filter of the connection's own.
    verdict: Verdict | None = None
    outcomes: list[Outcome] = field(default_factory=list)


@dataclass
class Found:
    messages: list[Message] = field(default_factory=list)
    examined: int = 0
    after: str = ""  # Where the next page starts. Empty at the end of the folder.
    out_of_time: bool = False


def search(
    actor: Actor,
    mailbox_name: str,
    folder_name: str = "",
    mail_filter: MailFilter | None = None,
    *,
    after: str = "",
    limit: int = PAGE,
) -> Found:
    if not 1 <= limit <= LARGEST_PAGE:
        raise InvalidInput(f"A page holds 1 to {LARGEST_PAGE} messages.", field="limit")
    if after and not PLACE.fullmatch(after):
        raise InvalidInput("That is no place in a folder. Start from the newest.", field="after")
    mailbox = explorable(actor, mailbox_name)
    with looking_into(mailbox) as source:
        folder = source.pick(folder_name, False)[0]
        found = _Search(mailbox, source, folder, mail_filter or MailFilter()).page(after, limit)
        known = FolderOutcomes(actor, mailbox, source, folder)
    closed = known.closed([each.ref.id for each in found.messages])
    found.messages = [each for each in found.messages if each.ref.id not in closed]
    outcomes = known.of([each.ref.id for each in found.messages])
    for message in found.messages:
        message.outcomes.extend(outcomes[message.ref.id])
    # Some sources know the order only roughly until they have read the headers.
    found.messages.sort(key=lambda message: arrival_or_latest(message.ref), reverse=True)
    return found


class _Search:
    def __init__(
        self, mailbox: Mailbox, source: MailSource, folder: MailFolder, wanted: MailFilter
    ) -> None:
        self._source, self._folder = source, folder
        # The connection's filters hide nothing here: this is where people look for missing mail.
        self._asked = Matcher(
            Rules(wanted), mailbox.vault.pk, blocked_extensions(), Deadline(TIME_LIMIT)
        )
        self._as_saved = replace(self._asked, rules=Rules.of(wanted, mailbox.connection))

    def page(self, after: str, limit: int) -> Found:
        found = Found(after=after)
        try:
            self._fill(found, limit)
        except OutOfTime:
            if not found.examined:
                raise
            found.out_of_time = True
        return found

    def _fill(self, found: Found, limit: int) -> None:
        refs, size = _with_next_place(self._candidates(found.after)), limit
        patience = Deadline(SEARCH_SECONDS)
        while batch := list(islice(refs, size)):
            quick = Deadline(QUICK_BATCH_SECONDS)
            matches = self._matching([ref for ref, _ in batch])
            for ref, following in batch:
                found.examined, found.after = found.examined + 1, following
                found.messages += [matches[ref]] if ref in matches else []
                if len(found.messages) == limit or not following:
                    return
            if not patience.remaining:
                found.out_of_time = True
                return
            size = min(size * 2, self._source.page) if quick.remaining else size
        found.after = ""

    def _candidates(self, after: str) -> Iterator[tuple[int, Ref]]:
        """With their places, which count from the newest."""
        rules = self._asked.rules
        refs = self._source.newest(self._folder, rules.window if rules.has_window else None)
        unread = self._source.unread(self._folder) if rules.only_unread else None
        return (
            (number, ref)
            for number, ref in _from_place(enumerate(refs, 1), after)
            if rules.covers(ref.received) and (unread is None or ref.id in unread)
        )

    def _matching(self, refs: list[Ref]) -> dict[Ref, Message]:
        matches = {}
        for each in scan(self._source, [ScannedMessage(ref) for ref in refs], [self._asked]):
            verdict = self._asked.verdict(each)
            if not (each.gone or (verdict and verdict.fate == OutcomeState.LEFT_OUT)):
                verdict = self._as_saved.verdict(each)
                matches[each.ref] = Message(each.ref, each.envelope, each.problem, verdict)
        return matches


def _with_next_place(refs: Iterator[tuple[int, Ref]]) -> Iterator[tuple[Ref, str]]:
    """A place names the next message, as those that were shown are the likeliest to be moved."""
    for each, following in pairwise(chain(refs, [None])):
        assert each
        yield each[1], _place(*following) if following else ""


def _place(number: int, ref: Ref) -> str:
    arrival = f"@{int(ref.received.timestamp())}" if ref.received else ""
    return f"{number}{arrival}:{ref.id}"


def _from_place(refs: Iterator[tuple[int, Ref]], after: str) -> Iterator[tuple[int, Ref]]:
    """From that message. If it has gone, from its arrival, or else from where it stood."""
    if not (place := PLACE.fullmatch(after)):
        return refs
    stood, arrival, id = int(place[1]), place[2], place[3]

    def is_past(number: int, ref: Ref) -> bool:
        if not (arrival and ref.received):
            return number >= stood
        own = int(ref.received.timestamp()), ref.sequence
        return own <= (int(arrival), Ref(ref.folder, id).sequence)

    later: list[tuple[int, Ref]] = []
    for number, ref in refs:
        if ref.id == id:
            return chain([(number, ref)], refs)
        if later or is_past(number, ref):
            later.append((number, ref))
            if number >= stood + DRIFT:
                break
    return chain(later, refs)
