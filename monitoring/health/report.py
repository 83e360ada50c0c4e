"""The alarms as one person may see them."""

from collections.abc import Iterator
from typing import Any

from core.limits import within_limits
from core.models import User
from core.notices import Notice
from monitoring.health.alarms import Alarm, all_alarms
from monitoring.models import HealthCheck, Symptom
from vaults.models import Connection
from workflows.models import Workflow


def alarms_for(user: User | None) -> list[Alarm]:
    visible = {
        "sign_in": Connection.objects.visible_to(user),
        "mailbox": Connection.objects.visible_to(user),
        "schedule": within_limits(Workflow.objects.all(), user),
    }
    return [
        alarm
        for alarm in all_alarms()
        if alarm.kind not in visible or visible[alarm.kind].filter(pk=alarm.subject).exists()
    ]


def health_notices(user: User) -> Iterator[Notice]:
    for alarm in alarms_for(user):
        may_act = user.is_admin if alarm.kind == "secret" else user.can_edit
        action = "Open" if alarm.url and may_act else ""
        yield Notice(alarm.title, alarm.detail, alarm.urgent, action, alarm.url)


def describe_health(user: User | None) -> dict[str, Any]:
    since = dict(Symptom.objects.values_list("key", "since"))
    alarms = [
        {"kind": each.kind, "title": each.title, "detail": each.detail}
        | {"since": since.get(each.key)}
        for each in alarms_for(user)
    ]
    checked_at = HealthCheck.objects.values_list("checked_at", flat=True).first()
    return {"ok": not alarms, "checked_at": checked_at, "alarms": alarms}
