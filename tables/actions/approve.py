"""Approve: each email or file, or else the whole table, waits for someone who is named."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any, Literal, Self

from django.db.models import Q
from django.utils import timezone
from pydantic import Field, model_validator

from common.errors import InvalidInput, listed
from common.schema import Duration, Schema, advanced, length_of
from common.text import counted
from core.accounts.actor import Actor
from core.models import Scope, User
from tables.checks.gate import Case, Gate, is_one_table
from tables.loading.modes import parts_of
from vaults import policy
from workflows.access import vaults_of_run
from workflows.engine.step import Step
from workflows.handling.effects import WHOLE_RUN, part_of
from workflows.models import Carries, Correction, Review, Sending
from workflows.references import UsersRef
from workflows.registry import ACTIONS, Action
from workflows.reviews.deciding import approvers_of
from workflows.reviews.events import APPROVE as APPROVE_NAME
from workflows.table import Row, Source
from workflows.tags import Template

LINES_SHOWN = 10
NOBODY_CAN = (
    "Nobody can approve it now: each approver had a hand in it, has left, or may not see its "
    "vault. Reject it, name someone else in the step, and run it again."
)


class ApproveSettings(Schema):
    by: UsersRef = Field(
        [],
        max_length=50,
        title="Approvers",
        description="User names. Any one of them decides.",
        json_schema_extra={"picker": "user"},
    )
    role: Literal["admin", "editor", "viewer"] | None = Field(
        None, title="Or anyone who is", description="A higher role counts too."
    )
    message: Template = Field(
        "",
        title="Message",
        description="What they are asked, such as: Pay {{Amount}} to {{IBAN}}.",
        json_schema_extra={"multiline": True},
    )
    deadline: Duration = Field(
        "", title="Deadline", description="Such as 4h. After that long, the step fails."
    )
    remind_every: Duration = advanced(
        "1d", "Remind every", "Sooner if half the time to the deadline is less.", min_length=1
    )
    allow_own: bool = advanced(
        False,
        "Allow approving one's own work",
        "For whoever started the run, corrected its rows or wrote this version.",
    )

    @model_validator(mode="after")
    def _names_someone(self) -> Self:
        if not (self.by or self.role):
            raise ValueError("Say who approves: give user names, a role or both")
        return self


def _check(settings: ApproveSettings, actor: Actor) -> None:
    known = User.objects.filter(username__in=settings.by, deleted=False)
    if unknown := set(settings.by) - set(known.values_list("username", flat=True)):
        raise InvalidInput(f"There is no user {listed(unknown)}. Add them under Users.", field="by")


def _starts(step: Step) -> Iterator[tuple[int, Row]]:
    """Rows that stem from an email's own row count as read from that email."""
    if step.input.carries != Carries.ITEMS:
        yield 0, Row({})
        return
    place = 0
    for block in step.blocks():
        row = block.origin
        if not row.source and part_of(row) != WHOLE_RUN:
            for at, each in enumerate(block, place):
                file = None if each.is_email else [*each.files, None][0]
                whole = replace(each, files=each.files if file else [])
                yield at, replace(whole, source=Source(file, each.title or "(no subject)", "", 0))
        else:
            yield place, row
        place += len(block)


def _message(settings: ApproveSettings, step: Step, case: Case) -> str:
    count = len(case.part)
    if not settings.message:
        return f"Approve {counted(count, 'row')}." if count else "Approve this run."
    if not step.tags.needs_rows(settings.message):
        return step.tags.render(settings.message)
    rows = enumerate(islice(chain.from_iterable(case.blocks()), LINES_SHOWN), 1)
    lines = [step.tags.render(settings.message, row, number) for number, row in rows]
    more = [f"And {counted(count - LINES_SHOWN, 'more row')}."] * (count > LINES_SHOWN)
    return "\n".join([*lines, *more])


def _had_a_hand(step: Step, case: Case) -> set[int]:
    run = step.run
    by_hand = run.passes.filter(trigger="manual").values_list("user", flat=True)
    about = Q(review__run__in=run.passes) | Q(
        review__workflow=run.workflow_id, review__identity=case.identity
    )
    if case.part.file:
        about &= Q(review__file=case.part.file) | Q(review__file=None)
    correctors = Correction.objects.filter(about).values_list("user", flat=True)
    authors = [run.version and run.version.author_id]
    authors += (each.user.pk for each in step.scope.authors if each.user)
    return {pk for pk in chain(by_hand, correctors, authors) if pk}


def _terms(settings: ApproveSettings) -> dict[str, Any]:
    every, allowed = length_of(settings.remind_every), settings.deadline
    return {
        "role": settings.role or "",
        "deadline": timezone.now() + length_of(allowed) if allowed else None,
        "remind_every": min(every, length_of(allowed) / 2) if allowed else every,
    }


def _ask(review: Review, settings: ApproveSettings, step: Step, case: Case) -> None:
    with step.transaction():
        review.approvers.set(User.objects.filter(username__in=settings.by))
        review.barred.set(() if settings.allow_own else _had_a_hand(step, case))
        vaults = vaults_of_run(step.run)
        if not any(policy.allows(Actor.of(u), Scope.READ, *vaults) for u in approvers_of(review)):
            review.caution = NOBODY_CAN
            review.save(update_fields=["caution"])


def _only_sending_follows(step: Step) -> bool:
    actions = (ACTIONS[each.action] for each in step.later_steps() if each.action in ACTIONS)
    return all(each.sends and not each.loads for each in actions)


def _approve(settings: ApproveSettings, step: Step) -> None:
    sends_nothing = step.run.sending == Sending.NOTHING
    # With no step before it there is no table, and the run itself is what waits.
    is_empty = not len(step.input) and (step.input.columns or step.input.carries)
    if is_empty or (sends_nothing and _only_sending_follows(step)):
        step.pass_on(step.input)
        step.log("There is nothing to approve.")
        return
    cases = [Case(part) for part in parts_of(step, _starts(step))]
    if len(cases) > 1 and is_one_table(step, len(cases)):
        cases = [Case(part) for part in parts_of(step, [(0, Row({}))])]
    if step.dry_run:  # So that it can show the later steps.
        step.pass_on(step.input)
        for case in cases[:LINES_SHOWN]:
            step.warn(f"{case.part.name} would wait for approval: {_message(settings, step, case)}")
        return
    gate = Gate(step)
    # An approval is for one run and its retries. Another run would pay again.
    same_run = {} if sends_nothing else {"run__in": step.run.passes, "step__turn": step.record.turn}
    for case in (each for each in cases if not gate.stays_rejected(each)):
        if step.run.sending != Sending.AGAIN and (decided := gate.decision_on(case, **same_run)):
            step.log(f"{decided.decided_by} has approved {case.part.name} before.")
            gate.let_through(case)
            continue
        message = _message(settings, step, case)
        if review := gate.hold(case, Review.Kind.APPROVAL, message, **_terms(settings)):
            _ask(review, settings, step, case)
    gate.finish()


APPROVE = Action(
    APPROVE_NAME,
    "Approve",
    "Logic",
    "Waits until one of the named users approves. Each email or file is approved by itself.",
    ApproveSettings,
    _approve,
    check=_check,
    icon="stamp",
    passes_on=True,
)
