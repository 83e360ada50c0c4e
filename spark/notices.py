"""The notices on Home."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from django.db.models import Q
from django.urls import reverse

from common.errors import listed
from common.text import TAG, counted
from core.accounts.actor import Actor
from core.models import User
from core.notices import Notice
from ingestion.sender_checks.review import held_notices
from ingestion.triggers.file_received import unfed_notices
from monitoring.expectations.board import delivery_notices
from monitoring.expectations.events import dangling_notices
from monitoring.health.alarms import health_notices
from monitoring.health.check import FAULT_PREFIX
from outbound.email.sent import uncertain_notices
from outbound.models import Fault, Notification
from outbound.notifications.attention import KEY_PREFIX
from upkeep.backup.after_restore import paused_notices
from workflows.definitions.activation import TURNED_OFF, why_nobody_hears
from workflows.definitions.validation import references_of
from workflows.definitions.versions import latest_versions
from workflows.models import WorkflowState
from workflows.references import USER

FAULTS_SHOWN = 20
ALERTING = ("notify", "notify_owner")  # All that `why_nobody_hears` reads of a definition.


def nobody_alerted(actor: Actor) -> Iterator[Notice]:
    asked = set()
    for version in latest_versions().filter(workflow__state=WorkflowState.ACTIVE):
        # Most workflows alert alike, and the answer takes several queries.
        alerts = version.author_id, repr([version.definition.get(each) for each in ALERTING])
        if alerts in asked:
            continue
        asked.add(alerts)
        why = why_nobody_hears(version.parsed, version.actor)
        if why not in ("", TURNED_OFF):
            yield Notice(f"Nobody will be alerted if {version.workflow.name} fails", why)
            return


def leavers_named(actor: Actor) -> Iterator[Notice]:
    """Before a report goes to too few, or an approval to nobody."""
    there = User.objects.filter(is_active=True).values_list("username", "email")
    known = {each for name, email in there for each in (name, email.lower())}
    named_by = defaultdict(list)
    for version in latest_versions().filter(workflow__state=WorkflowState.ACTIVE):
        definition = version.parsed
        in_steps = (each.name for each in references_of(definition) if each.ref is USER)
        names = {each.strip() for text in in_steps for each in text.split(",")}
        names |= {name for rule in definition.notify for name in rule.to if "@" not in name}
        for name in filter(None, names):
            if not (known & {name, name.lower()} or TAG.search(name)):
                named_by[name].append(version.workflow)
    for name, workflows in sorted(named_by.items()):
        yield Notice(
            f"{name} is not an active user, but is named in {counted(len(workflows), 'workflow')}",
            f"They get no email, alert or approval from {listed(each.name for each in workflows)}.",
            action="Open" if actor.can_edit else "",
            url=reverse("workflow-detail", args=[min(workflows, key=str).pk]),
        )


def open_faults(actor: Actor) -> Iterator[Notice]:
    faults = Fault.objects.visible_to(actor).order_by("-since")
    faults = faults.filter(Q(workflow=None) | Q(workflow__state=WorkflowState.ACTIVE))
    for prefix in (FAULT_PREFIX, KEY_PREFIX):  # Alarms and items show in their own ways.
        faults = faults.exclude(key__startswith=prefix)
    for each in faults[:FAULTS_SHOWN]:
        yield Notice(each.title, each.detail[:300], True, "Open" if each.url else "", each.url)
    if (more := faults.count() - FAULTS_SHOWN) > 0:
        yield Notice(f"{counted(more, 'older fault')} besides", urgent=True)


def undelivered(actor: Actor) -> Iterator[Notice]:
    troubled = Notification.objects.visible_to(actor).in_trouble()
    if latest := troubled.order_by("pk").last():
        title = f"{counted(troubled.count(), 'alert')} could not be delivered"
        url = reverse("notification-list") + "?undelivered=on"
        yield Notice(title, latest.error[:300], True, "See them", url)


def unscheduled_workflows(actor: Actor) -> Iterator[Notice]:
    active = latest_versions().filter(workflow__state=WorkflowState.ACTIVE)
    for version in active.filter(workflow__schedules=None).order_by("workflow__name"):
        workflow = version.workflow
        if version.definition.get("trigger", {}).get("type") == "schedule":
            yield Notice(
                f"{workflow.name} has no schedule",
                "It is active, but never starts by itself.",
                action="Add a schedule" if actor.can_edit else "",
                url=reverse("workflow-detail", args=[workflow.pk]),
            )


# Each runs at every look at Home, so it must be quick, and tell only of what the actor may see.
CHECKS: list[Callable[[Actor], Iterable[Notice]]] = [
    held_notices,
    unfed_notices,
    open_faults,
    undelivered,
    nobody_alerted,
    leavers_named,
    uncertain_notices,
    health_notices,
    delivery_notices,
    dangling_notices,
    unscheduled_workflows,
    paused_notices,
]


def notices_for(actor: Actor) -> list[Notice]:
    """The urgent ones first."""
    found = [notice for check in CHECKS for notice in check(actor)]
    return sorted(found, key=lambda notice: not notice.urgent)
