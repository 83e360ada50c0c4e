"""The pickers of connections, files, labels, workflows, columns and times."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from django.utils import timezone

from core.accounts.actor import Actor
from core.models import User, Workspace
from core.web.controls import Choice
from files.labels import create_label
from files.models import File, Label
from records.lookups import id_or_name, usable_files
from vaults.models import Connection
from vaults.registry import config_of, connector_of, connectors, kinds_with
from workflows.definitions.timing import Timing
from workflows.engine.scheduler import in_words, timings_of
from workflows.models import Workflow
from workflows.panels import Picker, Situation

RECENT = 50
NOT_SHARED = "Not in a shared vault"
CLOSED = "In a vault that is closed to you"
# The groups of what a workflow can be run on.
MATCHING, OTHERS = "Match the trigger", "Others"
INTERVALS = ("1m", "5m", "10m", "30m", "1h", "1d")
CRONS = ("0 7 * * *", "0 7 * * MON-FRI", "*/10 6-18 * * MON-FRI", "0 7 * * MON", "0 7 1 * *")


def connection_choices(situation: Situation, hints: Mapping[str, Any], value: str) -> list[Choice]:
    """Each shared vault's connections with the hint's capability. Of others, the saved name."""
    kinds = kinds_with(hints["capability"]) if "capability" in hints else connectors()
    shared = Connection.objects.filter(vault__owner=None, kind__in=kinds)
    usable = shared.visible_to(situation.actor).select_related("vault")
    choices = [
        Choice(each.name, _connection_label(each), each.vault.name)
        for each in usable.order_by("vault__name", "name")
    ]
    labels = [each.label for each in choices]
    choices = [
        replace(each, label=f"{each.label} ({each.value})")
        if labels.count(each.label) > 1
        else each
        for each in choices
    ]
    if value and all(each.value != value for each in choices):
        own = Connection.objects.visible_to(situation.actor).filter(name=value).first()
        group = CLOSED if shared.filter(name=value).exists() else NOT_SHARED
        choices.append(Choice(value, _connection_label(own) if own else value, group, greyed=True))
    return choices


def _connection_label(connection: Connection) -> str:
    label = connector_of(connection.kind).label
    return f"{label} · {config_of(connection).account or connection.name}"


def recent_files(situation: Situation, limit: int = RECENT) -> list[File]:
    return list(usable_files(situation.actor).order_by("-pk")[:limit])


def dated_choice(pk: int, title: str, moment: datetime) -> Choice:
    return Choice(str(pk), f"{title[:80]} · {timezone.localtime(moment):%Y-%m-%d %H:%M}")


def _files(situation: Situation, _: Any, value: str) -> list[Choice]:
    files = recent_files(situation)
    if value and (chosen := _file_with_id(value, situation.actor)) and chosen not in files:
        files.append(chosen)
    choices = [dated_choice(each.pk, each.name, each.created_at) for each in files]
    if value.isdecimal() and all(each.value != value for each in choices):
        choices.append(Choice(value, file_name(value, situation.actor), "Not available", True))
    return choices


def _file_with_id(value: str, actor: Actor) -> File | None:
    return usable_files(actor).filter(id_or_name(value)).first() if value.isdecimal() else None


def file_name(value: str, actor: Actor) -> str:
    if not value.isdecimal():
        return value
    return str(_file_with_id(value, actor) or "a file that is deleted, held or closed to you")


def _workflows(situation: Situation, *_: Any) -> list[Choice]:
    others = Workflow.objects.exclude(pk=situation.workflow.pk).order_by("name")
    return named(others.values_list("name", flat=True))


def _users(*_: Any) -> list[Choice]:
    return named(
        User.objects.filter(is_active=True).order_by("username").values_list("username", flat=True)
    )


def named(names: Iterable[str]) -> list[Choice]:
    return [Choice(name, name) for name in names]


@cache
def _zones() -> list[Choice]:
    return named(sorted(available_timezones()))


def _timings(setting: str, values: tuple[str, ...]) -> Picker:
    words = {each: in_words(Timing.model_validate({setting: each})) for each in values}
    choices = [Choice(each, text.removesuffix(" (UTC)")) for each, text in words.items()]
    return Picker(lambda *_: choices, free=True)


def _own_schedules(situation: Situation, *_: Any) -> list[Choice]:
    return [Choice(each.written, in_words(each)) for each in timings_of(dict(situation.settings))]


PICKERS = {
    "column": Picker(lambda situation, *_: named(situation.columns), free=True),
    "connection": Picker(connection_choices, empty="workflows/no_connection.html"),
    "cron": _timings("cron", CRONS),
    "file": Picker(_files, name_of=file_name),
    "interval": _timings("every", INTERVALS),
    "label": Picker(
        lambda *_: named(Label.objects.values_list("name", flat=True)), make=create_label
    ),
    "schedule": Picker(_own_schedules),
    "step": Picker(lambda situation, *_: named(situation.inputs)),
    "time_zone": Picker(
        lambda *_: _zones(), free=True, initial=lambda: Workspace.current().time_zone
    ),
    "user": Picker(_users, free=True),
    "workflow": Picker(_workflows),
}
