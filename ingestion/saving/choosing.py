"""Which messages to fetch, decided from the ledger, the caps and headers alone."""

import pickle
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from core.iterables import batched
from files.mime import MAX_BYTES, Envelope
from ingestion.models import Fate
from ingestion.saving.job import Job
from ingestion.saving.known import KnownEmails
from ingestion.saving.ledger import FolderLedger, Verdict
from ingestion.saving.rules import ALL_TIME
from ingestion.sources.base import Failure, MailSource, Ref


@dataclass
class Page:
    to_fetch: list[Ref] = field(default_factory=list)
    # Of those, the ones that are sure to be new saves, which tells when the cap is reached.
    surely_new: set[Ref] = field(default_factory=set)
    verdicts: list[Verdict] = field(default_factory=list)


def newest_first(by_folder: list[list[Ref]]) -> list[Ref]:
    """Each list is in the order of its listing, where later means newer if dates do not tell."""
    if all(ref.received for refs in by_folder for ref in refs):
        return sorted((ref for refs in by_folder for ref in refs), key=lambda ref: ref.arrival)[
            ::-1
        ]
    ranked = [(len(refs) - place, ref) for refs in by_folder for place, ref in enumerate(refs)]
    return [ref for _, ref in sorted(ranked, key=lambda pair: pair[0])]


def arrival_or_latest(ref: Ref) -> datetime:
    return ref.received or ALL_TIME[1]


class Chooser:
    def __init__(
        self, job: Job, source: MailSource, ledgers: Mapping[str, FolderLedger], known: KnownEmails
    ) -> None:
        self._job, self._source, self._ledgers, self._known = job, source, ledgers, known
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
        rules, heads = self._job.filter, {head.ref: head for head in self._source.heads(refs)}
        for folder, ledger in self._ledgers.items():
            ledger.note_arrivals([head.ref for head in heads.values() if head.ref.folder == folder])
        chosen = []
        for ref in refs:
            head = heads.get(ref)
            if head is None:
                chosen.append(ref)
            elif isinstance(head, Failure):
                page.verdicts.append(Verdict(ref, Fate.FAILED, head.reason))
            elif not rules.covers(head.ref.received):
                continue
            elif head.envelope and (setting := rules.judge_envelope(head.envelope)):
                page.verdicts.append(Verdict(head.ref, Fate.LEFT_OUT, setting))
            else:
                chosen.append(head.ref)
                if head.envelope:
                    self._envelopes[ref] = head.envelope
        return chosen

    def _surely_new(self, refs: list[Ref]) -> set[Ref]:
        envelopes = {ref: self._envelopes.pop(ref) for ref in refs if ref in self._envelopes}
        if self._job.filter.reads_content or not self._job.caps:
            return set()
        return {ref for ref in self._known.surely_new(envelopes) if ref.size <= MAX_BYTES}
