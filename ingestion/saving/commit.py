"""Stores a batch's bytes, then commits its records, ledger and output together."""

import logging
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from django.db import InterfaceError, OperationalError

from core.errors import PassingError, SparkError
from files import blobs
from files.models import Blob
from ingestion.models import Fate
from ingestion.saving.deleted import as_deleted, deleted_among
from ingestion.saving.job import Job
from ingestion.saving.known import KnownEmails
from ingestion.saving.ledger import FolderLedger, Verdict
from ingestion.saving.plan import Plan
from ingestion.saving.records import BatchWriter
from records.models import SavedEmail
from tables.objects import lock

logger = logging.getLogger(__name__)


@dataclass
class Committed:
    new: int = 0
    verdicts: list[Verdict] = field(default_factory=list)
    held: int = 0


def is_new(plan: Plan, record: SavedEmail | None, job: Job) -> bool:
    """Whether an email that matches this record, if any, counts as a save."""
    if record is None or plan.completes(record):
        return True
    return not job.keeping.skip_already_saved and record.run_id != job.step.run.pk


def verdict_on(plan: Plan, email_id: int | None = None) -> Verdict:
    fate = Fate.WAITING if plan.message.waiting else Fate.SAVED
    return Verdict(plan.message.ref, fate, email_id=email_id, recorded=True)


@dataclass(frozen=True)
class Staged:
    """A batch whose bytes are on their way to the disk."""

    plans: list[Plan]
    verdicts: list[Verdict]  # For the batch's other messages.
    firsts: dict[tuple[str, str], Plan]  # A folder can hold one email twice.
    originals: dict[Plan, str]  # The hash of each new email's.
    stored: Future[list[Blob]]


class Committer:
    def __init__(self, job: Job, ledgers: Mapping[str, FolderLedger], known: KnownEmails) -> None:
        self._job, self._ledgers, self._known = job, ledgers, known
        self._storer = ThreadPoolExecutor(1)

    def close(self) -> None:
        self._storer.shutdown()

    def stage(self, plans: list[Plan], verdicts: list[Verdict]) -> Staged:
        firsts: dict[tuple[str, str], Plan] = {}
        for plan in plans:
            firsts.setdefault(plan.identity, plan)
        known = self._known.find(firsts.values(), reread=True)
        new = [plan for plan in firsts.values() if is_new(plan, known.get(plan), self._job)]
        originals = {plan: plan.original for plan in new}
        contents = {part.sha256: part.content for plan in firsts.values() for part in plan.wanted}
        contents |= {sha256: plan.message.raw for plan, sha256 in originals.items()}
        storing = self._storer.submit(blobs.store, contents, blobs.generations_of(contents))
        return Staged(plans, verdicts, firsts, originals, storing)

    def commit(self, batch: Staged) -> Committed:
        """One email never sinks the rest."""
        try:
            return self._together(batch)
        except blobs.RemovedMeanwhile:
            return self.commit(self.stage(batch.plans, batch.verdicts))
        except (PassingError, OperationalError, InterfaceError):
            raise
        except Exception as error:
            if not batch.plans:
                raise
            if len(batch.plans) == 1:
                failed = Verdict(batch.plans[0].message.ref, Fate.FAILED, _why_not_stored(error))
                return self._together(self.stage([], [*batch.verdicts, failed]))
        total = self._together(self.stage([], batch.verdicts))
        for plan in batch.plans:
            alone = self.commit(self.stage([plan], []))
            total.new += alone.new
            total.held += alone.held
            total.verdicts += alone.verdicts
        return total

    def _together(self, batch: Staged) -> Committed:
        job = self._job
        stored = batch.stored.result()
        writer = BatchWriter(job, {id: book.folder.name for id, book in self._ledgers.items()})
        with job.step.transaction():
            locked = lock(job.target)
            blobs.register(stored)
            if locked.deletions != job.target.deletions:
                batch = _without(deleted_among(batch.plans, locked, self._known), batch)
            # Asked again under the lock: another run may have saved some of them meanwhile.
            known = self._known.find(batch.firsts.values(), reread=False)
            new = {
                plan: sha256
                for plan, sha256 in batch.originals.items()
                if is_new(plan, known.get(plan), job)
            }
            made = writer.write(new, known)
            ids = {plan.identity: record.pk for plan, record in (known | made).items()}
            verdicts = batch.verdicts + [
                verdict_on(plan, ids[plan.identity]) for plan in batch.plans
            ]
            self._record(verdicts)
            job.step.output.append(
                plan.output_row(record.pk, writer.files_of(plan))
                for plan, record in made.items()
                if not record.is_withheld
            )
        return Committed(len(made), verdicts, sum(record.held for record in made.values()))

    def _record(self, verdicts: list[Verdict]) -> None:
        for folder in {verdict.ref.folder for verdict in verdicts}:
            self._ledgers[folder].record([each for each in verdicts if each.ref.folder == folder])


def _without(deleted: set[Plan], batch: Staged) -> Staged:
    """Their bytes are registered all the same, which is how removal finds them."""
    gone = {plan.identity for plan in deleted}
    return Staged(
        [plan for plan in batch.plans if plan.identity not in gone],
        batch.verdicts + as_deleted([plan for plan in batch.plans if plan.identity in gone]),
        {identity: plan for identity, plan in batch.firsts.items() if identity not in gone},
        {plan: sha256 for plan, sha256 in batch.originals.items() if plan.identity not in gone},
        batch.stored,
    )


def _why_not_stored(error: Exception) -> str:
    if isinstance(error, SparkError):
        return str(error)
    logger.error("An email could not be stored.", exc_info=error)
    return f"It could not be stored ({type(error).__name__}). SPARK's log has the details."
