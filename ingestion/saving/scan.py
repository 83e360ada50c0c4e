"""Works through a mailbox, newest first: choose, fetch, parse and, unless dry, commit."""

import math
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from datetime import datetime

from common.deadline import Deadline
from files.store import blobs
from ingestion.models import OutcomeState as State
from ingestion.saving.commit import Committed, Committer, DryRunCommitter, Staged
from ingestion.saving.job import Job, SaveCounts
from ingestion.saving.known import KnownEmails
from ingestion.saving.ledger import FolderLedger
from ingestion.saving.matching import (
    BYTES_A_BATCH,
    Matcher,
    ScannedMessage,
    Verdict,
    size_problem,
)
from ingestion.saving.paging import Page, Pager, newest_first, note_arrivals
from ingestion.saving.plan import Plan, plan_for
from ingestion.sources.base import Failure, MailFolder, MailSource, RawMessage, Ref
from records.models import SavedEmail
from workflows.handling.claims import Cause

SECONDS_A_BATCH = 3
# When only the whole message can tell whether it counts, fetch this many past the cap at once.
GUESSES_A_BATCH = 10
FAILURES_SHOWN = 50
MAX_EMAILS, MAX_EXAMINED = "max_emails", "max_examined"


def fetch(
    refs: list[Ref], source: MailSource, ledgers: Mapping[str, FolderLedger], then: list[Ref]
) -> Iterator[RawMessage | Failure]:
    """In order. A message that other settings have saved comes from the file store.

    `then` is what will be fetched next, which the source may get while these are worked on.
    """
    copies = _copies([*refs, *then], ledgers)
    from_source = source.fetch(_to_download(refs, copies))
    source.expect(_to_download(then, copies))
    ahead = None
    for ref in refs:
        if ref in copies:
            yield from _stored(ref, copies[ref], source, ledgers[ref.folder])
        elif problem := size_problem(ref):
            yield Failure(ref, problem)
        elif (ahead := ahead or next(from_source, None)) and ahead.ref == ref:
            yield ahead
            ahead = None
        else:
            ledgers[ref.folder].note_missing(ref)


def _copies(refs: list[Ref], ledgers: Mapping[str, FolderLedger]) -> dict[Ref, SavedEmail]:
    return {
        Ref(folder, provider_id): record
        for folder in {ref.folder for ref in refs}
        for provider_id, record in ledgers[folder]
        .saved_copies(ref for ref in refs if ref.folder == folder)
        .items()
    }


def _to_download(refs: list[Ref], copies: Mapping[Ref, SavedEmail]) -> list[Ref]:
    return [ref for ref in refs if ref not in copies and not size_problem(ref)]


def _stored(
    ref: Ref, record: SavedEmail, source: MailSource, ledger: FolderLedger
) -> Iterator[RawMessage | Failure]:
    try:
        raw = blobs.read(record.original_id)
    except blobs.BytesMissing as error:
        yield from [Failure(ref, str(error))] if ledger.is_away(ref) else source.fetch([ref])
        return
    links = dict(record.attachments.filter(sha256="").values_list("name", "reason"))
    # Some records are known only by their arrival, which a restore of the server may have changed.
    if not ref.received or record.provisional or not (record.message_id or record.dated):
        ref = replace(ref, received=record.received)
    yield RawMessage(ref, raw, record.link, links, record.provisional)


class SaveScan:
    """One pass over the folders. It stops at a cap, and keeps what it read before a fault."""

    def __init__(
        self, job: Job, source: MailSource, deadline: Deadline, counts: SaveCounts
    ) -> None:
        self._job, self._source, self._deadline, self._counts = job, source, deadline, counts
        self._known, vault = KnownEmails(job, deadline), job.mailbox.vault
        self._matcher = Matcher(job.filter, vault.pk, job.blocked, deadline, job.options.unpack)
        self._ledgers: dict[str, FolderLedger] = {}
        self._committer = Committer(job, self._ledgers, self._known)
        self._dry_run = DryRunCommitter(job, self._ledgers, self._known, deadline)
        self._staged: Staged | None = None
        self._tree: set[str] = set()
        self._done = self._total = self._unopened = 0
        self._oldest_seen: datetime | None = None

    @property
    def _room(self) -> float:
        return self._job.caps.saves - self._counts.saved if self._job.caps else math.inf

    def read(self, folders: list[MailFolder], subfolders: bool) -> None:
        self._tree = {each.name for each in folders} if subfolders else set()
        pages, past_scan_cap = self._choose(folders)
        with closing(self._committer):
            try:
                for page in pages:
                    self._read_page(page)
                    if self._counts.stopped_by:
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
        pager = Pager(self._job, self._source, self._ledgers, self._known, self._matcher)
        allowed = pager.within_scan_cap(pending)
        self._total = len(allowed)
        return pager.pages(allowed), pending[self._total] if self._total < len(pending) else None

    def _stop(self, cap: str, newest_left: Ref) -> None:
        self._counts.stopped_by = cap
        self._counts.newest_left = newest_left.received or self._oldest_seen

    def _pending(self, folders: list[MailFolder]) -> list[Ref]:
        counts, pending = self._counts, []
        for folder in folders:
            self._deadline.check()
            tree = () if folder.name.rpartition("/")[0] in self._tree else self._tree
            ledger = self._ledgers[folder.id] = FolderLedger(self._job, self._source, folder, tree)
            ledger.refresh()
            counts.unlisted += ledger.unlisted
            pending.append(ledger.pending())
            settled = ledger.count_settled()
            counts.already_saved += settled[State.SAVED]
            counts.awaiting_retry += settled[State.FAILED]
            counts.waiting += settled[State.WAITING]
            counts.deleted += settled[State.DELETED]
        ledgers = [ledger.pk for ledger in self._ledgers.values()]
        counts.covered = {"ledgers": ledgers, "window": self._job.filter.window}
        counts.covered["demand"] = self._job.demand
        # After a crash, those that this step saved before it are not "already saved".
        counts.already_saved = max(0, counts.already_saved - counts.saved)
        return newest_first(pending)

    def _read_page(self, page: Page) -> None:
        if page.verdicts:
            self._settle([], [], page.verdicts)
        self._deadline.check()
        queue = deque(page.to_fetch)
        while queue and not self._counts.stopped_by:
            if not self._room and queue[0] in page.surely_new:
                self._stop(MAX_EMAILS, queue[0])
                return
            refs = self._take(queue, page.surely_new)
            then = self._sure_to_follow(queue)
            for batch in _in_batches(fetch(refs, self._source, self._ledgers, then)):
                self._read_batch(batch)
                if self._counts.stopped_by:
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
        most = self._room + GUESSES_A_BATCH if self._job.caps else self._source.page
        size, sure = refs[0].size, int(refs[0] in surely_new)
        while queue and len(refs) < most:
            size += queue[0].size
            sure += queue[0] in surely_new
            if size > BYTES_A_BATCH or sure > self._room:
                break
            refs.append(queue.popleft())
        return refs

    def _read_batch(self, items: list[RawMessage | Failure]) -> None:
        note_arrivals([item.ref for item in items], self._ledgers)
        judged: list[Plan | Verdict] = []
        unpacked = 0
        for item in items:
            if not self._job.filter.covers(item.ref.received):
                continue
            if unpacked > BYTES_A_BATCH:  # Small emails can hold a great deal.
                self._settle_judged(judged)
                judged, unpacked = [], 0
                if self._counts.stopped_by:
                    return
            judged.append(outcome := self._judge(item))
            unpacked += outcome.unpacked_bytes if isinstance(outcome, Plan) else 0
        self._settle_judged(judged)

    def _judge(self, item: RawMessage | Failure) -> Plan | Verdict:
        message = ScannedMessage(item.ref)
        message.add(item, in_full=True)
        if verdict := self._matcher.verdict(message):
            return verdict
        with message.noting_problems():
            return plan_for(message, self._matcher, self._job.options.save_attachments)
        return Verdict(message.ref, State.FAILED, message.problem)

    def _settle_judged(self, judged: list[Plan | Verdict]) -> None:
        plans = [item for item in judged if isinstance(item, Plan)]
        verdicts = [item for item in judged if isinstance(item, Verdict)]
        plans, others = self._known.look_up(plans)
        for plan in plans:
            self._keep_secrets_in_their_vault(plan)
        plans, new = self._within_save_cap(plans)
        self._settle(plans, new, verdicts + others)
        for plan in plans:
            if not plan.left_behind:
                self._note_unopened(plan)

    def _keep_secrets_in_their_vault(self, plan: Plan) -> None:
        """After a mailbox's move, its mail may have a record that other people can see."""
        job, record = self._job, plan.record
        has_contents = any(each.inside for each in plan.parts)
        if record and has_contents and record.vault_id != job.vault.pk and not job.vault.is_open:
            matcher = replace(self._matcher, vault_id=record.vault_id if plan.left_behind else None)
            message = ScannedMessage(plan.message.ref, whole=plan.message, email=plan.email)
            plan.parts = plan_for(message, matcher, job.options.save_attachments).parts

    def _note_unopened(self, plan: Plan) -> None:
        for part in plan.wanted:
            if part.problem and self._unopened < FAILURES_SHOWN:
                self._unopened += 1
                state = "Locked" if part.locked else "Not unpacked"
                subject = plan.email.envelope.subject[:100]
                self._job.step.warn(f"{state}: {part.name}, of {subject!r}. {part.problem}")

    def _within_save_cap(self, plans: list[Plan]) -> tuple[list[Plan], list[Plan]]:
        """Those to take and, for a dry run, the new ones. A real run asks that under its lock."""
        if len(plans) <= self._room and not self._job.step.dry_run:
            return plans, []
        known = self._known
        best = known.best_copies(plan for plan in plans if plan.fingerprint not in known.previewed)
        new = [plan for plan in best.values() if known.is_new(plan)]
        if len(new) <= self._room:
            return plans, new
        room, order = int(self._room), [plan.fingerprint for plan in plans]
        end = order.index(new[room].fingerprint)
        self._stop(MAX_EMAILS, plans[end].message.ref)
        # A copy beyond the cap may be the better one, and costs no save.
        taken = set(order[:end])
        return [plan for plan in plans if plan.fingerprint in taken], new[:room]

    def _settle(self, plans: list[Plan], new: list[Plan], verdicts: list[Verdict]) -> None:
        if self._job.step.dry_run:
            self._count(self._dry_run.preview(plans, new, verdicts))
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
        counts, states = self._counts, [verdict.fate for verdict in result.verdicts]
        counts.saved += result.new
        counts.held += result.held
        counts.handed_on += result.handed_on
        counts.before_start += result.before_start
        if handover := self._job.handover:
            counts.undecided = handover.undecided[Cause.EDIT] + handover.undecided[Cause.RESTORE]
        counts.already_saved += sum(verdict.recorded for verdict in result.verdicts) - result.new
        counts.left_out += states.count(State.LEFT_OUT)
        counts.deleted += states.count(State.DELETED)
        counts.waiting += states.count(State.WAITING)
        for verdict in result.verdicts:
            if verdict.fate == State.FAILED:
                self._note_failure(verdict.ref, verdict.reason)
            self._oldest_seen = verdict.ref.received or self._oldest_seen
        counts.settled += sum(map(states.count, (State.SAVED, State.LEFT_OUT, State.DELETED)))
        self._done += len(states)
        self._job.step.progress(self._done, self._total)

    def _note_failure(self, ref: Ref, reason: str) -> None:
        self._counts.failed += 1
        if self._counts.failed <= FAILURES_SHOWN:
            self._counts.failures.append({"id": ref.id, "received": ref.received, "reason": reason})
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
