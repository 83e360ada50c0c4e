"""Prometheus metrics. Each is read from the database, through an index of what is outstanding."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db.models import Count, Max, Min, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from core import background
from core.models import Event
from core.web.access import public
from ingestion.models import Delivery, Outcome
from monitoring.models import Symptom
from records.models import SavedEmail
from spark.serving.roles import NEEDED
from vaults.models import Connection, ConnectionState
from workflows.models import Handling, Queue, Run, Schedule, Status

# Failed runs are found by when they were last queued, which is indexed.
LONGEST_RUN = timedelta(days=7)


class Installation(Collector):
    def collect(self) -> Iterator[Metric]:
        yield from _health()
        yield from _runs(timezone.now())
        yield from _mail()


def _health() -> Iterator[Metric]:
    alive = background.alive()
    roles = {role: role in alive for role in NEEDED}
    yield _by("role", "role_up", "Whether a process of the role is alive.", roles)
    yield _one("alarms", "Health alarms that stand.", Symptom.objects.count())
    states = _counts(Connection.objects.all(), "state", ConnectionState.values)
    yield _by("state", "connections", "Connections in each state.", states)


def _runs(now: datetime) -> Iterator[Metric]:
    for status in (Status.QUEUED, Status.RUNNING):
        counts = _counts(Run.objects.filter(status=status), "queue", Queue.values)
        yield _by("queue", f"runs_{status}", f"Runs that are {status}.", counts)
    # One that has been tried is waiting out a back-off, or was handed back: its age says little.
    fresh = Run.objects.filter(status=Status.QUEUED, attempt=0)
    oldest = dict(fresh.values_list("queue").annotate(Min("created_at")))
    waits = {queue: (now - oldest.get(queue, now)).total_seconds() for queue in Queue.values}
    yield _by("queue", "queue_wait_seconds", "Age of the oldest run that has not begun.", waits)
    failed = Run.objects.filter(status=Status.FAILED, woken_at__gt=now - LONGEST_RUN)
    lately = failed.filter(finished_at__gt=now - timedelta(hours=1), dry_run=False)
    yield _one("runs_failed_last_hour", "Runs that failed in the last hour.", lately.count())
    due = Schedule.objects.filter(due_at__lt=now).aggregate(at=Min("due_at"))["at"] or now
    lag = (now - due).total_seconds()
    yield _one("schedule_lag_seconds", "How overdue the most overdue schedule is.", lag)
    pending = Event.objects.filter(pending=True).count()
    yield _one("events_pending", "Events that wait to be offered to triggers.", pending)


def _mail() -> Iterator[Metric]:
    owed = Outcome.objects.filter(retry_at__isnull=False).count()
    yield _one("emails_to_retry", "Emails that are owed another try.", owed)
    waiting = Handling.objects.needing_attention().count()
    yield _one("items_needing_attention", "Emails and files that wait for a person.", waiting)
    unchecked = SavedEmail.objects.filter(check_at__isnull=False).count()
    yield _one("sender_checks_pending", "Emails whose sender is yet to be checked.", unchecked)
    # Counting rows would read them all. The highest id grows at the same pace.
    for name, rows in ("email", SavedEmail.objects), ("delivery", Delivery.objects):
        last = rows.aggregate(last=Max("pk"))["last"] or 0
        yield _one(f"last_{name}_id", f"The id of the newest {name}.", last)


def _counts(rows: QuerySet[Any], field: str, values: list[str]) -> dict[str, float]:
    found = dict(rows.order_by().values_list(field).annotate(Count("pk")))
    return {value: found.get(value, 0) for value in values}


def _one(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"spark_{name}", meaning, value)


def _by(label: str, name: str, meaning: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"spark_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


@public
@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    if not settings.METRICS_TOKEN:
        return _refusal(404, "Metrics are off. Set SPARK_METRICS_TOKEN to turn them on.")
    given = request.headers.get("Authorization", "")
    if not constant_time_compare(given, f"Bearer {settings.METRICS_TOKEN}"):
        refusal = _refusal(401, "Send SPARK_METRICS_TOKEN as a bearer token.")
        refusal["WWW-Authenticate"] = "Bearer"
        return refusal
    return HttpResponse(generate_latest(Installation()), content_type=CONTENT_TYPE_PLAIN_0_0_4)


def _refusal(status: int, reason: str) -> HttpResponse:
    return HttpResponse(reason, status=status, content_type="text/plain")
