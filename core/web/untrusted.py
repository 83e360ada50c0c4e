"""Responses that hold a sender's bytes. None of them can run, or act as the app."""

from typing import IO, TypeVar

from django.http import FileResponse
from django.http.response import HttpResponseBase

R = TypeVar("R", bound=HttpResponseBase)

POLICY = (
    "sandbox allow-popups allow-popups-to-escape-sandbox; default-src 'none'; img-src data:; "
    "style-src 'unsafe-inline'; font-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'self'"
)


def sandboxed(response: R) -> R:
    """It gets an origin of its own, even when it is opened outside its frame."""
    response["Content-Security-Policy"] = POLICY
    response["X-Frame-Options"] = "SAMEORIGIN"
    response["Referrer-Policy"] = "no-referrer"
    response["X-DNS-Prefetch-Control"] = "off"
    return response


def as_download(content: IO[bytes], name: str) -> FileResponse:
    # Never the sender's content type: the browser must not run what it is given.
    return FileResponse(
        content, as_attachment=True, filename=name, content_type="application/octet-stream"
    )
