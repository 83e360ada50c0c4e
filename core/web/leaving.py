from django.http import HttpRequest, HttpResponse
from django.shortcuts import render


def leave_for(request: HttpRequest, url: str, where: str) -> HttpResponse:
    """Answer a form by going to another site. The CSP's form-action would stop a redirect."""
    response = render(request, "core/leaving.html", {"url": url, "where": where})
    response["Refresh"] = f"0; url={url}"
    return response
