"""All that needs attention as one list: reviews, workflows' items, held mail and unsaved mail.

The page, the command, the API and MCP all read it and act on it here.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from django.db.models import Count, Exists, OuterRef, Q, QuerySet, Subquery, Value
from pydantic import Field

from common.errors import InvalidInput, SparkError
from common.iterables import batched
from core import prepared
from core.accounts.actor import Actor
from core.models import Scope
from core.output import Output, UtcTime
from ingestion.explorer import saving
from ingestion.models import Listed, Outcome
from ingestion.sender_checks.review import held_emails
from records.models import Attachment, SavedEmail
from workflows.handling import attention, bulk
from workflows.handling.claims import REASONS, Cause
from workflows.models import IN_REVIEW, Handling, HandlingQuerySet, Review, ReviewQuerySet
from workflows.reviews.deciding import waiting_for

UNSAVED = "unsaved"
CAUSES: dict[str, str] = {
    Cause.CHECK: "Waits for review",
    Cause.APPROVAL: "Awaits approval",
    Cause.FAILED: "Failed",
    Cause.UNDONE: "Load undone",
    Cause.EDIT: "Matches since an edit",
    Cause.RESTORE: "Uncertain after a restore",
    Cause.HELD: "Held",
    UNSAVED: "Not saved",
}
# How the ids of each part of the list begin, in its order.
PREFIXES = REVIEW, ITEM, HELD, NOT_SAVED = "review-", "", "held-", "unsaved-"
ID_PATTERN = "^(review-|held-|unsaved-)?([0-9]{1,18})$"
# Whoever asks holds one of the web server's threads.
RETRIED_A_REQUEST = 1000
DESCRIBED_AT_ONCE = 500
GONE = "It needs no attention any more. Someone may have dealt with it."
IS_HELD = "Held mail is released or rejected instead."
IS_A_DECISION = (
    "It waits after an edit or a restore, so a retry could send for old mail, or send again. "
    "Check what went out, then give its id or its cause."
)
IS_IN_REVIEW = "It waits for a decision. Accept or reject it instead."
_DECISIONS = Q(cause__in=attention.DECISIONS, workflow__isnull=False)


class AttentionEntry(Output):
    id: str = Field(description="For retry and dismiss.")
    cause: str = Field(description=f"One of: {', '.join(CAUSES)}.")
    title: str = Field(description="The file that is at fault, or else the email.")
    reason: str
    at: UtcTime | None
    workflow: str = ""
    workflow_id: int | None = None
    run: int | None = None
    review: int | None = Field(default=None, description="Its id, if it waits for a decision.")
    subject: str | None = None
    record: int | None = Field(default=None, description="The saved email's id.")
    files: list[int] = Field(default=[], description="Their ids.")
    file_names: list[str] = []
    mailbox: str | None = Field(default=None, description="Of an email that is not saved.")
    folder: str | None = None
    message: str | None = Field(default=None, description="Its id in that folder.")


@dataclass(frozen=True)
class Group:
    """The items of one workflow that have one cause."""

    workflow_id: int | None
    workflow: str | None
    cause: str
    count: int


def _place_of(id: str) -> tuple[int, int]:
    """Its part of the list, and its row there."""
    if not (found := re.fullmatch(ID_PATTERN, id)):
        raise InvalidInput(f"{id[:40]!r} is not the id of anything on the list.", field="ids")
    return PREFIXES.index(found[1] or ""), int(found[2])


@dataclass(frozen=True)
class AttentionList:
    """What one person may see of it, narrowed by any of these filters."""

    actor: Actor
    workflow: int | None = None
    cause: str = ""
    run: int | None = None
    ids: Sequence[str] | None = None
    seen_at: datetime | None = None  # Leaves out items that came after a page was shown.
    without_decisions: bool = False
    names_decisions: bool = False  # Those that it leaves are given as refused.

    @property
    def items(self) -> HandlingQuerySet:
        listed_as_held = Q(cause=Cause.HELD, email__held=True, email__archived_at=None)
        given = {
            "workflow": self.workflow,
            "cause": self.cause or None,
            "run": self.run,
            "updated_at__lte": self.seen_at,
        }
        filters = {name: value for name, value in given.items() if value is not None}
        found = attention.needing_attention(self.actor).filter(self._chosen(ITEM), **filters)
        if self.without_decisions:
            found = found.exclude(_DECISIONS)
        return found.exclude(listed_as_held).exclude(cause__in=IN_REVIEW)

    @property
    def reviews(self) -> ReviewQuerySet:
        if self.cause not in ("", *IN_REVIEW):
            return Review.objects.none()
        given = {"workflow": self.workflow, "run": self.run}
        filters = {name: value for name, value in given.items() if value is not None}
        found = waiting_for(self.actor).filter(self._chosen(REVIEW), **filters)
        approvals = Q(kind=Review.Kind.APPROVAL)
        kinds: dict[str, Q] = {"": Q(), Cause.CHECK: ~approvals, Cause.APPROVAL: approvals}
        return found.filter(kinds[self.cause]).select_related("email", "file").defer("email__body")

    @property
    def held(self) -> QuerySet[SavedEmail]:
        """Each email once, as one decision serves all its records in a vault."""
        if self.cause not in ("", Cause.HELD):
            return SavedEmail.objects.none()
        # One that is about to get its verdict needs nobody yet.
        held = held_emails(self.actor).exclude(verdict="", check_failures=0)
        same = {"fingerprint": OuterRef("fingerprint")}
        earlier = held.filter(vault=OuterRef("vault"), pk__lt=OuterRef("pk"), **same)
        found = held.filter(self._chosen(HELD), ~Exists(earlier))
        for name, value in ("workflow", self.workflow), ("run", self.run):
            if value is not None:
                found = found.filter(Exists(_holds(self.actor).filter(**same, **{name: value})))
        return found.order_by("pk")

    @property
    def unsaved(self) -> QuerySet[Outcome]:
        if self.cause not in ("", UNSAVED) or self.workflow is not None or self.run is not None:
            return Outcome.objects.none()
        listed = Listed.objects.filter(
            folder=OuterRef("ledger__folder"), provider_id=OuterRef("provider_id")
        )
        found = saving.failures_for(self.actor).filter(self._chosen(NOT_SAVED), dismissed=False)
        dated = found.annotate(received=Subquery(listed.values("received")))
        return dated.select_related("ledger__folder__mailbox__connection").order_by("pk")

    def _chosen(self, prefix: str) -> Q:
        if self.ids is None:
            return Q()
        return Q(pk__in=[pk for own, pk in map(_place_of, self.ids) if PREFIXES[own] == prefix])

    @property
    def _parts(self) -> list[tuple[QuerySet[Any], Callable[[Sequence[Any]], list[AttentionEntry]]]]:
        return [
            (self.reviews, _of_reviews),
            (self.items, _of_items),
            (self.held, self._of_held),
            (self.unsaved, _of_unsaved),
        ]

    @cached_property
    def counts(self) -> list[int]:
        """Of reviews, items, held emails and unsaved ones."""
        in_use, parts = prepared.fetch(_parts_in_use), ("reviews", "items", "held", "unsaved")
        return [getattr(self, name).count() if name in in_use else 0 for name in parts]

    @property
    def count(self) -> int:
        return sum(self.counts)

    def groups(self) -> list[Group]:
        by = ("workflow", "workflow__name", "cause")
        found = self.items.values_list(*by).annotate(Count("pk")).order_by(*by[1:])
        reviews = self.reviews.values_list("workflow", "workflow__name", "kind")
        waiting = Counter((pk, name, Review(kind=kind).cause) for pk, name, kind in reviews)
        return [Group(*key, n) for key, n in waiting.items()] + [Group(*each) for each in found]

    def __getitem__(self, stretch: slice) -> list[AttentionEntry]:
        start, stop, found = stretch.start, stretch.stop, []
        for (rows, describe), count in zip(self._parts, self.counts, strict=True):
            if start < count and stop > 0:
                found += describe(list(rows[max(start, 0) : stop]))
            start, stop = start - count, stop - count
        return found

    def after(self, id: str, most: int) -> list[AttentionEntry]:
        """From the start if `id` is empty. Entries that leave the list shift no later page."""
        first, last = _place_of(id or f"{REVIEW}0")
        found: list[AttentionEntry] = []
        for rows, describe in self._parts[first:]:
            found += describe(list(rows.filter(pk__gt=last)[: most - len(found)]))
            last = 0
        return found

    def __iter__(self) -> Iterator[AttentionEntry]:
        last = ""
        while some := self.after(last, DESCRIBED_AT_ONCE):
            yield from some
            last = some[-1].id

    def _of_held(self, emails: Sequence[SavedEmail]) -> list[AttentionEntry]:
        holds: dict[str, dict[str, int | None]] = defaultdict(dict)
        files: dict[int, dict[int, str]] = defaultdict(dict)
        waiting = _holds(self.actor).filter(fingerprint__in=[each.fingerprint for each in emails])
        for key, name, run in waiting.values_list("fingerprint", "workflow__name", "run"):
            holds[key][name] = run
        parts = Attachment.objects.filter(email__in=emails, file__isnull=False)
        for email, file, name in parts.values_list("email", "file", "name"):
            files[email][file] = name
        return [
            AttentionEntry(
                id=f"held-{each.pk}",
                cause=Cause.HELD.value,
                title=each.subject,
                reason=f"{each.verdict_reason} {REASONS[Cause.HELD]}".strip(),
                at=each.received,
                workflow=", ".join(sorted(holds[each.fingerprint])),
                run=next(filter(None, holds[each.fingerprint].values()), None),
                subject=each.subject,
                record=each.pk,
                files=list(files[each.pk]),
                file_names=list(files[each.pk].values()),
            )
            for each in emails
        ]

    def retry(self, most: int | None = None) -> bulk.BulkResult:
        passed_over = self._passed_over()
        result = bulk.retry_each(self.items, self.actor, most)
        result.refused |= passed_over
        by_ledger = defaultdict(list)
        for failure in self.unsaved:
            by_ledger[failure.ledger_id].append(failure)
        for failures in by_ledger.values():
            for some in batched(failures, RETRIED_A_REQUEST):
                if most is not None and result.count >= most:
                    result.left += len(some)
                elif self._may_save(some, result):
                    self._save_again(some, result)
        return result

    def _save_again(self, failures: Sequence[Outcome], result: bulk.BulkResult) -> None:
        try:
            result.runs += saving.retry(self.actor, failures)
            result.count += len(failures)
        except SparkError as error:
            result.refuse([_id_of(each) for each in failures], error)

    def dismiss(self) -> bulk.BulkResult:
        passed_over = self._passed_over()
        result = bulk.dismiss_each(self.items, self.actor)
        result.refused |= passed_over
        if self._may_save(failures := list(self.unsaved), result):
            for failure in failures:
                saving.dismiss_failure(failure, self.actor)
            result.count += len(failures)
        return result

    def _may_save(self, failures: Sequence[Outcome], result: bulk.BulkResult) -> bool:
        try:
            self.actor.require(Scope.SAVE)
        except SparkError as error:
            result.refuse([_id_of(each) for each in failures], error)
            return False
        return True

    def _passed_over(self) -> dict[str, list[str]]:
        """By reason, the ids that were asked for and are not retried or dismissed."""
        found: dict[str, list[str]] = {}
        if self.without_decisions and self.names_decisions:
            left = replace(self, without_decisions=False).items.filter(_DECISIONS)
            if ids := [str(pk) for pk in left.values_list("pk", flat=True)]:
                found[IS_A_DECISION] = ids
        listed = {_place_of(each.id): each for each in self} if self.ids else {}
        for id in dict.fromkeys(self.ids or ()):
            entry = listed.get(_place_of(id))
            if not entry or entry.id.startswith((HELD, REVIEW)):
                why = GONE if not entry else IS_IN_REVIEW if entry.review else IS_HELD
                found.setdefault(why, []).append(id)
        return found


def _parts_in_use() -> QuerySet[Any, str]:
    """Those that may have anything. Every page asks, and four small indexes can tell."""
    signs: dict[str, QuerySet[Any]] = {
        "reviews": Review.objects.waiting(),
        "items": Handling.objects.needing_attention(),
        "held": SavedEmail.objects.ever_held().filter(held=True),
        "unsaved": Outcome.objects.filter(retry_at__isnull=False, dismissed=False),
    }
    first, *others = (
        rows.annotate(part=Value(name)).order_by().values_list("part", flat=True)
        for name, rows in signs.items()
    )
    return first.union(*others)


def count_for(actor: Actor) -> int:
    return AttentionList(actor).count


def choose(
    actor: Actor, ids: Sequence[str], workflow: int | None, cause: str, everything: bool
) -> AttentionList:
    """What a command or a request acts on. Naming nothing never means everything."""
    if not (ids or workflow is not None or cause or everything):
        raise InvalidInput("Say which: give ids, a workflow, a cause, or all.", field="ids")
    unnamed = not (ids or cause)
    return AttentionList(
        actor, workflow, cause, ids=ids or None, without_decisions=unnamed, names_decisions=True
    )


def _holds(actor: Actor) -> HandlingQuerySet:
    waiting = Handling.objects.needing_attention().visible_to(actor)
    return waiting.filter(cause=Cause.HELD, workflow__isnull=False)


def _of_items(items: Sequence[Handling]) -> list[AttentionEntry]:
    names = attention.names_of_files(items)
    return [
        AttentionEntry(
            id=str(each.pk),
            cause=each.cause,
            title=attention.title_of(each, names),
            reason=each.reason,
            at=each.updated_at,
            workflow=attention.workflow_name(each),
            workflow_id=each.workflow_id,
            run=each.run_id,
            subject=each.email.subject if each.email else None,
            record=each.email_id,
            files=each.files_left,
            file_names=attention.file_names(each, names),
        )
        for each in items
    ]


def _of_reviews(reviews: Sequence[Review]) -> list[AttentionEntry]:
    return [
        AttentionEntry(
            id=f"{REVIEW}{each.pk}",
            cause=each.cause,
            title=each.name,
            reason=f"{each.reason} {each.caution}".strip(),
            at=each.created_at,
            workflow=each.run.name,
            workflow_id=each.workflow_id,
            run=each.run_id,
            review=each.pk,
            subject=each.email.subject if each.email else None,
            record=each.email_id,
            files=[each.file.pk] if each.file else [],
            file_names=[each.file.name] if each.file else [],
        )
        for each in reviews
    ]


def _id_of(failure: Outcome) -> str:
    return f"unsaved-{failure.pk}"


def _of_unsaved(failures: Sequence[Any]) -> list[AttentionEntry]:
    return [
        AttentionEntry(
            id=_id_of(each),
            cause=UNSAVED,
            title=" · ".join(filter(None, [f"An email in {folder.mailbox.name}", folder.name])),
            reason=each.reason,
            at=each.received,
            mailbox=folder.mailbox.name,
            folder=folder.name,
            message=each.provider_id,
        )
        for each in failures
        for folder in [each.ledger.folder]
    ]
