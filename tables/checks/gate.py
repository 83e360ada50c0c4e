"""What the steps that keep rows back share: making a review, and what later files do to it."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.db.models import Q

from common.errors import SparkError
from common.text import as_text, fingerprint
from core import prepared
from tables.checks.corrections import Carried
from tables.combining.shares import is_stored
from tables.combining.whole import has_emails
from tables.loading.modes import LOADERS, Part, key_or_scope, parts_of
from workflows.columns import find_column
from workflows.definitions.schema import READERS, StepDefinition
from workflows.engine.gates import WAITING, corrected
from workflows.engine.step import Step
from workflows.models import LET_THROUGH, Carries, Review, ReviewQuerySet
from workflows.references import steps_named_in
from workflows.registry import ACTIONS, Action
from workflows.table import Block, Column, Row, Table, blocks_of

FINDING_COLUMNS: list[Column] = [
    {"name": "Rule", "type": "text"},
    {"name": "Problem", "type": "text"},
    {"name": "Column", "type": "text"},
    {"name": "Row", "type": "number"},
]
AFTER_FAILURE = "Steps that run after a failure cannot wait for a person."
STAYS_REJECTED = "It was rejected before. To judge it anew, reprocess that one by itself."
ALL_WAIT = "A later step takes all the rows together, so they all wait."
RIVALS_COMPARED = 200


@dataclass(eq=False)
class Case:
    """One part of a step's input, with what people have decided about it so far."""

    part: Part
    reviews: list[Review] = field(default_factory=list)
    # From reviews of the same file, as it was read before a mend.
    carried: Carried = field(default_factory=Carried)

    def blocks(self) -> Iterator[Block]:
        blocks = self.part.blocks()
        for each in self.reviews:
            blocks = corrected(blocks, list(each.corrections.all()))
        return corrected(blocks, self.carried.corrections) if self.carried.reviews else blocks

    @property
    def is_corrected(self) -> bool:
        return bool(self.reviews or self.carried.reviews)

    @property
    def identity(self) -> str:
        return fingerprint(self.part.identity)

    def digest(self) -> str:
        return _digest_of(self.blocks())

    def items(self) -> list[Row]:
        """A row for each email or file that waits with it. One with neither is the whole run."""
        first = self.part.first
        derived = (block.origin for block in self.part.blocks() if block.origin.lineage)
        rows = [first, *derived] if first.lineage else [first]
        return list(
            {(each.record, *each.files): each for row in rows for each in row.items}.values()
        )


@dataclass(eq=False)
class Together(Case):
    """All the files of a table that is to be added up."""

    cases: Sequence[Case] = ()

    def blocks(self) -> Iterator[Block]:
        return (block for each in self.cases for block in each.blocks())


def is_one_table(step: Step, files: int) -> bool:
    """Whether a later step takes the input's files together, so that none may go on alone."""
    later = [(ACTIONS[e.action], e) for e in step.later_steps() if e.action in ACTIONS]
    if files > 1 and _is_matched_with(step.definition.name, later):
        return True
    if not any(action.mixes_files for action, _ in later):
        return False
    stored, unread = is_stored(step), has_emails(step)
    for action, each in later if stored or files > 1 else ():
        unread &= each.action not in READERS
        if action.mixes_files and action.mixes_files(each.settings, stored or unread):
            return True
    return False


def _is_matched_with(name: str, later: Sequence[tuple[Action[Any], StepDefinition]]) -> bool:
    """Whether what the step of this name lets through becomes the other side of a later one."""
    names, is_its = {name}, True
    for action, each in later:
        if any(
            ref.name and ref.name in names for ref in steps_named_in(action.settings, each.settings)
        ):
            return True
        is_its = each.input in names if each.input else is_its
        if is_its := is_its and not action.starts_anew(each.settings):
            names.add(each.name)
    return False


def _digest_of(blocks: Iterable[Block]) -> str:
    """Of their cells, however those are divided."""
    columns: dict[str, Any] = {}
    for block in blocks:
        for name, cells in block.columns.items():
            columns.setdefault(name, hashlib.sha256()).update(cells.json[1:-1] + b",")
    return fingerprint({name: each.hexdigest() for name, each in columns.items()})


def _at_step(workflow: int, key: str) -> ReviewQuerySet:
    return Review.objects.filter(workflow=workflow, step__key=key)


def _rivals(workflow: int, key: str, replaced: list[int]) -> ReviewQuerySet:
    is_open = Q(state=Review.State.WAITING) | Q(state=Review.State.PENDING)
    found = _at_step(workflow, key).filter(Q(is_open, settled=False) | Q(pk__in=replaced))
    return found.exclude(email=None, file=None)


class Gate:
    """For one attempt at a step, whose input it judges. Call `finish` last."""

    def __init__(self, step: Step) -> None:
        self._step, self._waiting = step, 0
        self._place = step.run.workflow_id or 0, step.record.key
        self._kept: list[Case] = []
        self._replaced: list[int] = []
        if prepared.exists(lambda pk: Review.objects.filter(step=pk), step.record.pk):
            own = Review.objects.filter(step=step.record)
            # An attempt that died may have made these obsolete, by reviews that now go.
            self._replaced += Review.objects.filter(replaced_by__in=own).values_list(
                "pk", flat=True
            )
            with step.transaction():
                own.delete()
        self._held: dict[Case, Review | None] = {}

    @property
    def _at_this_step(self) -> ReviewQuerySet:
        return _at_step(*self._place)

    @cached_property
    def _decided(self) -> set[str]:
        found = self._at_this_step.filter(state__in=LET_THROUGH)
        return set(found.values_list("identity", flat=True))

    def decision_on(self, case: Case, **which: Any) -> Review | None:
        """An earlier one that let just these cells through, so that nobody is asked twice."""
        if case.identity not in self._decided:
            return None
        same = self._at_this_step.filter(identity=case.identity, digest=case.digest(), **which)
        others = same.exclude(pk__in=[each.pk for each in case.reviews])
        return others.filter(state__in=LET_THROUGH).order_by("pk").last()

    def recall(self, case: Case) -> Review | None:
        """Makes the corrections that people have made to it, and gives any acceptance of that."""
        while (decided := self.decision_on(case)) and decided.state == Review.State.CORRECTED:
            case.reviews.append(decided)
        if decided or case.reviews or case.identity not in self._decided:
            return decided
        made = self._at_this_step.filter(identity=case.identity, state=Review.State.CORRECTED)
        case.carried = Carried(case.blocks(), list(made.order_by("pk")))
        return self.decision_on(case, state=Review.State.ACCEPTED) if case.is_corrected else None

    def accepted_with_others(self, case: Case) -> Review | None:
        """The last that had just these cells of it, in a table that waited as a whole."""
        part = case.part
        its = {"check_results__file": part.file, "check_results__email": part.email}
        found = self._at_this_step.filter(file=None, email=None, state=Review.State.ACCEPTED, **its)
        if not (review := found.order_by("pk").last()):
            return None
        own = (e for e in Table(review.rows).blocks() if e.origin.origin == part.first.origin)
        return review if _digest_of(own) == case.digest() else None

    def stays_rejected(self, case: Case) -> bool:
        """A reprocess reads a whole ZIP or workbook, also the part that someone has rejected."""
        step, item = self._step, self._step.run.reprocessing
        if not item or item.reprocess.choice.get("emails") or item.reprocess.choice.get("files"):
            return False
        own = self._at_this_step.filter(identity=case.identity, step__turn=step.record.turn)
        own = own.exclude(reason=STAYS_REJECTED)
        last = own.filter(state__in=[*LET_THROUGH, Review.State.REJECTED]).order_by("pk").last()
        if not last or last.state != Review.State.REJECTED:
            return False
        if last.run.reprocessing_id and last.digest != case.digest():
            return False  # They rejected what that mend made of it, and not the file.
        decided = {
            name: getattr(last, name) for name in ("state", "decided_by", "decided_at", "note")
        }
        self.hold(case, last.kind, STAYS_REJECTED, **decided)
        return True

    def let_through(self, case: Case) -> None:
        self._kept.append(case)

    def hold(
        self, case: Case, kind: str, reason: str, findings: Iterable[Row] = (), **fields: Any
    ) -> Review | None:
        """A dry run makes no review."""
        step, part = self._step, case.part
        if step.scope.after_failure:
            raise SparkError(f"{part.name}: {reason} {AFTER_FAILURE}")
        self._waiting += 1
        told, review = f"{part.name}: {reason}", None
        if not step.dry_run:
            rows = step.stored_blocks(f"held{self._waiting}", part.columns, case.blocks())
            found = self._stored(list(findings))
            review = Review(
                workflow=step.run.workflow,
                run=step.run,
                step=step.record,
                rows=rows.source,
                findings=found.source if found else None,
                email_id=part.email,
                file_id=part.file,
                kind=kind,
                name=part.name,
                reason=reason,
                identity=case.identity,
                digest=case.digest(),
                rank=part.rank,
                **fields,
            )
        items = case.items()
        with step.transaction():
            if review:
                review.save()
                step.did_work()
            for each in items:
                step.record.set_aside.create(
                    title=each.title,
                    record=each.record,
                    files=each.files,
                    reason=told,
                    waits=True,
                    review=review,
                )
        what = "approval" if kind == Review.Kind.APPROVAL else "review"
        if "state" in fields:  # It is decided already.
            step.log(told)
            return review
        step.warn(f"{told} It {'would wait' if step.dry_run else 'waits'} for {what}.")
        self._held[case] = review
        return review

    def hold_all(
        self, cases: Sequence[Case], kind: str, reason: str, findings: list[Row], **fields: Any
    ) -> Review | None:
        """Or else a total would go out without a file that waits. `findings` tell which do."""
        (part,) = parts_of(self._step, [(0, Row({}))])
        whole = Together(part, cases=cases)
        return self.hold(whole, kind, f"{reason} {ALL_WAIT}", findings, **fields)

    def _stored(self, findings: list[Row]) -> Table | None:
        place = f"findings{self._waiting}"
        blocks = blocks_of(findings)
        return self._step.stored_blocks(place, FINDING_COLUMNS, blocks) if findings else None

    def finish(self, *, rewrite: bool = False) -> None:
        """Outputs what was let through."""
        step, kept = self._step, sorted(self._kept, key=lambda each: each.part.rank)
        self.supersede([*kept, *self._held])
        self._warn_later_gates()
        is_whole = sum(len(each.part) for each in kept) == len(step.input) and not self._waiting
        if is_whole and not (rewrite or any(each.is_corrected for each in kept)):
            step.pass_on(step.input)
            return
        with step.transaction():
            step.output.declare(step.input.columns)
        step.put_out(block for each in kept for block in each.blocks())
        if self._waiting:
            step.report(step.record.result | {WAITING: self._waiting}, failures=step.record.error)
            step.record.carries = step.record.carries if kept else Carries.NOTHING

    @property
    def has_rivals(self) -> bool:
        return not self._step.dry_run and prepared.exists(_rivals, *self._place, self._replaced)

    def supersede(self, cases: Sequence[Case]) -> None:
        """A waiting file is obsolete once a later one has every row that it would load."""
        if not self.has_rivals:
            return
        key, is_sure = _key_for(self._step)
        latest = (
            _rivals(*self._place, self._replaced)
            .select_related("rows", "run")
            .order_by("-rank")[:RIVALS_COMPARED]
        )
        waiting = {
            each: _keys_in(Table(each.rows).blocks(), key)
            for each in latest
            if self._may_meet(each)
        }
        for case in sorted(cases, key=lambda each: each.part.rank):
            older = [each for each in waiting if _came_before(each, case)]
            own = _keys_in(case.blocks(), key) if older else set()
            for review in older:
                if is_sure and waiting[review] and waiting[review] <= own:
                    self._make_obsolete(review, case)
                    del waiting[review]
                elif key and waiting[review] & own:
                    self._caution(review, case, key)

    def _warn_later_gates(self) -> None:
        """An earlier file may wait further on, where one that waits here cannot yet meet it."""
        step = self._step
        if not any(self._held.values()):
            return
        further = Review.objects.waiting().filter(workflow=step.run.workflow_id or 0)
        further = further.exclude(step__key=step.record.key).exclude(email=None, file=None)
        key, _ = _key_for(step)
        for review in further.select_related("rows").order_by("-rank")[:RIVALS_COMPARED]:
            later = [each for each in self._held if _came_before(review, each)]
            if key and later and self._may_meet(review):
                own = _keys_in(Table(review.rows).blocks(), key)
                for case in (each for each in later if own & _keys_in(each.blocks(), key)):
                    self._caution(review, case, key)

    def _may_meet(self, review: Review) -> bool:
        """Its page will name the later file, so that must be no more closed than it is."""
        closed = self._step.run.vaults.exclude(runs=review.run_id)
        return all(each.is_open for each in closed)

    def _make_obsolete(self, review: Review, case: Case) -> None:
        note = f"{case.part.name} came later, and has taken its place."
        with self._step.transaction():
            _rivals(*self._place, self._replaced).filter(pk=review.pk).close(
                Review.State.OBSOLETE, note, replaced_by=self._held.get(case)
            )
        self._step.log(f"{case.part.name} takes the place of {review.name}, which had waited.")

    def _caution(self, review: Review, case: Case, key: Sequence[str]) -> None:
        caution = (
            f"{case.part.name} came later, with rows for the same {', '.join(key)}. "
            "If it is a correction of this one, reject this one."
        )
        with self._step.transaction():
            Review.objects.filter(pk=review.pk).update(caution=caution)


def _came_before(review: Review, case: Case) -> bool:
    """The files of one email add to each other."""
    part = case.part
    is_beside = part.email and part.email == review.email_id
    return review.rank < part.rank and review.identity != case.identity and not is_beside


def _key_for(step: Step) -> tuple[list[str], bool]:
    """The columns that say what a row is about, and whether the workflow goes by them.

    Without a key of its own, two trades can differ only in a number, so nothing is sure.
    """
    columns, named, is_sure = step.input.columns, list[str | None](), False
    ahead = step.later_steps()
    dates = [each["name"] for each in columns if each["type"] == "date"]
    for later in ahead:
        action = ACTIONS.get(later.action)
        if action and action.sends and later.action not in LOADERS:
            break  # It would send for both files, whatever a later step makes of them.
        if later.action in LOADERS and later.settings.get("mode") in ("upsert", "replace"):
            named += (find_column(name, step.input.names) for name in key_or_scope(later.settings))
            is_sure = True
    # A history needs both files, and only a date could show that they are about the same day.
    appends = any(e.action in LOADERS and e.settings.get("mode") == "append" for e in ahead)
    if not is_sure or None in named or (appends and not dates):
        return [each["name"] for each in columns if each["type"] != "number"], False
    return list(dict.fromkeys(filter(None, [*named, *dates]))), True


def _keys_in(blocks: Iterable[Block], key: Sequence[str]) -> set[int]:
    found: set[int] = set()
    for block in blocks:
        own = [find_column(name, block.columns) for name in key]
        cells = [block.columns[name].values if name else [None] * len(block) for name in own]
        found.update(hash(tuple(map(as_text, row))) for row in zip(*cells, strict=True))
        found.update([0] if not key else ())
    return found
