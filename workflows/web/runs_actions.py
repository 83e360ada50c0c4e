from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from core.errors import InvalidInput
from core.web.access import for_editors
from core.web.middleware import back
from core.web.site import user_of
from workflows import rerunning, runs
from workflows.access import require_open_items, require_open_run
from workflows.handling import attention, bulk
from workflows.web.reporting import report_retry
from workflows.web.runs import number_in, visible_run


@for_editors
@require_POST
def cancel(request: HttpRequest, pk: int) -> HttpResponse:
    runs.cancel(visible_run(request, pk))
    return redirect("run-detail", pk)


@for_editors
@require_POST
def resume(request: HttpRequest, pk: int) -> HttpResponse:
    run = visible_run(request, pk)
    require_open_run(run, user_of(request))
    return redirect("run-detail", rerunning.resume(run, user_of(request)).pk)


@for_editors
@require_POST
def again(request: HttpRequest, pk: int) -> HttpResponse:
    run = visible_run(request, pk)
    require_open_items(run.handlings.needing_attention(), user_of(request))
    # Only the run's own page asks first, so a button anywhere else leads there.
    confirmed = "send_again" in request.POST
    if not (confirmed or run.redone_by_id) and (warning := rerunning.would_repeat(run)):
        messages.warning(request, f"{warning} To go ahead, press Run again on this page.")
        return redirect("run-detail", pk)
    new = rerunning.run_again(run, user_of(request), send_again=confirmed)
    return redirect("run-detail", new.pk)


@for_editors
@require_POST
def retry(request: HttpRequest, pk: int) -> HttpResponse:
    run, user = visible_run(request, pk), user_of(request)
    result = bulk.retry_each(attention.left_by(run, user), user)
    if len(result.runs) == 1 and not result.refused:
        return redirect("run-detail", result.runs[0].pk)
    report_retry(request, result)
    return redirect("run-detail", pk)


@for_editors
@require_POST
def dismiss(request: HttpRequest, pk: int) -> HttpResponse:
    run, only = visible_run(request, pk), number_in(request.POST.get("only", ""))
    if "only" in request.POST and only is None:
        raise InvalidInput("That is not on the list. Reload the page.")
    items = run.handlings.all() if only is None else run.handlings.filter(pk=only)
    count = attention.dismiss(items, user_of(request))
    messages.success(request, f"Dismissed {count:,}. What was saved stays saved.")
    return back(request)
