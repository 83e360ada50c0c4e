"""The pages around the editor: the list, a new workflow, its versions, and the schedulers."""

from difflib import unified_diff

from django.contrib import messages
from django.db.models import Max
from django.db.models.functions import Lower
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_GET, require_POST

from common.errors import SparkError
from core.accounts.actor import Actor
from core.db import passing
from core.web.access import for_editors, for_viewers
from core.web.forms import SchemaForm
from core.web.requests import Page, actor_of
from workflows.definitions import editing
from workflows.definitions.drafts import Draft
from workflows.definitions.schema import Definition
from workflows.definitions.versions import latest_versions
from workflows.definitions.yaml_files import write_workflow
from workflows.engine import scheduler
from workflows.handling import attention
from workflows.models import Run, Version, Workflow, WorkflowState
from workflows.reviews.deciding import waiting_for
from workflows.runs import control
from workflows.web.canvas import trigger_card


@for_viewers
@require_GET
def workflow_list(request: HttpRequest) -> HttpResponse:
    words, state = request.GET.get("q", "").strip()[:200], request.GET.get("state", "")
    versions = latest_versions().filter(passing("workflow__name", "icontains", words))
    versions = versions.filter(workflow__state=state) if state else versions
    page: Page[Version] = Page(request, versions.order_by(Lower("workflow__name")))
    runs = Run.objects.visible_to(actor_of(request)).worth_listing().filter(dry_run=False)
    latest = runs.filter(workflow__in=[each.workflow_id for each in page]).values("workflow")
    last_runs = Run.objects.filter(pk__in=latest.annotate(last=Max("pk")).values("last"))
    by_workflow = {run.workflow_id: (run, control.state_of(run)) for run in last_runs}
    rows = [
        (
            each,
            trigger_card(Draft.of(each.parsed), [], actor_of(request)),
            *by_workflow.get(each.workflow_id, (None, "")),
        )
        for each in page
    ]
    context = {
        "page": page,
        "rows": rows,
        "unfinished": _with_work_left(actor_of(request)),
        "q": words,
        "state": state,
        "states": WorkflowState.choices,
    }
    return render(request, "workflows/list.html", context)


def _with_work_left(actor: Actor) -> set[int | None]:
    """A later run that succeeds does nothing for it."""
    parts = attention.needing_attention(actor), waiting_for(actor)
    return {
        pk for each in parts for pk in each.order_by().values_list("workflow", flat=True).distinct()
    }


@for_editors
def workflow_new(request: HttpRequest) -> HttpResponse:
    later = ("trigger", "variables", "steps", "notify")
    form = SchemaForm(Definition, request.POST or None, skip=later)
    form.fields["name"].attrs["autofocus"] = True
    if form.is_bound and (definition := form.validated()):
        try:
            return redirect(
                "workflow-detail", editing.create_workflow(definition, actor_of(request)).pk
            )
        except SparkError as error:
            form.show_error(error)
    return render(request, "workflows/new.html", {"form": form})


@for_editors
@require_POST
def workflow_delete(request: HttpRequest, pk: int) -> HttpResponse:
    workflow = get_object_or_404(Workflow, pk=pk)
    editing.delete_workflow(workflow, actor_of(request))
    messages.success(request, f"Deleted {workflow.name}. Its runs and what they saved stay.")
    return redirect("workflow-list")


@for_viewers
@require_GET
def workflow_versions(request: HttpRequest, pk: int) -> HttpResponse:
    workflow = get_object_or_404(Workflow, pk=pk)
    versions = workflow.versions.select_related("author").order_by("-number")
    page: Page[Version] = Page(request, versions, size=20)
    older = {each.number: each for each in versions[page.first : page.last + 1]}
    rows = [(each, _changes(older.get(each.number - 1), each)) for each in page]
    return render(
        request, "workflows/versions.html", {"workflow": workflow, "page": page, "rows": rows}
    )


def _changes(old: Version | None, new: Version) -> list[tuple[str, str]]:
    """The lines of its file that changed and those around them, each after `+`, `-` or a space."""
    before, after = (
        write_workflow(each.parsed).splitlines() if each else [] for each in (old, new)
    )
    lines = list(unified_diff(before, after, lineterm=""))[3:]
    return [(" ", "...") if line[0] == "@" else (line[0], line[1:]) for line in lines]


@for_viewers
@require_GET
def schedulers(request: HttpRequest) -> HttpResponse:
    return render(request, "workflows/schedulers.html", {"schedulers": scheduler.schedulers()})
