"""Tells which emails were saved before or deleted on purpose, and whether a copy counts."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime

from django.db.models import Q, QuerySet

from common.deadline import Deadline
from core import prepared
from formats.mime import Envelope
from ingestion.models import OutcomeState
from ingestion.saving.job import Job
from ingestion.saving.matching import Verdict
from ingestion.saving.plan import Plan, key_of
from ingestion.sender_checks.copies import CopyChecks
from ingestion.sender_checks.holds import HOLD_FIELDS
from ingestion.sources.base import Ref
from records.identity import MOST_WITH_A_HEADER_KEY, fingerprint_today, header_key_of
from records.models import DataObject, DeletedEmail, SavedEmail

# Tells which emails were deleted from a data object on purpose, so that none comes back.


def find_marks(plans: Collection[Plan], homes: Collection[DataObject]) -> None:
    """Give identified plans their marks. It asks nothing if `homes` had no deletion when read."""
    if not (plans and (sources := [each.pk for each in homes if each.deletions])):
        return
    alike = Q(object__in=sources, key__in={plan.key for plan in plans})
    alike |= Q(object__in=sources, fingerprint__in={plan.fingerprint for plan in plans})
    alike |= Q(object__in=sources, original__in={p.original for p in plans if p.is_stamped})
    by_hash = defaultdict(list)
    for mark in DeletedEmail.objects.filter(alike):
        for name in (mark.key, mark.original, mark.fingerprint):
            by_hash[name].append(mark)
    for plan in plans:
        marks = [*by_hash[plan.fingerprint], *(m for m in by_hash[plan.key] if _fits(plan, m))]
        # The first release left no fingerprint, but the bytes tell a copy with another arrival.
        marks += by_hash[plan.original] if plan.is_stamped else []
        # One that has a record of its own is not the one that was deleted.
        plan.marks = [] if plan.record else marks


def _fits(plan: Plan, mark: DeletedEmail) -> bool:
    """With the same key. A later parser may digest the same bytes differently."""
    same = mark.digest == plan.email.digest or mark.original == plan.original
    return same or mark.provisional or plan.provisional


COLUMNS = (
    *("key", "digest", "fingerprint", "header_key", "original", "received", "sequence"),
    "dated",
    *("object", "vault", "mailbox", "archived_at", "is_double", "run_id", "provisional", "waiting"),
    *("from_address", "verdict", "stamp", *HOLD_FIELDS),
)


def _alike(
    fingerprints: list[str], keys: list[str], header_keys: list[str], originals: list[str]
) -> QuerySet[SavedEmail]:
    alike = Q(fingerprint__in=fingerprints) | Q(key__in=keys) | Q(header_key__in=header_keys)
    return SavedEmail.objects.filter(alike | Q(original__in=originals)).only(*COLUMNS)


class Candidates:
    """The records, in any data object, that may be copies of some messages. Oldest first."""

    def __init__(self, plans: Collection[Plan]) -> None:
        records = prepared.fetch(
            _alike,
            [plan.own_fingerprint for plan in plans],
            [plan.key for plan in plans],
            [plan.header_key for plan in plans],
            [plan.original for plan in plans if plan.is_stamped],
        )
        self._by_hash: dict[str, list[SavedEmail]] = defaultdict(list)
        for record in sorted(records, key=lambda each: each.pk):
            for name in (record.fingerprint, record.key, record.header_key, record.original_id):
                self._by_hash[name].append(record)

    def having(self, *hashes: str) -> list[SavedEmail]:
        return list(dict.fromkeys(each for name in hashes for each in self._by_hash.get(name, ())))


class KnownEmails:
    def __init__(self, job: Job, deadline: Deadline) -> None:
        self._job, self._homes = job, [each.pk for each in job.homes]
        self._homes_as_read = list(job.homes)
        self.checks = CopyChecks(job, deadline)
        # By record and original, its fingerprint by today's parser. Empty if it cannot be read.
        self._today: dict[tuple[int, str], str] = {}
        # The fingerprint and header key of each email that a dry run would have saved by now.
        self.previewed: dict[str, str] = {}

    def surely_new(self, envelopes: Mapping[Ref, Envelope]) -> set[Ref]:
        """Those whose headers are like neither a saved email's nor an earlier one's."""
        hashes = {
            ref: {key_of(envelope, ref.arrival), header_key_of(envelope, ref.arrival)}
            for ref, envelope in envelopes.items()
        }
        taken, new = set(self.previewed.values()), set()
        if self._job.options.skip_already_saved:
            wanted = set().union(*hashes.values())
            alike = prepared.fetch(
                lambda keys: SavedEmail.objects.filter(
                    Q(key__in=keys) | Q(header_key__in=keys)
                ).values_list("object", "key", "header_key"),
                [*wanted],
            )
            for source, *stored in alike:
                taken.update(stored if source in self._homes else ())
        for ref, its in hashes.items():
            if taken.isdisjoint(its):
                new.add(ref)
            taken |= its
        return new

    def look_up(self, plans: list[Plan]) -> tuple[list[Plan], list[Verdict]]:
        """Identify them. Gives those that may be saved, and the verdicts on the others.

        It reads the file store and DNS, and remembers what it found for `look_again`.
        """
        self._identify(plans, reread=True)
        find_marks(plans, [*self._homes_as_read, *self._job.earlier.objects])
        for plan in plans:
            plan.deletions_seen = sum(each.deletions for each in self._homes_as_read)
        # Nothing is done with mail that was left in a vault that this run may not see.
        hidden = {p: p.record for p in plans if p.record and self._job.earlier.hide(p.record)}
        verdicts = [
            Verdict(plan.message.ref, OutcomeState.SAVED, email_id=record.pk, recorded=True)
            for plan, record in hidden.items()
        ]
        plans = [plan for plan in plans if plan not in hidden]
        failed = self.checks.check(plans)
        verdicts += [
            Verdict(plan.message.ref, OutcomeState.FAILED, why) for plan, why in failed.items()
        ]
        plans = [plan for plan in plans if plan not in failed]
        gone = {plan for plan in plans if self.checks.stays_deleted(plan)}
        verdicts += [
            Verdict(plan.message.ref, OutcomeState.DELETED) for plan in plans if plan in gone
        ]
        return [plan for plan in plans if plan not in gone], verdicts

    def look_again(self, plans: list[Plan], locked: list[DataObject]) -> bool:
        """Under the lock, as another run may have saved some. False if they need `look_up`."""
        self._homes_as_read, deletions = locked, sum(each.deletions for each in locked)
        if any(plan.deletions_seen != deletions for plan in plans):
            return False
        self._identify(plans, reread=False)
        hidden = any(plan.record and self._job.earlier.hide(plan.record) for plan in plans)
        return not (hidden or self.checks.owed(plans))

    def _identify(self, plans: Collection[Plan], *, reread: bool) -> None:
        """Give each plan its fingerprint, its stored copies and its record."""
        candidates = Candidates(plans)
        sure = {plan: self._same_as(plan, candidates, reread) for plan in plans}
        claimed = {record.fingerprint for same in sure.values() for record in same}
        guessed: dict[str, list[SavedEmail]] = {}
        for plan, same in sure.items():
            if not self._own_among(same):
                if plan.own_fingerprint not in guessed:
                    guessed[plan.own_fingerprint] = _same_by_key(plan, candidates, claimed)
                same = [*same, *guessed[plan.own_fingerprint]]
            plan.record = self._own_among(same)
            plan.left_behind = bool(
                plan.record and plan.record.vault_id in self._job.earlier.closed
            )
            first = plan.record or next(iter(same), None)
            plan.fingerprint = first.fingerprint if first else plan.own_fingerprint
            plan.copies = candidates.having(plan.fingerprint)
        self._ration_header_keys(plans, candidates)

    def _own_among(self, records: list[SavedEmail]) -> SavedEmail | None:
        earlier, current = self._job.earlier, [each for each in records if not each.archived_at]
        own = [
            e for e in current if e.object_id in self._homes and e.vault_id not in earlier.closed
        ]
        own.sort(key=lambda each: (self._homes.index(each.object_id), each.is_double))
        left = (each for each in current if earlier.keep(each))
        return (
            own[0] if own else min(left, key=lambda e: (earlier.hide(e), e.is_double), default=None)
        )

    def _same_as(self, plan: Plan, candidates: Candidates, reread: bool) -> list[SavedEmail]:
        same = candidates.having(plan.own_fingerprint)
        same += [
            each
            for each in candidates.having(plan.original)
            if plan.is_stamped or each.key == plan.key
        ]
        if not same:  # Before it is called new: an earlier parser may have read it otherwise.
            alike = candidates.having(plan.key, plan.header_key)
            same = [each for each in alike if self._reads_as(each, plan, reread)]
        return candidates.having(*(each.fingerprint for each in same))

    def _reads_as(self, record: SavedEmail, plan: Plan, reread: bool) -> bool:
        stored = record.pk, record.original_id
        if reread and stored not in self._today:
            self._today[stored] = fingerprint_today(record.original_id, record.received)
        if self._today.get(stored) == "":
            return (record.key, record.digest) == (plan.key, plan.email.digest)
        return self._today.get(stored) == plan.own_fingerprint

    def _ration_header_keys(self, plans: Iterable[Plan], candidates: Candidates) -> None:
        met: Counter[str] = Counter()
        for plan in plans:
            met[plan.header_key] += 1
            here = sum(
                each.object_id in self._homes and not each.archived_at
                for each in candidates.having(plan.header_key)
            )
            plan.keeps_header_key = here + met[plan.header_key] <= MOST_WITH_A_HEADER_KEY

    def best_copies(self, plans: Iterable[Plan]) -> dict[str, Plan]:
        """By fingerprint, the copy to save: the most trusted, then the whole, then the first."""
        copies = defaultdict(list)
        for plan in plans:
            copies[plan.fingerprint].append(plan)
        return {
            name: min(some, key=self._merit) if len(some) > 1 else some[0]
            for name, some in copies.items()
        }

    def _merit(self, plan: Plan) -> tuple[int, bool, datetime, int]:
        trust = self.checks.trust_in(plan)
        return -trust, plan.provisional, plan.received, plan.message.ref.sequence

    def is_new(self, plan: Plan) -> bool:
        """Whether it counts as a save."""
        record, job = plan.record, self._job
        if record is None or plan.completes(record):
            return True
        if record.is_held_or_rejected and self.checks.vouches(plan):
            return True
        again = not job.options.skip_already_saved and record.run_id != job.step.run.pk
        return again and not self.checks.is_less_trusted(plan)


def _same_by_key(plan: Plan, candidates: Candidates, claimed: set[str]) -> list[SavedEmail]:
    """Without content to go by, the key alone decides, for one message each."""
    for record in candidates.having(plan.key):
        if (record.provisional or plan.provisional) and record.fingerprint not in claimed:
            claimed.add(record.fingerprint)
            return candidates.having(record.fingerprint)
    return []
