"""Writes a batch of emails: records, files, labels and events. It runs inside a transaction."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from django.utils import timezone

from core.models import Event
from core.text import fingerprint
from files.labels import put_labels
from files.mime.automation import automation_of
from ingestion.models import Deferred
from ingestion.saving.attaching import Attacher, Terms
from ingestion.saving.job import Job
from ingestion.saving.plan import Plan
from ingestion.search import index_emails
from ingestion.verifying.gates import withhold
from ingestion.verifying.holds import raise_unless_held
from ingestion.verifying.stamps import evidence_in, trusted_receiver
from records.models import Attachment, SavedEmail, SenderVerdict

EMAIL_SAVED = "email.saved"
EMAIL_RECEIVED = "email.received"
NO_EVIDENCE = "It has no signature, and no result from a trusted receiver."


class BatchWriter:
    def __init__(self, job: Job, folder_names: Mapping[str, str]) -> None:
        self._job, self._folder_names = job, folder_names
        self._attacher = Attacher(job.target.vault_id)
        self._file_filters = job.filter.on_files()
        self._wanted: dict[Plan, list[Attachment]] = {}
        self._receiver = trusted_receiver(job.mailbox)

    def write(
        self, originals: Mapping[Plan, str], known: Mapping[Plan, SavedEmail]
    ) -> dict[Plan, SavedEmail]:
        """Save each email that has an original here, and give the known ones what they lack."""
        made = {plan: self._record(plan, original) for plan, original in originals.items()}
        for plan in made.keys() & known.keys():
            if plan.completes(known[plan]):
                self._complete(known[plan], made[plan])
            else:
                self._archive(known[plan])
        kept = [record.pk for record in {**known, **made}.values() if record.pk]
        SavedEmail.objects.bulk_create(record for record in made.values() if not record.pk)
        rows = defaultdict(list)
        for row in Attachment.objects.filter(email__in=kept).select_related("file"):
            rows[row.email_id].append(row)
        for plan, record in {**known, **made}.items():
            if plan in made or record.waiting or not plan.message.waiting:
                self._attach(plan, record, rows[record.pk])
        attacher = self._attacher
        attacher.write()
        index_emails(
            {each.pk for each in made.values()} | {row.email_id for row in attacher.new_rows}
        )
        job = self._job
        put_labels(
            [pk for plan in self._wanted for pk in self.files_of(plan)], job.labels, job.quiet
        )
        if made or attacher.new_files:
            job.step.did_work()
        withheld = withhold(self._in_play(made, known), job.target, job.demand, job.quiet)
        self._defer_output(made)
        if not job.target.vault.is_personal:
            raise_unless_held(self._events(made) + self._for_watcher({**known, **made}), withheld)
        return made

    def _in_play(
        self, made: Mapping[Plan, SavedEmail], known: Mapping[Plan, SavedEmail]
    ) -> list[SavedEmail]:
        """Those that this batch could set something off for."""
        gained = {terms.origin["email"] for _, _, terms in self._attacher.new_files}
        return [
            record
            for plan, record in {**known, **made}.items()
            if plan in made or self._job.watcher or record.pk in gained
        ]

    def _defer_output(self, made: Mapping[Plan, SavedEmail]) -> None:
        step = self._job.step
        if step.run.of_workflow and not self._job.watcher:
            Deferred.objects.bulk_create(
                Deferred(
                    email=record,
                    step=step.record,
                    details={"names": [p.name for p in plan.wanted], "files": self.files_of(plan)},
                )
                for plan, record in made.items()
                if record.held
            )

    def _archive(self, record: SavedEmail) -> None:
        SavedEmail.objects.filter(pk=record.pk).update(archived_at=timezone.now())
        if record.held:  # This step goes on with the new record only.
            step = self._job.step
            same = {"step__run__workflow": step.run.workflow_id, "step__path": step.record.path}
            record.deferred.filter(**same).delete()
        # Other steps look at it again, and give the new record their labels and files.
        record.outcomes.all().delete()

    def _complete(self, old: SavedEmail, new: SavedEmail) -> None:
        new.pk = old.pk
        learnt = ["digest", "original", "body", "automation", "provisional", "waiting", "run_id"]
        learnt += ["verdict", "verdict_reason", "stamp", "check_at", "check_failures"]
        new.save(update_fields=learnt)
        old.attachments.filter(file=None).delete()
        old.outcomes.all().delete()

    def files_of(self, plan: Plan) -> list[int]:
        return [row.file_id for row in self._wanted.get(plan, []) if row.file_id]

    def _record(self, plan: Plan, original: str) -> SavedEmail:
        job, envelope = self._job, plan.email.envelope
        return SavedEmail(
            object=job.target,
            key=plan.key,
            digest=plan.email.digest,
            fingerprint=fingerprint(plan.key, plan.email.digest),
            original_id=original,
            provisional=plan.provisional,
            waiting=plan.message.waiting,
            subject=envelope.subject,
            sender=envelope.sender,
            from_address=envelope.from_address,
            to=envelope.to,
            cc=envelope.cc,
            received=plan.received,
            sequence=plan.message.ref.sequence,
            body=plan.email.text,
            message_id=envelope.message_id,
            connector=job.connector,
            account=job.account,
            folder=self._folder_names[plan.message.ref.folder],
            link=plan.message.link,
            automation=automation_of(plan.message.raw, envelope),
            mailbox=job.mailbox,
            run_id=job.step.run.pk,
            **self._evidence(plan),
        )

    def _evidence(self, plan: Plan) -> dict[str, Any]:
        signed, stamp = evidence_in(plan.message.raw, self._receiver)
        if signed or stamp:
            return {"stamp": stamp, "check_at": timezone.now()}
        return {"verdict": SenderVerdict.UNKNOWN, "verdict_reason": NO_EVIDENCE}

    def _attach(self, plan: Plan, record: SavedEmail, rows: list[Attachment]) -> None:
        job = self._job
        if plan.parts:
            terms = Terms(self._file_filters, self._origin(plan, record), job.step.cause, job.quiet)
            identity = job.mailbox.pk, job.target.name, record.key, record.digest
            self._wanted[plan] = self._attacher.attach(record, plan.parts, rows, terms, identity)

    def _events(self, made: Mapping[Plan, SavedEmail]) -> list[Event]:
        job, cause = self._job, self._job.step.cause
        emails = [
            Event(
                kind=EMAIL_SAVED,
                key=str(record.pk),
                payload={"vault": job.target.vault_id, **self._origin(plan, record)},
                cause=cause,
                quiet=job.quiet,
                pending=not job.quiet,
            )
            for plan, record in made.items()
            if not record.waiting
        ]
        return emails + self._attacher.events()

    def _for_watcher(self, records: Mapping[Plan, SavedEmail]) -> list[Event]:
        """Also for an email that another workflow saved first. Oldest first, as they are run."""
        job = self._job
        return [
            Event(
                kind=EMAIL_RECEIVED,
                key=fingerprint(job.watcher, record.key, record.digest),
                payload={"workflow": job.watcher, "email": record.pk, "files": self.files_of(plan)},
            )
            for plan, record in sorted(records.items(), key=lambda item: _by_delivery(item[0]))
            if job.watcher and not plan.message.waiting
        ]

    def _origin(self, plan: Plan, record: SavedEmail) -> dict[str, object]:
        return {
            "email": record.pk,
            "data_object": self._job.target.pk,
            "mailbox": self._job.mailbox.name,
            "from": plan.email.envelope.sender,
            "from_address": plan.email.envelope.from_address,
            "subject": plan.email.envelope.subject,
            "received": plan.received.isoformat(),
        }


def _by_delivery(plan: Plan) -> tuple[datetime, int]:
    return plan.received, plan.message.ref.sequence
