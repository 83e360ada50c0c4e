"""The pickers of the columns that a step reads from a data object or from another step."""

from collections.abc import Mapping
from typing import Any

from core.accounts.actor import Actor
from core.web.controls import Choice
from records.models import DataObject
from tables.kinds import all_as_seen_by
from workflows.panels import Picker, Situation
from workflows.table import Column
from workflows.web.pickers import named


def columns_on_offer(name: str, actor: Actor) -> list[Column]:
    """Of the shared data objects with this name, as far as the actor may see them."""
    found = DataObject.objects.visible_to(actor).filter(vault__owner=None, name=name)
    columns = (
        column for each in all_as_seen_by(found.order_by("pk"), actor) for column in each.columns
    )
    return list({column["name"]: column for column in columns}.values())


def _table_columns(situation: Situation, hints: Mapping[str, Any], value: str) -> list[Choice]:
    if hints["step"] and not hints["table"]:
        return named(situation.columns_of(hints["step"]))
    return named(each["name"] for each in columns_on_offer(hints["table"], situation.actor))


def _shared_columns(situation: Situation, hints: Mapping[str, Any], value: str) -> list[Choice]:
    """The input's. Until a run has shown those, the table's are the best guess."""
    return named(situation.columns) or _table_columns(situation, hints, value)


PICKERS = {
    "table_column": Picker(_table_columns, free=True, reads=("table", "step")),
    "shared_column": Picker(_shared_columns, free=True, reads=("table", "step")),
}
