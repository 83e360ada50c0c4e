"""The answer to a request for long work."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.urls import reverse
from drf_spectacular.utils import OpenApiResponse, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from core.api.views import checked
from core.errors import NotAllowed
from core.web.site import user_of
from workflows.api.serializers import RunSerializer
from workflows.models import Run
from workflows.runs import LONGEST_WAIT, wait_for


class WaitSerializer(serializers.Serializer):
    wait = serializers.IntegerField(
        min_value=0,
        max_value=LONGEST_WAIT,
        default=0,
        help_text="How many seconds to wait for the run to end.",
    )


def seconds_to_wait(request: Request) -> int:
    return checked(WaitSerializer, request.query_params)["wait"]


def answer_with_run(request: Request, run: Run) -> Response:
    wait_for(run, seconds_to_wait(request))
    if not Run.objects.visible_to(user_of(request)).filter(pk=run.pk).exists():
        raise NotAllowed(f"Run {run.pk} has gone on, into a vault that is closed to you.")
    location = {"Location": reverse("api-run", args=[run.pk])}
    return Response(RunSerializer(run).data, 200 if run.finished else 202, headers=location)


def answers_with_run(**schema: Any) -> Any:
    """`extend_schema` for a method that ends in `answer_with_run`."""
    responses = {
        200: OpenApiResponse(RunSerializer, "The run has ended. Its `status` says how."),
        202: OpenApiResponse(RunSerializer, "The run is under way. Poll its Location."),
    }

    def decorate(method: Callable[..., Response]) -> Any:
        @extend_schema(parameters=[WaitSerializer], responses=responses, **schema)
        @wraps(method)
        def with_valid_wait(view: Any, request: Request, **path: Any) -> Response:
            seconds_to_wait(request)  # Now, so that a bad value starts nothing.
            return method(view, request, **path)

        return with_valid_wait

    return decorate
