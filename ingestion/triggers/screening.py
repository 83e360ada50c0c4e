"""Reads a mailbox's new mail once, and judges it in memory for many workflows. Nothing here writes.

It may wrongly say that a workflow needs a poll, and never that it does not.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

from common.deadline import Deadline
from common.errors import SparkError
from ingestion.models import Ledger, Listed, Outcome, OutcomeState, Watch
from ingestion.saving.matching import Matcher, ScannedMessage, scan
from ingestion.saving.settings import Selection
from ingestion.sources.base import Listing, MailFolder, MailSource, Ref, folder_key

MARKS_KEPT = 10


class Cursor(TypedDict):
    position: str
    # Where ids may be reused: the id, arrival and size of the last messages that it has passed.
    marks: list[list[Any]]
    # The last of the folder's `Listed` rows that it has passed.
    listed: NotRequired[int]


@dataclass(eq=False)
class Watcher:
    """An Email Received workflow that was up to date when the check began."""

    watch: Watch
    settings: Selection
    matcher: Matcher
    needs_poll: bool = False


@dataclass(frozen=True)
class LeftOut:
    ref: Ref
    ledger: Ledger
    setting: str


@dataclass
class Findings:
    cursors: dict[str, Cursor] = field(default_factory=dict)
    # Whether a cursor has moved past any mail.
    new_mail: bool = False
    left_out: list[LeftOut] = field(default_factory=list)


class Screen:
    def __init__(self, source: MailSource, deadline: Deadline) -> None:
        self._source, self._deadline = source, deadline
        self._found = Findings()

    def look(self, watchers: list[Watcher], cursors: Mapping[str, Cursor]) -> Findings:
        """Marks the watchers that need a poll."""
        for folder, its_watchers in self._by_folder(watchers).items():
            key = folder_key(self._source, folder)
            listing, self._found.cursors[key] = self._list(folder, cursors.get(key))
            self._found.new_mail |= bool(listing.refs)
            # As after a lost cursor. Their ledgers know which of these they have dealt with.
            is_lost = listing.refs and (key not in cursors or len(listing.refs) > self._source.page)
            if is_lost or listing.unlisted:
                for watcher in its_watchers:
                    watcher.needs_poll = True
            elif listing.refs or key not in cursors:  # After a move, the old server's may be owed.
                ledgers = _ledgers_of(its_watchers, key)
                _poll_those_without(ledgers, its_watchers)
                if listing.refs and ledgers:
                    self._judge(listing.refs, ledgers)
            self._mind_those_moved(key, listing, its_watchers, cursors.get(key))
        return self._found

    def _mind_those_moved(
        self, key: str, listing: Listing, watchers: list[Watcher], cursor: Cursor | None
    ) -> None:
        """Mail that a save has seen since the last check may have left the folder before this."""
        last, most = cursor.get("listed", 0) if cursor else 0, self._source.page
        since = Listed.objects.filter(
            folder__mailbox=watchers[0].watch.mailbox_id, folder__key=key, pk__gt=last
        )
        rows = list(since.order_by("-pk")[: most + 1])
        self._found.cursors[key]["listed"] = rows[0].pk if rows else last
        shown = {ref.id for ref in listing.refs}
        unseen = {row.provider_id: row.received for row in rows if row.provider_id not in shown}
        if not (unseen or len(rows) > most):
            return
        self._found.new_mail = True
        ledgers = _ledgers_of(watchers, key)
        _poll_those_without(ledgers, watchers)
        outcomes = Outcome.objects.filter(ledger__in=ledgers.values(), provider_id__in=unseen)
        judged = set(outcomes.values_list("ledger", "provider_id"))
        for watcher, ledger in ledgers.items():
            watcher.needs_poll |= len(rows) > most or any(
                (ledger.pk, id) not in judged and watcher.matcher.rules.covers(received)
                for id, received in unseen.items()
            )

    def _list(self, folder: MailFolder, cursor: Cursor | None) -> tuple[Listing, Cursor]:
        position, marks = (cursor["position"], cursor["marks"]) if cursor else ("", [])
        if not self._source.may_reuse_ids:
            listing = self._source.listing(folder, position)
            return listing, Cursor(position=listing.cursor, marks=[])
        marks = self._still_true(marks, folder)
        listing = self._source.listing(folder, position if marks else "")
        latest = sorted(
            (ref for ref in listing.refs if ref.received), key=lambda ref: ref.sequence
        )[-MARKS_KEPT:]
        marks = [*marks, *map(_mark_of, latest)][-MARKS_KEPT:]
        return listing, Cursor(position=listing.cursor, marks=marks)

    def _still_true(self, marks: list[list[Any]], folder: MailFolder) -> list[list[Any]]:
        """None after a restore of the server, which gives its highest ids to other mail."""
        for count in range(len(marks), 0, -1):
            if ref := self._source.find(folder, marks[count - 1][0]):
                return marks[:count] if ref.received and _mark_of(ref) == marks[count - 1] else []
        return []

    def _by_folder(self, watchers: list[Watcher]) -> dict[MailFolder, list[Watcher]]:
        by_place = defaultdict(list)
        by_folder: dict[MailFolder, list[Watcher]] = defaultdict(list)
        # One folder can be described in two ways, and must be listed only once.
        by_id: dict[str, MailFolder] = {}
        for each in watchers:
            by_place[each.settings.folder, each.settings.include_subfolders].append(each)
        for place, there in by_place.items():
            try:
                for folder in self._source.pick(*place):
                    by_folder[by_id.setdefault(folder.id, folder)] += there
            except SparkError as error:
                if error.field != "folder":
                    raise
                for watcher in there:  # Its poll will say that the folder is gone.
                    watcher.needs_poll = True
        return by_folder

    def _judge(self, refs: list[Ref], ledgers: dict[Watcher, Ledger]) -> None:
        messages = [ScannedMessage(ref) for ref in refs]
        for message in scan(self._source, messages, [each.matcher for each in ledgers]):
            self._deadline.check()
            for watcher, ledger in ledgers.items():
                if not watcher.matcher.rules.covers(message.ref.received):
                    continue
                verdict = watcher.matcher.verdict(message)
                if verdict and verdict.fate == OutcomeState.LEFT_OUT:
                    self._found.left_out.append(LeftOut(message.ref, ledger, verdict.reason))
                else:
                    watcher.needs_poll = True


def _mark_of(ref: Ref) -> list[Any]:
    return [ref.id, ref.arrival.isoformat(), ref.size]


def _ledgers_of(watchers: list[Watcher], key: str) -> dict[Watcher, Ledger]:
    """Of those whose last poll read this folder."""
    owners = {pk: each for each in watchers for pk in each.watch.ledgers}
    ledgers = Ledger.objects.filter(pk__in=owners, folder__key=key).only("folder")
    return {owners[ledger.pk]: ledger for ledger in ledgers}


def _poll_those_without(ledgers: Mapping[Watcher, Ledger], watchers: list[Watcher]) -> None:
    for watcher in watchers:
        watcher.needs_poll |= watcher not in ledgers
