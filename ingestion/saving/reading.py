"""Works through a mailbox, newest first: choose, fetch, parse and, unless dry, commit."""

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime

from core.deadline import Deadline
from ingestion.models import Fate
from ingestion.saving.choosing import Chooser, Page, newest_first
from ingestion.saving.commit import Committed, Committer, Staged
from ingestion.saving.fetching import fetch, judge
from ingestion.saving.job import Job, Tally
from ingestion.saving.known import KnownEmails
from ingestion.saving.ledger import FolderLedger, Verdict
from ingestion.saving.plan import Plan
from ingestion.saving.rehearsal import Rehearsal
from ingestion.sources.base import Failure, MailFolder, MailSource, RawMessage, Ref
from workflows.handling.claims import Cause

# Three are held at once: one being stored, one being parsed and one being downloaded.
BYTES_A_BATCH = 11 * 1024 * 1024
SECONDS_A_BATCH = 3
# When only the whole message can tell whether it counts, fetch this many past the cap at once.
GUESSES_A_BATCH = 10
FAILURES_SHOWN = 50
MAX_EMAILS, MAX_EXAMINED = "max_emails", "max_examined"


class Reading:
    def __init__(self, job: Job, source: MailSource, deadline: Deadline, tally: Tally) -> None:
        self._job, self._source, self._deadline, self._tally = job, source, deadline, tally
        self._known = KnownEmails(job, deadline)
        self._ledgers: dict[str, FolderLedger] = {}
        self._committer = Committer(job, self._ledgers, self._known)
        self._rehearsal = Rehearsal(job, self._ledgers, self._known, deadline)
        self._staged: Staged | None = None
        self._done = self._total = self._unopened = 0
        self._oldest_seen: datetime | None = None

    @property
    def _room(self) -> float:
        return self._job.caps.saves - self._tally.saved if self._job.caps else math.inf

    def read(self, folders: list[MailFolder]) -> None:
        pages, past_scan_cap = self._choose(folders)
        with closing(self._committer):
            try:
                for page in pages:
                    self._read_page(page)
                    if self._tally.stopped_by:
                        return
            except Exception:
                self._commit_staged()  # What was read before the fault is kept.
                raise
            self._commit_staged()
        self._job.step.progress(self._total, self._total)
        if past_scan_cap:
            self._stop(MAX_EXAMINED, past_scan_cap)

    def _choose(self, folders: list[MailFolder]) -> tuple[Iterator[Page], Ref | None]:
        """The pages to read, and the newest message that the scan cap leaves."""
        pending = self._pending(folders)
        chooser = Chooser(self._job, self._source, self._ledgers, self._known)
        allowed = chooser.within_scan_cap(pending)
        self._total = len(allowed)
        return chooser.pages(allowed), pending[self._total] if self._total < len(pending) else None

    def _stop(self, cap: str, newest_left: Ref) -> None:
        self._tally.stopped_by = cap
        self._tally.newest_left = newest_left.received or self._oldest_seen

    def _pending(self, folders: list[MailFolder]) -> list[Ref]:
        tally, pending = self._tally, []
        for folder in folders:
            self._deadline.check()
            ledger = self._ledgers[folder.id] = FolderLedger(self._job, self._source, folder)
            ledger.refresh()
            pending.append(ledger.pending())
            settled = ledger.count_settled()
            tally.already_saved += settled[Fate.SAVED]
            tally.awaiting_retry += settled[Fate.FAILED]
            tally.waiting += settled[Fate.WAITING]
            tally.deleted += settled[Fate.DELETED]
        ledgers = [ledger.pk for ledger in self._ledgers.values()]
        tally.covered = {"ledgers": ledgers, "window": self._job.filter.window}
        tally.covered["demand"] = self._job.demand
        # After a crash, those that this step saved before it are not "already saved".
        tally.already_saved = max(0, tally.already_saved - tally.saved)
        return newest_first(pending)

    def _read_page(self, page: Page) -> None:
        if page.verdicts:
            self._settle([], page.verdicts)
        self._deadline.check()
        queue = deque(page.to_fetch)
        while queue and not self._tally.stopped_by:
            if not self._room and queue[0] in page.surely_new:
                self._stop(MAX_EMAILS, queue[0])
                return
            refs = self._take(queue, page.surely_new)
            then = self._sure_to_follow(queue)
            for batch in _in_batches(fetch(refs, self._source, self._ledgers, then)):
                self._read_batch(batch)
                if self._tally.stopped_by:
                    return
                self._deadline.check()

    def _sure_to_follow(self, queue: deque[Ref]) -> list[Ref]:
        """The next batch, unless a cap may stop the run first, or it is one huge message."""
        if self._job.caps or not queue or queue[0].size > BYTES_A_BATCH:
            return []
        return self._take(queue.copy(), set())

    def _take(self, queue: deque[Ref], surely_new: set[Ref]) -> list[Ref]:
        """What to fetch next: bounded in bytes, and not much more than the cap has room for."""
        refs = [queue.popleft()]
        size, sure = refs[0].size, int(refs[0] in surely_new)
        while queue and len(refs) < self._room + GUESSES_A_BATCH:
            size += queue[0].size
            sure += queue[0] in surely_new
            if size > BYTES_A_BATCH or sure > self._room:
                break
            refs.append(queue.popleft())
        return refs

    def _read_batch(self, items: list[RawMessage | Failure]) -> None:
        for folder in {item.ref.folder for item in items}:
            self._ledgers[folder].note_arrivals([i.ref for i in items if i.ref.folder == folder])
        job = self._job
        judged: list[Plan | Verdict] = []
        unpacked = 0
        for item in items:
            if unpacked > BYTES_A_BATCH:  # Small emails can hold a great deal.
                self._settle_judged(judged)
                judged, unpacked = [], 0
                if self._tally.stopped_by:
                    return
            if job.filter.covers(item.ref.received):
                judged.append(outcome := judge(item, job, self._deadline))
                unpacked += outcome.unpacked_bytes if isinstance(outcome, Plan) else 0
        self._settle_judged(judged)

    def _settle_judged(self, judged: list[Plan | Verdict]) -> None:
        plans = [item for item in judged if isinstance(item, Plan)]
        verdicts = [item for item in judged if isinstance(item, Verdict)]
        plans, others = self._known.look_up(plans)
        plans = self._within_save_cap(plans)
        self._settle(plans, verdicts + others)
        for plan in plans:
            self._note_unopened(plan)

    def _note_unopened(self, plan: Plan) -> None:
        for part in plan.wanted:
            if part.problem and self._unopened < FAILURES_SHOWN:
                self._unopened += 1
                state = "Locked" if part.locked else "Not unpacked"
                subject = plan.email.envelope.subject[:100]
                self._job.step.warn(f"{state}: {part.name}, of {subject!r}. {part.problem}")

    def _within_save_cap(self, plans: list[Plan]) -> list[Plan]:
        if len(plans) <= self._room:
            return plans
        new = self._new_among(plans)
        if len(new) <= self._room:
            return plans
        order = [plan.fingerprint for plan in plans]
        end = order.index(new[int(self._room)].fingerprint)
        self._stop(MAX_EMAILS, plans[end].message.ref)
        # A copy beyond the cap may be the better one, and costs no save.
        taken = set(order[:end])
        return [plan for plan in plans if plan.fingerprint in taken]

    def _new_among(self, plans: list[Plan]) -> list[Plan]:
        known = self._known
        best = known.best_copies(plan for plan in plans if plan.fingerprint not in known.pretended)
        return [plan for plan in best.values() if known.is_new(plan)]

    def _settle(self, plans: list[Plan], verdicts: list[Verdict]) -> None:
        if self._job.step.dry_run:
            self._count(self._rehearsal.pretend(plans, self._new_among(plans), verdicts))
            return
        # Staged first, so that the disk has work while the batch before is committed.
        staged = self._committer.stage(plans, verdicts)
        self._commit_staged()
        self._staged = staged
        # With no cap to count against, the next batch is read while the disk syncs this one.
        # A huge message is not held meanwhile, as the next may be another.
        if self._job.caps or any(len(plan.message.raw) > BYTES_A_BATCH for plan in plans):
            self._commit_staged()

    def _commit_staged(self) -> None:
        staged, self._staged = self._staged, None
        if staged:
            self._count(self._committer.commit(staged))

    def _count(self, result: Committed) -> None:
        tally, fates = self._tally, [verdict.fate for verdict in result.verdicts]
        tally.saved += result.new
        tally.held += result.held
        tally.handed_on += result.handed_on
        tally.before_start += result.before_start
        if handover := self._job.handover:
            tally.undecided = handover.undecided[Cause.EDIT] + handover.undecided[Cause.RESTORE]
        tally.already_saved += sum(verdict.recorded for verdict in result.verdicts) - result.new
        tally.left_out += fates.count(Fate.LEFT_OUT)
        tally.deleted += fates.count(Fate.DELETED)
        tally.waiting += fates.count(Fate.WAITING)
        for verdict in result.verdicts:
            if verdict.fate == Fate.FAILED:
                self._note_failure(verdict.ref, verdict.reason)
            self._oldest_seen = verdict.ref.received or self._oldest_seen
        tally.settled += sum(map(fates.count, (Fate.SAVED, Fate.LEFT_OUT, Fate.DELETED)))
        self._done += len(fates)
        self._job.step.progress(self._done, self._total)

    def _note_failure(self, ref: Ref, reason: str) -> None:
        self._tally.failed += 1
        if self._tally.failed <= FAILURES_SHOWN:
            self._tally.failures.append({"id": ref.id, "received": ref.received, "reason": reason})
            when = f", received {ref.received:%Y-%m-%d %H:%M} UTC" if ref.received else ""
            self._job.step.warn(f"Failed: {ref.id}{when}. {reason}")


def _in_batches(items: Iterator[RawMessage | Failure]) -> Iterator[list[RawMessage | Failure]]:
    """For sources that do not know sizes beforehand, or are slow: commit as they go."""
    batch: list[RawMessage | Failure] = []
    size, since = 0, time.monotonic()
    try:
        for item in items:
            batch.append(item)
            size += len(item.raw) if isinstance(item, RawMessage) else 0
            if size > BYTES_A_BATCH or time.monotonic() - since > SECONDS_A_BATCH:
                yield batch
                batch, size, since = [], 0, time.monotonic()
    except Exception:
        if batch:
            yield batch
        raise
    if batch:
        yield batch
