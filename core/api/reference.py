"""The API's description of itself. It holds nothing of the workspace, so it is open to all."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request

from core.api.openapi import document
from core.api.views import ApiView
from core.errors import NotFound
from core.web.access import public


@public
@require_safe
def schema(request: HttpRequest) -> JsonResponse:
    return JsonResponse(document())


@public
@require_safe
def reference(request: HttpRequest) -> HttpResponse:
    return render(request, "core/api_reference.html")


@extend_schema(exclude=True)
class NoEndpointView(ApiView):
    def check_permissions(self, request: Request) -> None:
        raise NotFound("There is no such endpoint. Each ends in /, and /api/v1/schema/ lists them.")
