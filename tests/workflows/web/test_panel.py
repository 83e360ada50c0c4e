"""An action that the editor has never heard of gets its whole panel from its model."""

from dataclasses import replace
from typing import Literal

import pytest
from pydantic import Field

from common.schema import Schema
from tests.support.workflows import logged
from workflows.definitions.versions import definition_of
from workflows.models import Run, Workflow
from workflows.panels import Panel
from workflows.registry import ACTIONS, Action

ROWS = "{action: rows, with: {rows: [{Fund: Macro}, {Fund: <b>Credit</b>}]}}"


class Mapped(Schema):
    source: str = Field(json_schema_extra={"picker": "column"})
    type: Literal["text", "number"] = "text"
    required: bool = False


class Limits(Schema):
    most: int | None = None


class Settings(Schema):
    name: str = Field("", max_length=3)
    strict: bool = True
    columns: list[Mapped] = []
    headers: dict[str, str] = {}
    scope: list[str] = []
    limits: Limits | None = None
    colour: str = Field("", json_schema_extra={"widget": "core/controls/select.html"})


MAP = Action("map", "Map", "Tables", "Maps columns.", Settings, lambda settings, step: None)


@pytest.fixture
def mapping(edit, monkeypatch):
    monkeypatch.setitem(ACTIONS, MAP.name, MAP)
    return edit(f"name: NAV\nvariables: [{{name: v}}]\nsteps: [{ROWS}]").do("add:map")


def saved_settings():
    return definition_of(Workflow.objects.get()).steps[1].settings


def test_every_shape_of_setting_can_be_filled_in(mapping):
    for name in ("columns", "columns", "columns", "headers"):
        mapping.do(f"add_row:with.{name}")
    typed = {
        "strict": "off",
        "columns.0.source": "Dropped",
        "columns.1.source": "NAV",
        "columns.1.type": "number",
        "columns.2.source": "Fund",
        "columns.2.required": "on",
        "headers.0:key": "X-Team",
        "headers.0": "Ops",
        "scope": "Fund, Date",
        "limits.most": "5",
    }
    mapping.do("remove_row:with.columns.0", {f"with.{k}": v for k, v in typed.items()}).do("save")

    assert saved_settings() == {
        "strict": False,
        "columns": [{"source": "NAV", "type": "number"}, {"source": "Fund", "required": True}],
        "headers": {"X-Team": "Ops"},
        "scope": ["Fund", "Date"],
        "limits": {"most": 5},
    }


def test_errors_are_beside_their_own_fields(mapping):
    mapping.do("add_row:with.columns", {"with.name": "too long", "options.name": "trigger"})

    assert mapping.error("with.columns.0.source") == "This is required."
    assert "at most 3" in mapping.error("with.name")
    assert mapping.error("options.name") == "An earlier step has this name."


def test_two_rows_of_a_dict_cannot_share_a_name(mapping):
    mapping.do("add_row:with.headers").do("add_row:with.headers", {"with.headers.0:key": "A"})
    assert "Two rows" in mapping.do("save", {"with.headers.1:key": "A"}).toast


def test_a_tick_box_takes_a_variable_and_is_one_again_without_it(mapping):
    mapping.do("save", {"with.strict": "{{v}}"})
    assert (saved_settings(), mapping.value("with.strict")) == ({"strict": "{{v}}"}, "{{v}}")

    mapping.do("save", {"with.strict": ""})
    assert (saved_settings(), mapping.value("with.strict")) == ({}, "on")


def test_a_dry_run_teaches_the_panel_the_inputs_columns(mapping, monkeypatch):
    def auto_map(situation):
        return {"columns": [{"source": name} for name in situation.columns]}

    monkeypatch.setitem(ACTIONS, MAP.name, replace(MAP, panel=Panel(buttons={"auto": auto_map})))
    assert "Fund" not in mapping.text("tags")

    mapping.do("dry_run").answered().do("press:auto")
    assert mapping.text("tags").startswith("Variablesv ColumnsFund System$date")
    assert mapping.value("with.columns.0.source") == "Fund"


def test_a_widget_replaces_the_control(mapping):
    assert mapping.do("refresh").form.inputs["with.colour"].tag == "select"


def test_every_action_and_trigger_has_a_panel_whose_fields_have_labels(edit):
    page = edit()
    for command in page.form.xpath("//section[@class='palette']/button/@data-do"):
        form = page.do(command).form
        fields = form.xpath("//select | //textarea | //input[not(@type='hidden')]")
        assert {each.get("id") for each in fields} <= {*form.xpath("//label/@for")}, command
    assert len(page.cards) >= 7


def test_the_card_runs_the_unsaved_steps_up_to_its_own(edit):
    later = "{action: log, with: {message: later}}"
    page = edit(f"name: NAV\nsteps: [{ROWS}, {{action: for_each}}, {later}]")
    page.do("add:log:2.steps.1").do("dry_run", {"with.message": "Saw {{Fund}}"}).answered()

    assert page.text("answer").startswith("Saw Macro Fund Macro 1 row")
    assert logged() == ["Saw Macro", "Saw <b>Credit</b>"]
    assert Workflow.objects.get().version.number == 1


def test_the_card_says_when_its_step_is_not_reached(edit):
    then = "then: [{action: log, with: {message: x}}]"
    page = edit(f"name: NAV\nsteps: [{{action: if, with: {{value: a}}, {then}}}]")
    assert "takes the Else branch" in page.do("dry_run").answered().text("answer")
    assert "did not reach" in page.do("select:1.then.1").do("dry_run").answered().text("answer")


def test_the_whole_dry_run_shows_each_step_as_text(edit):
    page = edit(f"name: NAV\nsteps: [{ROWS}, {{action: fail, with: {{message: Broken}}}}]")
    answer = page.do("try_all").answered().text("answer")
    assert "<b>Credit</b>" in answer
    assert "2 · Fail Failed Broken" in answer


def test_a_save_keeps_a_pending_answer_and_a_change_cancels_it(edit):
    page = edit("name: NAV\nsteps: [{action: log, with: {message: x}}]").do("dry_run")
    assert "No worker is running" in page.do("save").text("answer")

    page.do("refresh", {"with.message": "y"})
    assert (page.text("answer"), Run.objects.get().status) == ("", "cancelled")
