"""Claiming emails and files for a workflow, in the transaction that hands them over."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from common.text import fingerprint
from core import prepared
from core.background import wake_triggers
from core.inserting import insert
from records.models import Mailbox, SavedEmail
from workflows.definitions.schema import Definition
from workflows.handling.sources import sources_of
from workflows.models import Handling, HandlingQuerySet, Review, Run, Workflow
from workflows.registry import Item

State, Cause = Handling.State, Handling.Cause

REASONS: dict[str, str] = {
    Cause.HELD: "Its sender is not verified. Release or reject it.",
    Cause.EDIT: "It is older than the edit, or the migration of its mailbox, that made it match.",
    Cause.RESTORE: "SPARK was restored from a backup, and this may have been handled after that "
    "was made. Retry it to send for it, or dismiss it to load it without sending.",
    Cause.UNDONE: "Its load was undone. Retry it to load it again, or dismiss it.",
}
REJECTED = "It was rejected."
SOUND_COPY = "It was held before its steps had finished, and a verified copy has come since."
# Mail that was written this long before a backup may not have been handled until after it.
UNHANDLED_FOR = timedelta(days=1)


def may_have_handled(workflow: Workflow, email: SavedEmail) -> bool:
    """Whether the installation that a restore replaced may have had it."""
    if not (workflow.restored_at and workflow.backed_up_at):
        return False
    # What the Mailbox lost has to be sent again, and then only its Date tells.
    gap = workflow.backed_up_at - UNHANDLED_FOR, workflow.restored_at.replace(microsecond=0)
    written = email.dated and gap[0] < email.dated < gap[1]
    return bool(email.received < workflow.restored_at or written)


@dataclass(frozen=True)
class EarlierClaims:
    """The keys that a workflow has had, and those that it is waiting for under a hold."""

    taken: Set[str] = frozenset()
    held: Set[str] = frozenset()

    def allow(self, item: Item) -> bool:
        """A hold keeps back only the copy that was held."""
        keys = {item.key, item.email.fingerprint if item.email else item.key}
        return not (keys & self.taken or (keys & self.held and item.waits_for == Cause.HELD))


def _own(workflow: int, step: str, keys: list[str]) -> HandlingQuerySet:
    return Handling.objects.filter(workflow=workflow, step=step, item__in=keys)


def _claimed(
    workflow: int, step: str, keys: list[str], run: int | None, at: datetime
) -> QuerySet[Handling, str]:
    return (
        _own(workflow, step, keys)
        .filter(run=run, updated_at=at, cause="")
        .values_list("item", flat=True)
    )


def _of_emails(workflow: int, fingerprints: list[str], only_whole: bool) -> HandlingQuerySet:
    found = Handling.objects.filter(workflow=workflow, fingerprint__in=fingerprints)
    return found.filter(item=F("fingerprint")) if only_whole else found


def _held(workflow: int, fingerprints: list[str]) -> HandlingQuerySet:
    return _of_emails(workflow, fingerprints, only_whole=False).filter(cause=Cause.HELD)


def _fingerprints(items: Sequence[Item]) -> list[str]:
    return list({item.email.fingerprint for item in items if item.email})


class Claimant:
    """A workflow's trigger, or one of its saves, at work on one mailbox."""

    def __init__(
        self,
        workflow: Workflow,
        definition: Definition,
        step: str,
        mailbox: Mailbox | None,
        turn: str = "",
        variant: str = "",
    ) -> None:
        self._variant = variant
        self.workflow, self._step, self._mailbox, self._turn = workflow, step, mailbox, turn
        self._others = Q(pk__in=[])
        for source in sources_of(definition):
            self._others |= source.claims & ~Q(step=step)

    @property
    def emails(self) -> HandlingQuerySet:
        """The claims that keep an email from it, by their `fingerprint`.

        It inherits from a step that is gone, and a copy from another mailbox is nothing new.
        Only another step on the same mailbox, which has its own work to do, does not count.
        """
        beside = self._others & Q(mailbox=self._mailbox)
        if self._variant:  # The step's other turns are as good as other steps.
            beside |= Q(step=self._step, mailbox=self._mailbox) & ~Q(
                variant__in=["", self._variant]
            )
        return self.workflow.handlings.exclude(fingerprint="").exclude(beside)

    def key_of(self, email: SavedEmail) -> str:
        return fingerprint(email.fingerprint, self._variant) if self._variant else email.fingerprint

    def earlier_claims(self, items: Sequence[Item]) -> EarlierClaims:
        own = self.workflow.pk, self._step, [item.key for item in items]
        # Each file of an email is an item of its own.
        are_files = any(item.file for item in items)
        whole = self.workflow.pk, _fingerprints(items), are_files
        if not (prepared.exists(_own, *own) or prepared.exists(_of_emails, *whole)):
            return EarlierClaims()
        of_emails = self.emails & _of_emails(*whole)
        if are_files:
            of_emails = of_emails.exclude(self._others)
        had = [
            *_own(*own).values_list("item", "cause"),
            *of_emails.values_list("fingerprint", "cause"),
        ]
        taken = {key for key, cause in had if cause != Cause.HELD}
        still_held = {key for key, cause in had if cause == Cause.HELD}
        return EarlierClaims(taken, still_held)

    def claim(
        self,
        items: Sequence[Item],
        run: Run | None,
        *,
        again: bool = False,
        earlier: EarlierClaims | None = None,
    ) -> set[str]:
        """Gives the keys of those that go on now, in `run`. With no run, they wait for one each.

        With `again`, also those that it has had before. `earlier` saves asking for them twice.
        """
        earlier = EarlierClaims() if again else earlier or self.earlier_claims(items)
        firsts = list({item.key: item for item in reversed(items)}.values())[::-1]
        if not (new := list(filter(earlier.allow, firsts))):
            return set()
        keys, now = [item.key for item in new], timezone.now()
        own = self.workflow.pk, self._step, keys
        # Or releasing the copy that was held would hand the email over a second time.
        if prepared.exists(_held, self.workflow.pk, _fingerprints(new)):
            self.emails.filter(item__in=keys, cause=Cause.HELD).delete()
        if again:
            _own(*own).delete()
        rows = [self._row(item, run, now) for item in new]
        insert(rows, ignore_conflicts=True)
        # The constraint has dropped any that another run claimed meanwhile.
        return set(prepared.fetch(_claimed, *own, run.pk if run else None, now))

    def _row(self, item: Item, run: Run | None, now: datetime) -> Handling:
        going = State.RUNNING if run else State.WAITING
        rejected = bool(item.email and item.email.rejected)
        stopped = State.DISMISSED if rejected else State.ATTENTION
        return Handling(
            workflow=self.workflow,
            step=self._step,
            item=item.key,
            state=stopped if item.waits_for else going,
            cause=item.waits_for,
            reason=REASONS.get(item.waits_for, ""),
            run=run,
            turn=self._turn,
            variant=self._variant,
            started=bool(run and not item.waits_for),
            email_id=item.email.pk if item.email else None,
            fingerprint=item.email.fingerprint if item.email else "",
            mailbox=self._mailbox,
            file_id=item.file,
            files=list(item.files),
            updated_at=now,
        )


def _held_for(email: SavedEmail) -> HandlingQuerySet:
    return Handling.objects.filter(email=email, cause=Cause.HELD).needing_attention()


def let_go(email: SavedEmail) -> None:
    """It is no longer held, so each workflow that waited for it gets it."""
    if _held_for(email).move(State.WAITING, cause="", reason=""):
        wake_triggers()


def rejected(email: SavedEmail) -> None:
    unfinished = email.handlings.filter(state__in=[State.ATTENTION, State.WAITING])
    unfinished.move(State.DISMISSED, reason=REJECTED)
    email.reviews.filter(settled=False).close(Review.State.WITHDRAWN, "Its email was rejected.")


def take_over(sound: SavedEmail) -> None:
    """What was left undone for a held copy can be retried with this one.

    The files stay those that the earlier passes had, so that none of their effects is repeated.
    """
    held_back = SavedEmail.objects.held_or_rejected().filter(vault=sound.vault_id)
    stuck = Handling.objects.filter(email__in=held_back.filter(fingerprint=sound.fingerprint))
    stuck = stuck.filter(Q(state=State.ATTENTION) | Q(reason=REJECTED)).exclude(cause=Cause.HELD)
    stuck.move(State.ATTENTION, email=sound, cause=Cause.FAILED, reason=SOUND_COPY)


def load_undone(run: Run, email: int | None, file: int | None) -> None:
    """The email or file that this run loaded from is no longer done."""
    about = Q(email=email) if email else Q(file=file or 0)
    # A reprocess may have made the load without taking the claim, or the other way round.
    reprocessed = Q() if run.reprocessing_id else Q(run__reprocessing__isnull=False)
    its = Q(run__in=run.passes) | (Q(workflow=run.workflow_id or 0) & reprocessed)
    found = list(Handling.objects.filter(about, its).select_for_update(of=["self"]))
    # An email may have been split into its files since.
    own = [each for each in found if file and each.file_id == file]
    for each in own or [each for each in found if not each.file_id] or found:
        is_open = each.state not in (State.DONE, State.DISMISSED)
        whole = not file or (is_open and not each.failed_files)
        left = each.failed_files if is_open else []
        Handling.objects.filter(pk=each.pk).move(
            State.RUNNING if each.state == State.RUNNING else State.ATTENTION,
            cause=Cause.UNDONE,
            reason=REASONS[Cause.UNDONE],
            failed_files=[] if whole else list(dict.fromkeys([*left, file])),
        )
