from typing import Any

from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render

from core import heartbeats
from core.notices import notices_for
from core.web.access import for_viewers, public
from core.web.site import user_of
from ingestion.attention import AttentionList
from ingestion.exploring.access import mailboxes_of
from ingestion.sources.base import SOURCES
from records.models import Mailbox, SavedEmail
from spark import overview
from spark.serving.roles import NEEDED
from spark.web.home_chart import chart_of
from spark.web.home_failures import failed_emails
from spark.web.home_steps import first_steps
from vaults.models import ConnectionState

DAYS = 30
SHOWN = 5
LATEST_SHOWN = 8


@for_viewers
def home(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    mailboxes = mailboxes_of(user)
    emails = SavedEmail.objects.visible_to(user).current().order_by("-received", "-pk")
    latest = list(emails.only("subject", "sender", "received")[:LATEST_SHOWN])
    context = {
        "notices": notices_for(user),
        "steps": first_steps(mailboxes, bool(latest)) if user.can_edit else None,
        "mailboxes": [_described(mailbox) for mailbox in mailboxes],
        "ailing": any(
            each.connection and each.connection.state != ConnectionState.WORKING
            for each in mailboxes
        ),
        "latest": latest,
        "chart": chart_of(overview.saved_per_day(user, DAYS)),
        "failed_runs": overview.failed_runs(user),
        "failed_emails": failed_emails(user, SHOWN),
        "waiting": sorted(AttentionList(user).groups(), key=lambda group: -group.count),
    }
    return render(request, "spark/home.html", context)


def _described(mailbox: Mailbox) -> dict[str, Any]:
    kind = SOURCES[mailbox.kind]
    described = {"mailbox": mailbox, "connector": kind.connector, "account": kind.account(mailbox)}
    if connection := mailbox.connection:
        return described | {"state": connection.state, "last_success": connection.last_success_at}
    last = mailbox.deliveries.order_by("pk").values_list("received", flat=True).last()
    return described | {"state": "on" if mailbox.on else "off", "last_success": last}


@public
def healthz(request: HttpRequest) -> HttpResponse:
    try:
        down = sorted(set(NEEDED) - heartbeats.alive())
    except DatabaseError:
        down = ["database"]
    return JsonResponse({"ok": not down, "down": down}, status=503 if down else 200)
