from typing import Any

from django.db.models import OuterRef, Q, Subquery
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from core.models import User
from core.web.access import for_viewers
from core.web.live import render_live
from core.web.paging import Page
from core.web.site import user_of
from workflows import rerunning, runs
from workflows.handling import attention
from workflows.models import DIRECT, POLL, Handling, Run, Status, StepRun, Workflow
from workflows.registry import TRIGGERS
from workflows.run_outline import label_of, outline, state_of_step, time_taken
from workflows.table import Table
from workflows.tags import as_text
from workflows.web.hooks import RUN_LINKS
from workflows.web.runs_steps import StepViews, output_of

ITEMS_SHOWN = 20
FOLLOWERS_SHOWN = 10
ROW_OF = "row-"


def visible_run(request: HttpRequest, pk: int) -> Run:
    return get_object_or_404(Run.objects.visible_to(user_of(request)), pk=pk)


def number_in(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) <= 18 else None


def _summary(run: Run) -> dict[str, Any]:
    trigger = TRIGGERS.get(run.trigger)
    other = {DIRECT: "Single step", POLL: "Check for new mail"}.get(run.trigger, run.trigger)
    return {
        "run": run,
        "state": runs.state_of(run),
        "trigger": "Retry" if run.original_id else trigger.label if trigger else other,
        "took": time_taken(run.started_at, run.finished_at),
    }


@for_viewers
def run_list(request: HttpRequest) -> HttpResponse:
    workflow, state = number_in(request.GET.get("workflow", "")), request.GET.get("status", "")
    first_step = StepRun.objects.filter(run=OuterRef("pk"), path="1")
    found = runs.runs_for(user_of(request), workflow, state).defer("definition", "variables")
    page: Page[Run] = Page(
        request, found.annotate(headline=Subquery(first_step.values("result__headline")))
    )
    context = {
        "page": page,
        "rows": [_summary(run) for run in page],
        "workflows": Workflow.objects.order_by("name").values_list("pk", "name"),
        "states": {each: each.replace("_", " ").capitalize() for each in runs.STATES},
        "workflow": workflow,
        "state": state,
    }
    return render_live(request, "workflows/runs/list.html", "workflows/runs/rows.html", context)


@for_viewers
def run_detail(request: HttpRequest, pk: int) -> HttpResponse:
    run = visible_run(request, pk)
    rows = {
        name.removeprefix(ROW_OF): number_in(request.GET[name]) or 1
        for name in request.GET
        if name.startswith(ROW_OF)
    }
    context = _summary(run) | {
        "steps": StepViews(user_of(request), rows).of(outline(run, rows)),
        "failed": run.status == Status.FAILED and not run.redone_by_id,
        "can_run_again": rerunning.can_run_again(run),
        "repeats": rerunning.would_repeat(run) if run.finished else "",
        "links": [(name, *link) for name, find in RUN_LINKS.items() if (link := find(run))],
        "variables": [(name, _shown(value)) for name, value in run.variables.items()],
    }
    context |= _items_of(request, run) | _other_passes(run, user_of(request))
    return render_live(request, "workflows/runs/detail.html", "workflows/runs/run.html", context)


def _items_of(request: HttpRequest, run: Run) -> dict[str, Any]:
    left = attention.needing_attention(user_of(request)).filter(run=run)
    page: Page[Handling] = Page(request, left, ITEMS_SHOWN)
    if not (page or page.previous):
        return {"can_retry": False}
    names, undone = attention.names_of_files(page.rows), left.filter(attention.LEFT_UNDONE)
    return {
        "page": page,
        "items": [(each, attention.title_of(each, names)) for each in page],
        "item_count": left.count(),
        "can_retry": run.finished and bool(run.workflow_id) and undone.exists(),
    }


def _other_passes(run: Run, user: User) -> dict[str, Any]:
    """The run that it took over from, and the latest that took over from it."""
    near = Q(follows=run) | Q(pk__in=[run.follows_id or 0, run.redone_by_id or 0])
    ids = sorted(Run.objects.visible_to(user).filter(near).values_list("pk", flat=True))
    return {
        "follows": run.follows_id if run.follows_id in ids else None,
        "redone_by": run.redone_by_id if run.redone_by_id in ids else None,
        "followers": [pk for pk in ids if pk != run.follows_id][-FOLLOWERS_SHOWN:],
    }


def _shown(value: object) -> str:
    return as_text(value.get("name") if isinstance(value, dict) else value)


@for_viewers
def run_step(request: HttpRequest, pk: int) -> HttpResponse:
    """The whole of a step's output or log."""
    run = visible_run(request, pk)
    step = run.steps.filter(path=request.GET.get("path", "1")).first()
    if step is None:
        raise Http404
    table, shows_log = Table(step), "log" in request.GET
    page: Page[Any] = Page(request, step.log.all() if shows_log else table, 100)  # type: ignore[arg-type]
    context = {
        "run": run,
        "step": step,
        "label": label_of(step),
        "state": state_of_step(step),
        "shows_log": shows_log,
        "page": page,
        "table": table,
        "output": output_of(user_of(request), table, [] if shows_log else page.rows),
    }
    return render(request, "workflows/runs/step_page.html", context)
