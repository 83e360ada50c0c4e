"""The Manual, Schedule and Webhook triggers."""

import json
import uuid
from decimal import Decimal
from typing import Any

from django.db import transaction
from django.urls import reverse
from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from common.errors import InvalidInput
from common.schema import Schema
from common.text import fingerprint
from core.accounts import audit
from core.accounts.actor import Actor
from core.models import Event
from core.workspace import site_url
from workflows.access import require_to_manage
from workflows.definitions.timing import Timing
from workflows.definitions.variables import values_for
from workflows.definitions.versions import definition_of
from workflows.engine.dispatch import fire
from workflows.engine.scheduler import in_words, next_runs, timings_of
from workflows.models import Run, Workflow, WorkflowState, new_token
from workflows.panels import Panel, Situation, initial_values
from workflows.registry import Start, Trigger
from workflows.runs.starting import days_for


class ScheduleSettings(Schema):
    schedules: list[Timing] = Field([], max_length=20, title="Schedules")

    @model_validator(mode="before")
    @classmethod
    def _one_written_flat(cls, given: Any) -> Any:
        """`{type: schedule, cron: ...}` is short for a list of one."""
        if not isinstance(given, dict) or not given.keys() & {"cron", "every", "time_zone"}:
            return given
        flat = {name: value for name, value in given.items() if name in Timing.model_fields}
        rest = {name: value for name, value in given.items() if name not in flat}
        if "schedules" in rest:
            raise ValueError("Give each of `schedules` its own cron or every, and time_zone")
        return rest | {"schedules": [flat]}

    @model_serializer(mode="wrap")
    def _one_shown_flat(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        data = dump(self)
        return data["schedules"][0] if len(self.schedules) == 1 else data


def _schedules(situation: Situation) -> dict[str, Any]:
    timings = timings_of(dict(situation.settings))
    return {"schedules": [(in_words(each), next_runs(each)) for each in timings]}


def _rotate(situation: Situation) -> dict[str, Any]:
    rotate_address(situation.workflow, situation.actor)
    return {}


def _address(situation: Situation) -> dict[str, Any]:
    return {"address": address_of(situation.workflow, situation.actor)}


SCHEDULE = Trigger(
    name="schedule",
    label="Schedule",
    description="By a cron expression or at an interval, in a time zone.",
    settings=ScheduleSettings,
    timings=lambda settings: settings.schedules,
    lacks=lambda settings: "" if settings.schedules else "It needs a schedule before it will run.",
    icon="calendar-clock",
    panel=Panel(
        initial=lambda: {"schedules": [{"every": "10m"} | initial_values(Timing)]},
        section="workflows/section_schedule.html",
        section_context=_schedules,
    ),
)
MANUAL = Trigger(
    "manual",
    "Manual",
    "Only when someone runs it.",
    Schema,
    unattended=False,
    icon="mouse-pointer-click",
)

WEBHOOK = Trigger(
    name="webhook",
    label="Webhook",
    description="When another system posts to its secret address. The JSON fills the variables.",
    settings=Schema,
    unattended=False,
    event="webhook.called",
    match=lambda settings, event, workflow: Start(event.payload["variables"]),
    icon="webhook",
    panel=Panel(
        section="workflows/section_webhook.html",
        section_context=_address,
        buttons={"rotate": _rotate},
    ),
)


def address_of(workflow: Workflow, actor: Actor) -> str:
    """Whoever has it can start the workflow, so its calls reach only what they may all see."""
    require_to_manage(actor, workflow)
    if actor.user:
        workflow.hook_holders.add(actor.user)
    return site_url() + reverse("webhook", args=[workflow.hook_token])


@transaction.atomic
def rotate_address(workflow: Workflow, actor: Actor) -> None:
    require_to_manage(actor, workflow)
    workflow.hook_token = new_token()
    workflow.save(update_fields=["hook_token"])
    workflow.hook_holders.clear()
    audit.record(actor, "Changed a webhook's address", workflow)


def workflow_at(token: str) -> Workflow | None:
    workflow = Workflow.objects.exclude(state=WorkflowState.DRAFT).filter(hook_token=token).first()
    return workflow if workflow and definition_of(workflow).trigger_type == WEBHOOK.name else None


@transaction.atomic
def call(workflow: Workflow, body: bytes, idempotency_key: str) -> Run | None:
    """The run that this call, or an earlier one with its key, started. None while it waits."""
    posted = _members(body)
    # Not files: whoever knows the address could otherwise pick any stored file.
    wanted = [
        each
        for each in definition_of(workflow).variables
        if each.type != "file" and posted.get(each.name) is not None
    ]
    given = {each.name: _as_text(posted[each.name]) for each in wanted}
    variables = values_for(wanted, given, days_for(workflow), Actor.system())
    holders = list(workflow.hook_holders.values_list("pk", flat=True))
    payload = {"workflow": workflow.pk, "variables": variables, "holders": holders}
    event, _ = Event.objects.get_or_create(
        kind=WEBHOOK.event,
        key=fingerprint(workflow.pk, idempotency_key or uuid.uuid4()),
        defaults={"payload": payload, "pending": False},
    )
    return fire(workflow, event, Start(variables)) or event.runs.first()


def _members(body: bytes) -> dict[str, object]:
    try:
        posted = json.loads(body or b"{}", parse_float=Decimal)
    except (ValueError, RecursionError):
        posted = None
    if not isinstance(posted, dict):
        raise InvalidInput("The body must be a JSON object.")
    return posted


def _as_text(value: object) -> str:
    if isinstance(value, Decimal):
        return f"{value:f}" if abs(value.adjusted()) < 100 else str(value)
    text = value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
    return text.encode(errors="replace").decode()
