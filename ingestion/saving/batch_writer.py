"""Writes a batch of emails: records, files, labels and events. It runs inside a transaction."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from django.utils import timezone

from core import prepared
from core.inserting import insert
from core.models import Event
from files.events import files_changed, files_wanted
from files.labels import put_labels
from files.models import File
from formats.mime.envelope import automation_of
from ingestion.events import EMAIL_SAVED
from ingestion.saving.attachments import Attacher, Terms
from ingestion.saving.job import Job
from ingestion.saving.plan import Plan
from ingestion.search import index_emails
from ingestion.sender_checks.authentication import evidence_in, trusted_receiver
from ingestion.sender_checks.holds import apply_holds, raise_unless_held
from ingestion.sources.base import MailFolder
from records.models import Attachment, SavedEmail, SenderVerdict
from vaults.models import Vault
from workflows.handling.claims import take_over

NO_EVIDENCE = "It has no signature, and no result from a trusted receiver."
OF_ITS_ORIGINAL = (
    *("digest", "original", "body", "automation"),
    *("verdict", "verdict_reason", "stamp", "check_at", "check_failures"),
)


class BatchWriter:
    def __init__(self, job: Job, folders: Mapping[str, MailFolder]) -> None:
        self._job, self._folders = job, folders
        self._attacher = Attacher()
        self._file_filters = job.filter.on_files()
        self._wanted: dict[Plan, list[Attachment]] = {}
        self._receiver = trusted_receiver(job.mailbox)
        # Sound copies that workflows were waiting for. Not even a backfill is quiet on them.
        self._awaited: set[Plan] = set()
        # Those for the step's output.
        self.going_on: dict[Plan, SavedEmail] = {}

    def write(
        self, new: Collection[Plan], known: Mapping[Plan, SavedEmail]
    ) -> dict[Plan, SavedEmail]:
        """Save the new emails, and give the known ones what they lack."""
        made = {plan: self._record(plan) for plan in new}
        self._make_way([plan for plan in made if not plan.left_behind])
        self._share(known.values())
        for plan in made.keys() & known.keys():
            if plan.completes(known[plan]):
                self._complete(known[plan], made[plan])
            else:
                self._replace(plan, known[plan], made[plan])
        records = {**known, **made}
        kept = [record.pk for record in records.values() if record.pk]
        insert(record for record in made.values() if not record.pk)
        for plan, record in made.items():
            if record.verdict == SenderVerdict.VERIFIED and any(
                c.is_held_or_rejected for c in plan.copies
            ):
                take_over(record)
        rows = defaultdict(list)
        for row in prepared.fetch(
            lambda ids: Attachment.objects.filter(email__in=ids).select_related("file"), kept
        ):
            rows[row.email_id].append(row)
        attacher = self._attacher
        attacher.learn_from(
            copy for plan in records for copy in plan.copies if plan.parts and copy != records[plan]
        )
        for plan, record in records.items():
            if plan in made or record.waiting or not plan.message.waiting:
                self._attach(plan, record, rows[record.pk])
        attacher.write()
        index_emails(
            {each.pk for each in made.values()} | {row.email_id for row in attacher.new_rows}
        )
        job = self._job
        put_labels(
            [pk for plan in self._wanted for pk in self.files_of(plan)], job.labels, job.quiet
        )
        shared = [plan for plan, record in known.items() if record.mailbox_id != job.mailbox.pk]
        if shared and not job.quiet:
            files_changed([pk for plan in shared for pk in self.files_of(plan)])
        if made or attacher.new_files:
            job.step.did_work()
        again = not job.options.skip_already_saved
        due = job.handover.due_among(records, made, again) if job.handover else {}
        held_back = apply_holds(self._in_play(records, {*made, *due}), job.demand, job.quiet)
        self.going_on = {
            plan: record for plan, record in made.items() if not record.is_held_or_rejected
        }
        if job.handover:
            apart = {plan: due[plan] for plan in due if goes_apart(plan, job)}
            due = {plan: due[plan] for plan in due if plan not in apart}
            job.handover.claim(apart, self.files_of, self._folders, again, later=True)
            going = job.handover.claim(due, self.files_of, self._folders, again)
            self.going_on = {plan: records[plan] for plan in going}
            self._bring_in([plan for plan in going if plan not in made])
        use_vaults(self.going_on.values(), job)
        if not job.target.vault.is_personal:
            raise_unless_held(self._events(made), held_back)
        return made

    def _make_way(self, plans: Iterable[Plan]) -> None:
        """Another mailbox's record, in a vault that has closed, gives way to this one's copy."""
        job, copies = self._job, [copy for plan in plans for copy in plan.copies]
        if closed := [each.pk for each in copies if each.vault_id in job.earlier.closed]:
            current = job.target.emails.filter(pk__in=closed, archived_at=None)
            current.update(archived_at=timezone.now())

    def _share(self, records: Iterable[SavedEmail]) -> None:
        """Mail that also came through the data object's own vault is for all who see that."""
        job, own = self._job, self._job.vault.pk
        guests = [
            each
            for each in records
            if own == job.target.vault_id != each.vault_id
            and each.object_id == job.target.pk
            and each.mailbox_id != job.mailbox.pk
            and each.vault.is_open
        ]
        if not guests:
            return
        for record in guests:
            record.vault_id = own
        SavedEmail.objects.filter(pk__in=[each.pk for each in guests]).update(vault=own)
        File.objects.filter(attachment__email__in=guests).update(vault=own)

    def _in_play(self, records: Mapping[Plan, SavedEmail], moving: set[Plan]) -> list[SavedEmail]:
        """Those that this batch could set something off for."""
        gained = {terms.origin["email"] for _, _, terms in self._attacher.new_files}
        return [record for plan, record in records.items() if plan in moving or record.pk in gained]

    def _bring_in(self, plans: list[Plan]) -> None:
        """They were saved before, and now count as if this step had saved them."""
        job = self._job
        if plans:
            job.step.did_work()
        if not job.quiet:  # A backfill that got there first set nothing off.
            files_wanted([pk for plan in plans for pk in self.files_of(plan)])

    def _replace(self, plan: Plan, old: SavedEmail, new: SavedEmail) -> None:
        SavedEmail.objects.filter(pk=old.pk).update(archived_at=timezone.now())
        new.is_double = old.is_double and old.object_id == new.object_id
        if old.is_held_or_rejected and new.verdict == SenderVerdict.VERIFIED:
            if old.deferred.all().delete()[0] or old.handlings.needing_attention().exists():
                self._awaited.add(plan)
        else:  # Saved anew, perhaps from a copy that came later.
            new.key, new.received, new.sequence = old.key, old.received, old.sequence
            new.first_received = old.first_received
        # Other steps look at it again, and give the new record their labels and files.
        old.outcomes.all().delete()

    def _complete(self, old: SavedEmail, new: SavedEmail) -> None:
        new.pk, new.object, new.vault_id = old.pk, self._job.home_of(old), old.vault_id
        learnt = ["header_key", "dated", "provisional", "waiting", "run_id"]
        new.save(update_fields=[*OF_ITS_ORIGINAL, *learnt])
        old.attachments.filter(file=None).delete()
        old.outcomes.all().delete()

    def vouch_for(self, plan: Plan) -> None:
        """Its record has gone on unverified. From now on, this copy stands behind it."""
        record, better = plan.record, self._record(plan)
        assert record
        better.pk = record.pk
        # The text is the same, and the stored one may have been decrypted.
        better.save(update_fields={*OF_ITS_ORIGINAL, "sender"} - {"body"})
        record.refresh_from_db(fields=["original", "verdict", "stamp"])
        index_emails([record.pk])

    def files_of(self, plan: Plan) -> list[int]:
        return [row.file_id for row in self._wanted.get(plan, []) if row.file_id]

    def _place_in_order(self, plan: Plan) -> dict[str, Any]:
        """A date in the future must not outrank all that follows. It only orders such emails."""
        sequence, latest = plan.message.ref.sequence, self._job.listed_by
        if plan.received <= latest:
            return {"sequence": sequence}
        return {"first_received": latest, "sequence": sequence or int(plan.received.timestamp())}

    def _record(self, plan: Plan) -> SavedEmail:
        job, envelope = self._job, plan.email.envelope
        left = plan.record if plan.left_behind else None
        return SavedEmail(
            object=job.home_of(left) if left else job.target,
            vault_id=left.vault_id if left else job.vault.pk,
            key=plan.key,
            digest=plan.email.digest,
            fingerprint=plan.fingerprint,
            header_key=plan.header_key if plan.keeps_header_key else "",
            original_id=plan.original,
            provisional=plan.provisional,
            waiting=plan.message.waiting,
            subject=envelope.subject,
            sender=envelope.sender,
            from_address=envelope.from_address,
            to=envelope.to,
            cc=envelope.cc,
            received=plan.received,
            dated=envelope.dated,
            **self._place_in_order(plan),
            body=plan.email.text,
            message_id=envelope.message_id,
            connector=job.connector,
            account=job.account,
            folder=self._folders[plan.message.ref.folder].name,
            link=plan.message.link,
            automation=automation_of(plan.message.raw, envelope),
            mailbox=job.mailbox,
            run_id=job.step.run.pk,
            **self._evidence(plan),
        )

    def _evidence(self, plan: Plan) -> dict[str, Any]:
        signed, stamp = evidence_in(plan.message.raw, self._receiver)
        if (signed or stamp) and plan.checked and plan.checked[0]:
            return {"stamp": stamp, "verdict": plan.checked[0], "verdict_reason": plan.checked[1]}
        if signed or stamp:
            return {"stamp": stamp, "check_at": timezone.now()}
        return {"verdict": SenderVerdict.UNKNOWN, "verdict_reason": NO_EVIDENCE}

    def _attach(self, plan: Plan, record: SavedEmail, rows: list[Attachment]) -> None:
        job = self._job
        if plan.parts:
            record.object = job.home_of(record)
            origin, quiet = self._origin(plan, record), self._is_quiet(plan)
            terms = Terms(self._file_filters, origin, job.step.cause, quiet)
            self._wanted[plan] = self._attacher.attach(record, plan.parts, rows, terms)

    def _is_quiet(self, plan: Plan) -> bool:
        job, received = self._job, plan.record.received if plan.record else plan.received
        folder, handover = self._folders[plan.message.ref.folder], job.handover
        older = handover and (
            handover.is_older(received) or handover.was_migrated(plan, received, folder)
        )
        return bool(job.quiet or older) and plan not in self._awaited

    def _events(self, made: Mapping[Plan, SavedEmail]) -> list[Event]:
        cause = self._job.step.cause
        emails = [
            Event(
                kind=EMAIL_SAVED,
                key=str(record.pk),
                payload={"vault": record.vault_id, **self._origin(plan, record)},
                cause=cause,
                quiet=self._is_quiet(plan),
                pending=not self._is_quiet(plan),
            )
            for plan, record in made.items()
            if not record.waiting
        ]
        return emails + self._attacher.events()

    def _origin(self, plan: Plan, record: SavedEmail) -> dict[str, object]:
        return {
            "email": record.pk,
            "data_object": record.object_id,
            "mailbox": self._job.mailbox.name,
            "from": plan.email.envelope.sender,
            "from_address": plan.email.envelope.from_address,
            "subject": plan.email.envelope.subject,
            "received": record.received.isoformat(),
        }


def goes_apart(plan: Plan, job: Job) -> bool:
    """It gets a run of its own, or its closed vault would take the open mail's rows."""
    return plan.left_behind and job.vault.is_open


def use_vaults(records: Iterable[SavedEmail], job: Job) -> None:
    others = list({each.vault_id for each in records} - {job.vault.pk})
    for vault in prepared.fetch(lambda ids: Vault.objects.filter(pk__in=ids), others):
        job.step.uses(vault)
