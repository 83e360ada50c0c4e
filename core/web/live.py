"""Pages that keep themselves up to date, with spark/live.js."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.cache import patch_vary_headers


def render_live(
    request: HttpRequest, page: str, fragment: str, context: dict[str, Any]
) -> HttpResponse:
    """The page, or for a poll only its fragment, whose one root has `data-live` until it ends."""
    response = render(request, fragment if "X-Poll" in request.headers else page, context)
    patch_vary_headers(response, ["X-Poll"])
    return response
