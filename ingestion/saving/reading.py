"""Works through a mailbox, newest first: choose, fetch, parse and, unless dry, commit."""

import logging
import math
from collections import deque
from collections.abc import Iterator
from contextlib import closing

from core.deadline import Deadline
from core.iterables import batched
from files import blobs
from files.mime import MAX_BYTES, UnreadableEmail, parse, too_large
from ingestion.models import Fate
from ingestion.saving.commit import Committed, Committer, Staged, is_new
from ingestion.saving.job import Job, Tally
from ingestion.saving.known import KnownEmails
from ingestion.saving.ledger import FolderLedger, Verdict
from ingestion.saving.plan import Plan, key_of, plan_for
from ingestion.sources.base import Failure, MailFolder, MailSource, RawMessage, Ref

logger = logging.getLogger(__name__)

REFS_A_PAGE = 200
BYTES_A_BATCH = 12 * 1024 * 1024
# When only the whole message can tell whether it counts, fetch this many past the cap at once.
GUESSES_A_BATCH = 10
FAILURES_SHOWN = 50
MAX_EMAILS, MAX_EXAMINED = "max_emails", "max_examined"


class Reading:
    def __init__(self, job: Job, source: MailSource, deadline: Deadline, tally: Tally) -> None:
        self._job, self._source, self._deadline, self._tally = job, source, deadline, tally
        self._known = KnownEmails(job.target)
        self._ledgers: dict[str, FolderLedger] = {}
        self._committer = Committer(job, self._ledgers, self._known)
        self._would_save: set[tuple[str, str]] = set()
        self._staged: Staged | None = None
        self._done = self._total = 0

    @property
    def _room(self) -> float:
        return self._job.caps.saves - self._tally.saved if self._job.caps else math.inf

    def read(self, folders: list[MailFolder]) -> None:
        pending = self._pending(folders)
        allowed = self._within_scan_cap(pending)
        self._total = len(allowed)
        with closing(self._committer):
            try:
                for page in batched(allowed, REFS_A_PAGE):
                    self._read_page(page)
                    if self._tally.stopped_by:
                        return
            except Exception:
                self._commit_staged()  # What was read before the fault is kept.
                raise
            self._commit_staged()
        if len(allowed) < len(pending):
            self._tally.stopped_by = MAX_EXAMINED

    def _pending(self, folders: list[MailFolder]) -> list[Ref]:
        tally, pending = self._tally, []
        for folder in folders:
            self._deadline.check()
            ledger = self._ledgers[folder.id] = FolderLedger(self._job, self._source, folder)
            ledger.refresh()
            pending += ledger.pending()
            tally.already_saved += ledger.count_settled(Fate.SAVED)
            tally.awaiting_retry += ledger.count_settled(Fate.FAILED)
        # After a crash, those that this step saved before it are not "already saved".
        tally.already_saved = max(0, tally.already_saved - tally.saved)
        # Within one second, the later in the listing is the newer.
        return sorted(pending, key=lambda ref: ref.received)[::-1]

    def _within_scan_cap(self, pending: list[Ref]) -> list[Ref]:
        if not self._job.caps or len(pending) <= self._job.caps.examined:
            return pending
        judged = {folder: ledger.judged_before() for folder, ledger in self._ledgers.items()}
        fresh = 0
        for place, ref in enumerate(pending):
            fresh += ref.id not in judged[ref.folder]
            if fresh > self._job.caps.examined:
                return pending[:place]
        return pending

    def _read_page(self, page: list[Ref]) -> None:
        self._deadline.check()
        chosen, surely_new = self._choose(page)
        queue = deque(chosen)
        while queue and not self._tally.stopped_by:
            self._deadline.check()
            if not self._room and queue[0] in surely_new:
                self._tally.stopped_by = MAX_EMAILS
            else:
                self._read_batch(self._take(queue, surely_new))

    def _choose(self, page: list[Ref]) -> tuple[list[Ref], set[Ref]]:
        """Judge by headers. Gives those to fetch, and which of them are sure to be new saves."""
        job = self._job
        if not (job.filter.reads_headers or job.caps):
            return page, set()
        envelopes = self._source.envelopes(page)
        left_out = {
            ref: Verdict(ref, Fate.LEFT_OUT, setting)
            for ref, envelope in envelopes.items()
            if (setting := job.filter.judge_envelope(envelope))
        }
        if left_out:
            self._settle([], list(left_out.values()))
        chosen = [ref for ref in page if ref not in left_out]
        if job.filter.reads_content:
            return chosen, set()
        keys = {ref: key_of(envelopes[ref], ref.received) for ref in chosen if ref in envelopes}
        taken = self._known.keys_among(keys.values()) if job.keeping.skip_already_saved else set()
        taken |= {key for key, _ in self._would_save}
        first_with = {key: ref for ref, key in reversed(keys.items()) if key not in taken}
        return chosen, {ref for ref in first_with.values() if ref.size <= MAX_BYTES}

    def _take(self, queue: deque[Ref], surely_new: set[Ref]) -> list[Ref]:
        """The next batch: bounded in bytes, and not much more than the cap has room for."""
        batch = [queue.popleft()]
        size, sure = batch[0].size, int(batch[0] in surely_new)
        while queue and len(batch) < self._room + GUESSES_A_BATCH:
            size += queue[0].size
            sure += queue[0] in surely_new
            if size > BYTES_A_BATCH or sure > self._room:
                break
            batch.append(queue.popleft())
        return batch

    def _read_batch(self, refs: list[Ref]) -> None:
        judged = {item.ref: self._judge(item) for item in self._fetch(refs)}
        in_order = [judged[ref] for ref in refs if ref in judged]
        plans = [item for item in in_order if isinstance(item, Plan)]
        self._done += len(refs) - len(in_order)
        self._settle(
            self._within_save_cap(plans), [item for item in in_order if isinstance(item, Verdict)]
        )

    def _fetch(self, refs: list[Ref]) -> Iterator[RawMessage | Failure]:
        originals = {
            folder: self._ledgers[folder].originals(ref for ref in refs if ref.folder == folder)
            for folder in {ref.folder for ref in refs}
        }
        from_source = []
        for ref in refs:
            if ref.size > MAX_BYTES:
                yield Failure(ref, str(too_large(ref.size)))
            elif stored := _stored(ref, originals[ref.folder].get(ref.id)):
                yield stored
            else:
                from_source.append(ref)
        yield from self._source.fetch(from_source)

    def _judge(self, item: RawMessage | Failure) -> Plan | Verdict:
        if isinstance(item, Failure):
            return Verdict(item.ref, Fate.FAILED, item.reason)
        try:
            email = parse(item.raw)
            if setting := self._job.filter.judge(email):
                return Verdict(item.ref, Fate.LEFT_OUT, setting)
            return plan_for(item, email, self._job)
        except UnreadableEmail as error:
            return Verdict(item.ref, Fate.FAILED, str(error))
        except Exception as error:
            logger.exception("An email could not be read.")
            reason = f"It could not be read ({type(error).__name__}). SPARK's log has the details."
            return Verdict(item.ref, Fate.FAILED, reason)

    def _within_save_cap(self, plans: list[Plan]) -> list[Plan]:
        if len(plans) <= self._room:
            return plans
        new = self._new_among(plans)
        if len(new) <= self._room:
            return plans
        self._tally.stopped_by = MAX_EMAILS
        return plans[: plans.index(new[int(self._room)])]

    def _new_among(self, plans: list[Plan]) -> list[Plan]:
        known = self._known.find(plans, reread=True)
        new: dict[tuple[str, str], Plan] = {}
        for plan in plans:
            if plan.identity not in self._would_save and is_new(known.get(plan), self._job):
                new.setdefault(plan.identity, plan)
        return list(new.values())

    def _settle(self, plans: list[Plan], verdicts: list[Verdict]) -> None:
        if self._job.step.dry_run:
            self._count(self._pretend(plans, verdicts))
            return
        self._commit_staged()
        self._staged = self._committer.stage(plans, verdicts)
        # With no cap to count against, the next batch is read while the disk syncs this one.
        if self._job.caps:
            self._commit_staged()

    def _commit_staged(self) -> None:
        staged, self._staged = self._staged, None
        if staged:
            self._count(self._committer.commit(staged))

    def _count(self, result: Committed) -> None:
        step, tally = self._job.step, self._tally
        fates = [verdict.fate for verdict in result.verdicts]
        tally.saved += result.new
        tally.already_saved += fates.count(Fate.SAVED) - result.new
        tally.left_out += fates.count(Fate.LEFT_OUT)
        for verdict in result.verdicts:
            if verdict.fate == Fate.FAILED:
                self._note_failure(verdict)
        self._done += len(fates)
        step.progress(self._done, self._total)

    def _pretend(self, plans: list[Plan], verdicts: list[Verdict]) -> Committed:
        new = self._new_among(plans)
        self._would_save.update(plan.identity for plan in new)
        with self._job.step.transaction():
            self._job.step.output.append(plan.output_row() for plan in new)
        saved = [Verdict(plan.message.ref, Fate.SAVED) for plan in plans]
        return Committed(len(new), [*verdicts, *saved])

    def _note_failure(self, verdict: Verdict) -> None:
        self._tally.failed += 1
        if self._tally.failed <= FAILURES_SHOWN:
            ref = verdict.ref
            self._tally.failures.append(
                {"id": ref.id, "received": ref.received, "reason": verdict.reason}
            )
            self._job.step.warn(
                f"Failed: {ref.id}, received {ref.received:%Y-%m-%d %H:%M} UTC. {verdict.reason}"
            )


def _stored(ref: Ref, original: tuple[str, str] | None) -> RawMessage | None:
    try:
        return RawMessage(ref, blobs.read(original[0]), original[1]) if original else None
    except blobs.BytesMissing:
        return None
