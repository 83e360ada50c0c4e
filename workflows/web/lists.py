from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from core.web.access import for_viewers
from workflows.models import Workflow


@for_viewers
def workflow_list(request: HttpRequest, pk: int = 0) -> HttpResponse:
    return render(request, "workflows/list.html", {"workflows": Workflow.objects.order_by("name")})
