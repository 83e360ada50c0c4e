"""Puts the messages that are due in order, and sorts out pages of them by their headers."""

import pickle
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain

from common.iterables import batched
from formats.mime import Envelope
from ingestion.saving.filters import ALL_TIME
from ingestion.saving.job import Job
from ingestion.saving.known import KnownEmails
from ingestion.saving.ledger import FolderLedger
from ingestion.saving.matching import (
    Matcher,
    ScannedMessage,
    Verdict,
    read_headers,
    size_problem,
)
from ingestion.sources.base import MailSource, Ref

PAGES_JOINED = 10


@dataclass
class Page:
    to_fetch: list[Ref] = field(default_factory=list)
    # Of those, the ones that are sure to be new saves, which tells when the cap is reached.
    surely_new: set[Ref] = field(default_factory=set)
    verdicts: list[Verdict] = field(default_factory=list)


def newest_first(by_folder: list[list[Ref]]) -> list[Ref]:
    """Each list is in the order of its listing, where later means newer if dates do not tell."""
    if all(ref.received for refs in by_folder for ref in refs):
        return sorted(chain(*by_folder), key=arrival_or_latest)[::-1]
    ranked = [(len(refs) - place, ref) for refs in by_folder for place, ref in enumerate(refs)]
    return [ref for _, ref in sorted(ranked, key=lambda pair: pair[0])]


def arrival_or_latest(ref: Ref) -> datetime:
    return ref.received or ALL_TIME[1]


def note_arrivals(refs: list[Ref], ledgers: Mapping[str, FolderLedger]) -> None:
    for folder in {ref.folder for ref in refs}:
        ledgers[folder].note_arrivals([ref for ref in refs if ref.folder == folder])


class Pager:
    """Sorts pending messages into pages, and settles those that their headers can."""

    def __init__(
        self,
        job: Job,
        source: MailSource,
        ledgers: Mapping[str, FolderLedger],
        known: KnownEmails,
        matcher: Matcher,
    ) -> None:
        self._job, self._source, self._ledgers, self._known = job, source, ledgers, known
        self._matcher = matcher
        self._envelopes: dict[Ref, Envelope] = {}

    def within_scan_cap(self, pending: list[Ref]) -> list[Ref]:
        caps = self._job.caps
        if not caps or len(pending) <= caps.examined:
            return pending
        judged = {folder: ledger.judged_before() for folder, ledger in self._ledgers.items()}
        fresh = 0
        for place, ref in enumerate(pending):
            fresh += ref.id not in judged[ref.folder]
            if fresh > caps.examined:
                return pending[:place]
        return pending

    def pages(self, pending: list[Ref]) -> Iterator[Page]:
        job, size = self._job, self._source.page
        undated = not all(ref.received for ref in pending)
        # Headers cost such a source a request each, and the cap needs none if all are under it.
        capped = bool(job.caps and (not undated or len(pending) > job.caps.saves))
        if not (job.caps or job.filter.reads_headers or undated) and all(r.size for r in pending):
            size *= PAGES_JOINED  # Reading ahead stops at the end of a page.
        # Pickled, a backlog takes a quarter of the memory while it waits.
        waiting = deque(map(pickle.dumps, batched(pending, size)))
        del pending
        carried: list[Ref] = []
        while waiting:
            refs, page = list(pickle.loads(waiting.popleft())), Page()
            lacks_dates = job.filter.has_window and not all(ref.received for ref in refs)
            if capped or job.filter.reads_headers or lacks_dates:
                refs = self._by_headers(refs, page)
            if capped and undated:
                # The listing's order is only roughly right, so the oldest meet the next page too.
                refs = sorted(carried + refs, key=arrival_or_latest, reverse=True)
                keep = max(0, len(refs) - size // 5) if waiting else len(refs)
                refs, carried = refs[:keep], refs[keep:]
            page.to_fetch, page.surely_new = refs, self._surely_new(refs)
            yield page

    def _by_headers(self, refs: list[Ref], page: Page) -> list[Ref]:
        messages = [ScannedMessage(ref) for ref in refs]
        away = {ref for ref in refs if self._ledgers[ref.folder].is_away(ref)}
        read_headers(self._source, [each for each in messages if each.ref not in away])
        note_arrivals([each.ref for each in messages], self._ledgers)
        chosen = []
        for message in messages:
            if not self._job.filter.covers(message.ref.received):
                continue
            if message.ref not in away and (verdict := self._matcher.verdict(message)):
                page.verdicts.append(verdict)
            else:
                chosen.append(message.ref)
                if message.envelope:
                    self._envelopes[message.ref] = message.envelope
        return chosen

    def _surely_new(self, refs: list[Ref]) -> set[Ref]:
        envelopes = {ref: self._envelopes.pop(ref) for ref in refs if ref in self._envelopes}
        if self._job.filter.reads_content or not self._job.caps:
            return set()
        return {ref for ref in self._known.surely_new(envelopes) if not size_problem(ref)}
