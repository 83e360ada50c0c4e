from django.contrib import messages
from django.contrib.auth import authenticate, login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_GET

from core.web.access import public


@public
@require_GET
def sign_in_by_link(request: HttpRequest) -> HttpResponse:
    if user := authenticate(request, sesame=request.GET.get("token", "")):
        login(request, user)
        return redirect("home")
    messages.error(request, "That link was used already or has expired. Ask for a new one.")
    return redirect("sign-in")
