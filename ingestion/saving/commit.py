"""Stores a batch's bytes, then commits its records, ledger and output together."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field

from django.db import InterfaceError, OperationalError

from core.errors import PassingError, SparkError
from files import blobs
from ingestion.models import Fate, SavedEmail
from ingestion.saving.job import Job
from ingestion.saving.known import KnownEmails
from ingestion.saving.ledger import FolderLedger, Verdict
from ingestion.saving.plan import Plan
from ingestion.saving.records import BatchWriter
from tables.objects import lock

logger = logging.getLogger(__name__)


@dataclass
class Committed:
    new: int = 0
    verdicts: list[Verdict] = field(default_factory=list)


def is_new(record: SavedEmail | None, job: Job) -> bool:
    """Whether an email that matches this record, if any, gets a record of its own."""
    if record is None:
        return True
    return not job.keeping.skip_already_saved and record.run_id != job.step.run.pk


class Committer:
    def __init__(self, job: Job, ledgers: Mapping[str, FolderLedger], known: KnownEmails) -> None:
        self._job, self._ledgers, self._known = job, ledgers, known

    def commit(self, plans: list[Plan], verdicts: list[Verdict]) -> Committed:
        """`verdicts` are for the batch's other messages. One email never sinks the rest."""
        try:
            return self._together(plans, verdicts)
        except (PassingError, OperationalError, InterfaceError):
            raise
        except Exception as error:
            if not plans:
                raise
            if len(plans) == 1:
                failed = Verdict(plans[0].message.ref, Fate.FAILED, _why_not_stored(error))
                return self._together([], [*verdicts, failed])
        total = self._together([], verdicts)
        for plan in plans:
            alone = self.commit([plan], [])
            total.new += alone.new
            total.verdicts += alone.verdicts
        return total

    def _together(self, plans: list[Plan], verdicts: list[Verdict]) -> Committed:
        job = self._job
        # A folder can hold one email twice.
        firsts = {plan.identity: plan for plan in reversed(plans)}
        unique = [plan for plan in plans if firsts[plan.identity] is plan]
        before = self._known.find(unique, reread=True)
        originals = {
            plan: blobs.sha256_of(plan.message.raw)
            for plan in unique
            if is_new(before.get(plan), job)
        }
        contents = {part.sha256: part.data for plan in unique for part in plan.wanted}
        stored = blobs.store(contents | {sha: plan.message.raw for plan, sha in originals.items()})
        with job.step.transaction():
            lock(job.target)
            blobs.register(stored)
            # Asked again under the lock: another run may have saved some of them meanwhile.
            known = self._known.find(unique, reread=False)
            new = {plan: sha for plan, sha in originals.items() if is_new(known.get(plan), job)}
            writer = BatchWriter(job, {id: book.folder.name for id, book in self._ledgers.items()})
            writer.archive([known.pop(plan) for plan in new if plan in known])
            made = writer.write(new, known)
            records = known | made
            saved = [
                Verdict(plan.message.ref, Fate.SAVED, email_id=records[firsts[plan.identity]].pk)
                for plan in plans
            ]
            self._record([*verdicts, *saved])
            job.step.output.append(
                plan.output_row(record.pk, writer.files_of(plan)) for plan, record in made.items()
            )
        return Committed(len(made), [*verdicts, *saved])

    def _record(self, verdicts: list[Verdict]) -> None:
        for folder in {verdict.ref.folder for verdict in verdicts}:
            self._ledgers[folder].record([each for each in verdicts if each.ref.folder == folder])


def _why_not_stored(error: Exception) -> str:
    if isinstance(error, SparkError):
        return str(error)
    logger.error("An email could not be stored.", exc_info=error)
    return f"It could not be stored ({type(error).__name__}). SPARK's log has the details."
