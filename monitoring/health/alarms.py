"""What is wrong at this moment. It only reads, and is quick enough for each look at Home."""

import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from django.conf import settings
from django.urls import reverse
from django.utils import timezone
from pydantic import Field

from core import background
from core.accounts.actor import Actor
from core.background import CLOCK_QUEUE
from core.models import Workspace
from core.notices import Notice
from core.output import Output, UtcTime
from ingestion.mailboxes import is_current
from ingestion.models import Folder, Outage
from monitoring.health import backups
from monitoring.models import HealthCheck, Symptom
from vaults.models import Connection, ConnectionState, ConnectorApp
from vaults.registry import connectors
from workflows.models import Queue, Workflow, WorkflowState

KINDS = [
    "worker",
    "scheduler",
    "schedule",
    "sign_in",
    "mailbox",
    "secret",
    "disk",
    "clock",
    "backup",
]
OVERDUE_AFTER = timedelta(minutes=15)
CLOCK_SHOWN_FOR = timedelta(hours=1)
# Or it would stay for good, once no workflow reads the folder.
SHORT_LISTING_SHOWN_FOR = timedelta(days=4)
SECRET_WARNING = timedelta(days=30)
# A disk is nearly full only when both are passed: a tenth of a large one is plenty.
LEAST_FREE_BYTES = 2 * 1024**3
LEAST_FREE_SHARE = 0.1
RESTART = "Ask whoever looks after SPARK to restart it."


@dataclass(frozen=True)
class Alarm:
    kind: str
    title: str
    detail: str
    subject: str | int = ""  # Which one of its kind.
    url: str = ""
    urgent: bool = True
    connection: Connection | None = None

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.subject}"

    @property
    def is_personal(self) -> bool:
        return self.connection is not None and self.connection.vault.is_personal


def all_alarms() -> list[Alarm]:
    announced = set(Symptom.objects.filter(announced=True).values_list("key", flat=True))
    stopped = list(_stopped_services())
    # A stopped service makes every schedule overdue, and one alarm says enough.
    overdue = [each for each in _overdue_schedules() if not stopped or each.key in announced]
    connections = [*_signed_out(announced), *_silent_mailboxes(), *_short_listings()]
    machine = [*_full_disks(), *_clock_put_back(), *_missing_backup()]
    return [*stopped, *overdue, *connections, *_expiring_secrets(), *machine]


def _stopped_services() -> Iterator[Alarm]:
    alive = background.alive()
    unserved = [queue for queue in Queue if f"worker:{queue}" not in alive]
    if len(unserved) == len(Queue):
        yield Alarm("worker", "No worker is running", f"Runs wait, and nothing is saved. {RESTART}")
    elif unserved:
        kinds = " and ".join(queue.label.lower() for queue in unserved)
        yield Alarm("worker", f"No worker takes {kinds}", f"They wait until one does. {RESTART}")
    elif f"worker:{CLOCK_QUEUE}" not in alive:
        yield Alarm("worker", "No worker starts schedules", f"They wait until one does. {RESTART}")
    if "beat" not in alive:
        detail = f"Schedules do not start. {RESTART}"
        yield Alarm("scheduler", "The scheduler is not running", detail)


def _overdue_schedules() -> Iterator[Alarm]:
    overdue = Workflow.objects.filter(
        state=WorkflowState.ACTIVE, schedules__due_at__lt=timezone.now() - OVERDUE_AFTER
    )
    detail = "Its schedule has not started it. See whether its last run is still going."
    for pk, name in overdue.values_list("pk", "name").distinct().order_by("name"):
        url = reverse("workflow-detail", args=[pk])
        yield Alarm("schedule", f"{name} is overdue", detail, pk, url)


def _signed_out(announced: Collection[str]) -> Iterator[Alarm]:
    ailing = Connection.objects.exclude(state=ConnectionState.WORKING)
    for each in ailing.select_related("vault__owner").order_by("name"):
        alarm = Alarm(
            "sign_in",
            f"{each.name} needs signing in",
            "Nothing is read or sent through this connection until then.",
            each.pk,
            reverse("connection-detail", args=[each.pk]),
            connection=each,
        )
        # To fail in another way is not to recover.
        if each.state == ConnectionState.NEEDS_SIGN_IN or alarm.key in announced:
            yield alarm


def _silent_mailboxes() -> Iterator[Alarm]:
    outages = Outage.objects.filter(refused=False).select_related("connection__vault__owner")
    for each in filter(is_current, outages.order_by("connection__name")):
        yield Alarm(
            "mailbox",
            f"{each.connection.name} does not answer",
            f"{each.error} Its mail waits, and SPARK tries it less often until it answers.",
            each.connection_id,
            reverse("connection-detail", args=[each.connection_id]),
            connection=each.connection,
        )


def _short_listings() -> Iterator[Alarm]:
    short = Folder.objects.filter(short_at__gt=timezone.now() - SHORT_LISTING_SHOWN_FOR)
    for each in short.select_related("mailbox__connection__vault__owner").order_by("pk"):
        if connection := each.mailbox.connection:
            yield Alarm(
                "mailbox",
                f"{connection.name} lists only part of {each.name or 'its mail'}",
                "The server counts more mail there than it shows SPARK, so some is not saved. "
                "Move some of it to another folder.",
                f"{connection.pk} folder {each.pk}",
                reverse("connection-detail", args=[connection.pk]),
                connection=connection,
            )


def _expiring_secrets() -> Iterator[Alarm]:
    labels = {each.app.name: each.app.label for each in connectors().values() if each.app}
    for name, config in ConnectorApp.objects.filter(name__in=labels).values_list("name", "config"):
        if not (recorded := config.get("secret_expires")):
            continue
        last = date.fromisoformat(recorded)
        left = last - timezone.localdate(timezone=ZoneInfo(Workspace.current().time_zone))
        if left <= SECRET_WARNING:
            expired = left.days < 0
            yield Alarm(
                "secret",
                f"The secret of the {labels[name]} app {'expired' if expired else 'expires'} "
                f"on {last.day} {last:%B %Y}",
                "Its connections need a new one, which an admin can give under "
                "Settings › Connectors.",
                name,
                reverse("settings-connector", args=[name]),
                urgent=expired,
            )


def _clock_put_back() -> Iterator[Alarm]:
    lately = HealthCheck.objects.filter(clock_put_back_at__gt=timezone.now() - CLOCK_SHOWN_FOR)
    for check in lately:
        detail = (
            f"SPARK noticed at {check.clock_put_back_at:%H:%M} UTC, and has put its schedules "
            "right. Some may have run early. Check how the server keeps its time."
        )
        yield Alarm("clock", "The clock was fast, and has been put back", detail, urgent=False)


def _missing_backup() -> Iterator[Alarm]:
    if trouble := backups.trouble():
        yield Alarm("backup", *trouble)


def _full_disks() -> Iterator[Alarm]:
    for holds, folder in _disks():
        total, _, free = shutil.disk_usage(folder)
        if free < min(LEAST_FREE_BYTES, total * LEAST_FREE_SHARE):
            detail = f"{free // 1024**2:,} MB is free. Make room: a full disk stops all saving."
            yield Alarm("disk", f"The disk of SPARK's {holds} is nearly full", detail, holds)


def _disks() -> list[tuple[str, Path]]:
    """A folder on each, with what it holds."""
    folders = {"home": settings.HOME}
    store = settings.STORAGES["default"]
    if store["BACKEND"] == "files.store.folder.DurableFolderStorage":
        folders["files"] = Path(store["OPTIONS"]["location"])
    by_device: dict[int, tuple[str, Path]] = {}
    for holds, folder in folders.items():
        if folder.exists():
            by_device.setdefault(folder.stat().st_dev, (holds, folder))
    return list(by_device.values())


def alarms_for(actor: Actor) -> list[Alarm]:
    connections = set(Connection.objects.visible_to(actor).values_list("pk", flat=True))
    workflows = set(actor.within_limits(Workflow.objects.all()).values_list("pk", flat=True))

    def is_visible(alarm: Alarm) -> bool:
        if alarm.connection:
            return alarm.connection.pk in connections
        return alarm.kind != "schedule" or alarm.subject in workflows

    return list(filter(is_visible, all_alarms()))


def health_notices(actor: Actor) -> Iterator[Notice]:
    for alarm in alarms_for(actor):
        may_act = actor.is_admin if alarm.kind == "secret" else actor.can_edit
        action = "Open" if alarm.url and may_act else ""
        yield Notice(alarm.title, alarm.detail, alarm.urgent, action, alarm.url)


class AlarmOutput(Output):
    kind: str = Field(description=f"One of {', '.join(f'`{kind}`' for kind in KINDS)}.")
    title: str
    detail: str
    since: UtcTime | None = Field(description="When a check first saw it, if one has.")


class HealthOutput(Output):
    ok: bool = Field(description="There is no alarm that this token may see.")
    checked_at: UtcTime | None = Field(description="Of the last check that could notify.")
    alarms: list[AlarmOutput]


def health_for(actor: Actor) -> HealthOutput:
    since = dict(Symptom.objects.values_list("key", "since"))
    alarms = [AlarmOutput.of(each, since=since.get(each.key)) for each in alarms_for(actor)]
    checked_at = HealthCheck.objects.values_list("checked_at", flat=True).first()
    return HealthOutput(ok=not alarms, checked_at=checked_at, alarms=alarms)
