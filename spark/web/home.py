from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render

from core import heartbeats
from core.web.access import for_viewers, public
from core.web.site import user_of
from ingestion.email_objects import with_files
from ingestion.models import SavedEmail
from spark.serving.roles import NEEDED
from workflows.models import Run


@for_viewers
def home(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    emails = SavedEmail.objects.visible_to(user).current().select_related("object")
    context = {
        "emails": with_files(emails.order_by("-pk"))[:25],
        "runs": Run.objects.visible_to(user).worth_listing().order_by("-pk")[:10],
    }
    return render(request, "spark/home.html", context)


@public
def healthz(request: HttpRequest) -> HttpResponse:
    try:
        down = sorted(set(NEEDED) - heartbeats.alive())
    except DatabaseError:
        down = ["database"]
    return JsonResponse({"ok": not down, "down": down}, status=503 if down else 200)
