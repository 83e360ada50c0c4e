"""What the editor's templates show."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.template.loader import render_to_string
from django.utils import timezone

from core.web.controls import Control, Group
from workflows.access import is_closed
from workflows.definitions import activation
from workflows.definitions.activation import BEFORE_ALL_MAIL
from workflows.definitions.drafts import HANDLERS
from workflows.definitions.schema import BRANCH_LABELS
from workflows.definitions.validation import TRIGGER, Problem
from workflows.definitions.versions import definition_of
from workflows.handling.sources import sources_of
from workflows.models import Workflow
from workflows.panels import Situation
from workflows.registry import backlog_of
from workflows.runs.dry_runs import dry_runs_of
from workflows.web import canvas, dry_run_card
from workflows.web.editor import Editor, ids_in, tab_of
from workflows.web.offers import offer_choices, tags_on_offer


@dataclass(frozen=True)
class ShownStart:
    at: datetime | None  # None is the beginning.
    saves_older: bool = False


def start_of(workflow: Workflow) -> ShownStart | None:
    """None if it takes no mail, or its steps have dates of their own."""
    sources = sources_of(definition_of(workflow))
    if any(backlog_of(each.step) for each in sources):
        at = workflow.start_at if workflow.start_at > BEFORE_ALL_MAIL else None
        return ShownStart(at, workflow.saves_older)
    by_trigger = workflow.activated_at and any(each.key == TRIGGER for each in sources)
    return ShownStart(workflow.activated_at) if by_trigger else None


def context_of(editor: Editor) -> dict[str, Any]:
    # A problem's message can list connections, which are not a viewer's to see.
    problems = editor.problems() if editor.actor.can_edit else []
    forms = {form.name: form for form, _ in editor.forms()}
    step = editor.draft.steps().get(editor.step, {"action": editor.draft.data["trigger"]["type"]})
    context = {
        "editor": editor,
        "workflow": editor.workflow,
        "mail_start": start_of(editor.workflow),
        "trigger": canvas.trigger_card(editor.draft, problems, editor.actor),
        "lane": canvas.main_lane(editor.draft, problems, editor.actor),
        "current": editor.step if editor.tab == "step" else "",
        "face": canvas.face_of(editor.selected, step["action"]),
    }
    if not editor.actor.can_edit:
        return context | {
            "facts": [
                fact for form in forms.values() for fact in canvas.facts_of(form, editor.actor)
            ]
        }
    return context | _panel(editor, forms, problems) | editor.news


def _panel(editor: Editor, forms: dict[str, Group], problems: list[Problem]) -> dict[str, Any]:
    card, situation = dry_run_card.card_of(editor), editor.situation()
    controls = [each for form in forms.values() for each in form.walk()]
    controls += card.given if card else []
    slow = editor.posted.get("do") == "suggest"
    context: dict[str, Any] = {
        "forms": forms,
        "card": card,
        "unsaved": editor.is_unsaved(),
        "suggestions": offer_choices(controls, situation, slow),
        "panel_errors": _place_errors(editor, controls, problems),
    }
    if run := editor.news.get("run"):
        context["answer"] = dry_run_card.answer_of(run, editor.step if editor.tab == "step" else "")
    if editor.tab == "step":
        context |= _step(editor, situation)
        context["options_in_use"] = "options" in forms and any(
            each.errors or (each.in_use and each.name != "options.name")
            for each in forms["options"].children
        )
    elif editor.tab == "configure":
        context |= {"palette": canvas.palette(), "adding_at": editor.place or editor.draft.end()}
    elif editor.tab == "activate" and not problems:
        context |= _activation(editor)
    if editor.tab in ("activate", "notifications") and not problems:
        context["cautions"] = activation.cautions(editor.draft.definition(), editor.actor)
    return context


def _place_errors(editor: Editor, controls: list[Control], problems: list[Problem]) -> list[str]:
    """Puts each beside its field, and gives those that have none."""
    messages = list(editor.refusals.items())
    # A step that was just added has not been filled in wrongly.
    for each in [] if editor.news.get("fresh") else problems:
        if editor.tab == "step" and each.path == editor.step:
            messages.append((f"{'options' if each.option else 'with'}.{each.field}", each.message))
        elif not each.path and each.field and tab_of(each) == editor.tab:
            messages.append((f"workflow.{each.field}", each.message))
    by_name = {each.name: each for each in controls if "." in each.name}
    elsewhere: list[str] = []
    for name, message in messages:
        while name and name not in by_name:
            name = name.rpartition(".")[0]
        (by_name[name].errors if name else elsewhere).append(message.replace("`", ""))
    return elsewhere


def _step(editor: Editor, situation: Situation) -> dict[str, Any]:
    panel = editor.panel
    context: dict[str, Any] = {}
    # One with buttons gives a hold on the workflow itself, such as its secret address.
    may_manage = editor.actor.can_edit and not is_closed(editor.workflow, editor.actor)
    if panel.section and (may_manage or not panel.buttons):
        context["section"] = render_to_string(panel.section, panel.section_context(situation))
    if editor.step == TRIGGER:
        return context
    step = editor.draft.step(editor.step)
    return context | {
        "tags": tags_on_offer(editor.draft, situation),
        "in_loop": ".steps." in editor.step,
        "handlers": {
            f"{editor.step}.{name}.{len(step.get(name, [])) + 1}": BRANCH_LABELS[name]
            for name in HANDLERS
        },
    }


def _activation(editor: Editor) -> dict[str, Any]:
    definition = editor.draft.definition()
    looks = editor.news.get("looks", editor.posted.get("looks", ""))
    return {
        "lacks": activation.what_it_lacks(definition),
        "asks_start": bool(activation.unbounded_steps(editor.workflow, definition)),
        "today": timezone.localdate(),
        "looks": looks,
        "finding": activation.finding(dry_runs_of(editor.actor).filter(pk__in=ids_in(looks))),
    }
