"""A dry run's stand-in for committing a batch."""

from collections.abc import Mapping

from core.deadline import Deadline
from ingestion.saving.commit import Committed, verdict_on
from ingestion.saving.job import Job
from ingestion.saving.known import KnownEmails
from ingestion.saving.ledger import FolderLedger, Verdict
from ingestion.saving.plan import Plan
from ingestion.verifying.foreseeing import Foresight
from records.models import SavedEmail

HOLDS_NAMED = 50


class Rehearsal:
    def __init__(
        self, job: Job, ledgers: Mapping[str, FolderLedger], known: KnownEmails, deadline: Deadline
    ) -> None:
        self._job, self._ledgers, self._known = job, ledgers, known
        self._foresight, self._holds_named = Foresight(job, deadline), 0

    def pretend(self, plans: list[Plan], new: list[Plan], verdicts: list[Verdict]) -> Committed:
        job = self._job
        self._known.pretended.update({plan.fingerprint: plan.header_key for plan in new})
        made = {plan: _imagined(plan) for plan in new}
        best = self._known.best_copies(plans).values()
        records = {plan: plan.record for plan in best if plan.record} | made
        again = not job.keeping.skip_already_saved
        due = job.handover.due_among(records, made, again) if job.handover else {}
        withheld = self._foresight.withheld([*{**made, **due}])
        going = free = [plan for plan in made if plan not in withheld]
        if job.handover:
            due = {plan: record for plan, record in due.items() if plan not in withheld}
            folders = {id: book.folder for id, book in self._ledgers.items()}
            going = job.handover.claim(due, _stored_files, folders, again)
        # A step that is tried alone hands nothing to another, and shows what it would save too.
        shown = going if job.step.run.of_workflow else list(dict.fromkeys([*free, *going]))
        with job.step.transaction():
            job.step.output.append(
                plan.output_row()
                if plan in made
                else plan.output_row(records[plan].pk, _stored_files(plan))
                for plan in shown
            )
        held = [(plan, email) for plan, email in withheld.items() if email.held]
        for plan, email in held[: max(0, HOLDS_NAMED - self._holds_named)]:
            subject = plan.email.envelope.subject[:100]
            job.step.warn(f"Would be held: {subject!r}. {email.verdict_reason}")
        self._holds_named += len(held)
        return Committed.of(made, going, [*verdicts, *map(verdict_on, plans)], len(held), job)


def _imagined(plan: Plan) -> SavedEmail:
    received = plan.record.received if plan.record else plan.received
    return SavedEmail(
        fingerprint=plan.fingerprint, received=received, dated=plan.email.envelope.dated
    )


def _stored_files(plan: Plan) -> list[int]:
    """Those of its record that the step would hand on."""
    if not plan.record:
        return []
    names = [part.name for part in plan.wanted]
    wanted = plan.record.attachments.filter(name__in=names).values_list("file", flat=True)
    return [pk for pk in wanted if pk]
