"""What a step looks up when it runs. Once sending starts, every later attempt uses the same."""

from datetime import datetime

from pydantic import BaseModel

from outbound.email.attachments import Found, find_attachments
from outbound.email.connections import SendingSettings
from outbound.email.recipients import addresses_of_people
from outbound.email.settings import SendEmailSettings
from outbound.email.wording import FIELDS, Wording, people_of
from workflows.engine.step import Step
from workflows.models import TRIGGER_PATH
from workflows.table import Row, Table
from workflows.tags import Tags

_PLACE = "plan"


class Plan(BaseModel):
    now: datetime
    wording: Wording
    people: list[list[str]]  # The users' addresses for To, Cc and Bcc.
    attachments: list[Found]


def new_plan(
    step: Step, settings: SendEmailSettings, defaults: SendingSettings, tags: Tags
) -> Plan:
    return Plan(
        now=tags.now,
        wording=Wording.of(settings, defaults),
        people=[addresses_of_people(*people_of(settings, f), f, step.warn) for f in FIELDS],
        attachments=find_attachments(step, settings.attachments, tags),
    )


def kept_plan(step: Step) -> Plan | None:
    record = step.run.steps.filter(path=f"{step.record.path}.{_PLACE}.{TRIGGER_PATH}").first()
    return Plan.model_validate(Table(record)[:1][0].values) if record else None


def keep_plan(step: Step, plan: Plan) -> None:
    step.stored_table(_PLACE, [], [Row(plan.model_dump(mode="json"))])
