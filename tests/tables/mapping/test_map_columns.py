from dataclasses import replace

import pytest
import yaml

from common.errors import SparkError
from files.uploads import upload
from tests.support.actors import SYSTEM
from tests.support.editor import EditorPage, sign_in
from tests.support.saving import MONDAY
from tests.support.workflows import apply, run, stuck
from vaults.models import Vault
from workflows.definitions.versions import definition_of
from workflows.models import LogLine, Workflow
from workflows.registry import ACTIONS
from workflows.table import Row, Source, Table

pytestmark = pytest.mark.django_db

NAV = b"Fund,Net Assets,Units\nMacro,100.50,2\n,-30.25,5\n"


def stored(name, data):
    return upload(name, data, Vault.default(), SYSTEM)


@pytest.fixture
def mapped(monkeypatch):
    """Maps rows of text, given for each `file/sheet`. Gives the step's record."""

    def mapped(sheets, columns, **settings):
        files = {place.split("/")[0] for place in sheets}
        files = {name: stored(name, name.encode()).pk for name in files}
        rows = [
            Row(values, [files[name]], None, Source(files[name], name, sheet, line))
            for place, lines in sheets.items()
            for name, sheet in [place.split("/")]
            for line, values in enumerate(lines, 2)
        ]

        def give(_, step):
            names = dict.fromkeys(name for row in rows for name in row.values)
            with step.transaction():
                step.output.declare([{"name": name, "type": "text"} for name in names])
                step.output.append(rows)

        monkeypatch.setitem(ACTIONS, "rows", replace(ACTIONS["rows"], perform=give))
        mapping = {"action": "map_columns", "with": {"columns": columns, **settings}}
        ran = run(yaml.safe_dump({"name": "NAV", "steps": [{"action": "rows"}, mapping]}))
        return ran.steps.get(action="map_columns")

    return mapped


def cells(record):
    return [[row.values[name] for name in Table(record).names] for row in Table(record)]


def warnings():
    return list(LogLine.objects.filter(level="warning").values_list("message", flat=True))


def test_columns_are_renamed_typed_filled_and_added(mapped):
    record = mapped(
        {
            "a.xlsx/S": [{"net  assets": "(1.234,50)", "Day": "03/04/2026", "Junk": "x"}],
            "b.xlsx/S": [{"NetAssets": None, "DAY": "04/04/2026"}],
        },
        [
            {"name": "NAV", "from": "Net Assets", "type": "number", "fill_with": 0},
            {"name": "Day", "type": "date"},
            {"name": "Junk", "drop": True},
            {"name": "Class", "required": False},
            {"name": "Flow", "value": "{{$flow}}"},
            {"name": "Double", "expression": "nav * 2"},
            {"name": "File", "email_field": "file_name"},
        ],
        day_first=True,
    )

    assert cells(record) == [
        ["-1234.50", "2026-04-03", None, "NAV", "-2469.00", "a.xlsx"],
        ["0", "2026-04-04", None, "NAV", "0", "b.xlsx"],
    ]
    types = [each["type"] for each in record.columns]
    assert types == ["number", "date", "text", "text", "number", "text"]
    assert [row.source.name for row in Table(record)] == ["a.xlsx", "b.xlsx"]
    assert warnings() == []


def test_filling_from_above_stays_within_a_sheet(mapped):
    rows = [{"Fund": None}, {"Fund": "Macro"}, {"Fund": " "}, {"Fund": None}]
    sheets = dict.fromkeys(("a.xlsx/1", "a.xlsx/2", "b.xlsx/2"), rows)

    record = mapped(sheets, [{"name": "Fund", "fill_from_above": True}])

    assert cells(record) == [[None], ["Macro"], ["Macro"], ["Macro"]] * 3


def test_a_file_fails_as_a_whole_and_the_others_go_on(mapped):
    record = mapped(
        {
            "bad.xlsx/Jan": [{"NAV": "1"}] * 5001,
            "good.xlsx/Jan": [{"NAV": "2"}],
            "bad.xlsx/Feb": [{"NAV": "3"}, {"NAV": "soon"}],
            "short.xlsx/Jan": [{"Price": "4"}],
        },
        [{"name": "NAV", "type": "number"}],
    )

    assert cells(record) == [["2"]]
    assert record.error.startswith('bad.xlsx, sheet Feb, row 3, column NAV: "soon" is not a number')
    assert "short.xlsx, sheet Jan: the required column NAV is missing" in warnings()[1]
    assert set(stuck()) == {"bad.xlsx", "short.xlsx"}


def test_a_value_with_two_readings_is_not_guessed(mapped):
    record = mapped({"a.csv/": [{"NAV": "1,234"}]}, [{"name": "NAV", "type": "number"}])

    assert (record.status, cells(record)) == ("failed", [])
    assert "Set Decimal mark" in record.error


@pytest.mark.parametrize(
    ("choice", "expected"), [("leave_out", [["1"]]), ("keep", [["1", "EUR"]]), ("fail", [])]
)
def test_a_new_column_is_reported(mapped, choice, expected):
    record = mapped({"a.csv/": [{"NAV": "1", "Ccy": "EUR"}]}, ["NAV"], new_columns=choice)

    (warning,) = warnings()
    assert warning.startswith("a.csv has new columns") and "Ccy" in warning
    assert cells(record) == expected


def test_a_column_that_is_left_out_warns_once_and_a_further_one_again(mapped):
    def logged(name, *others):
        record = mapped({f"{name}/": [dict.fromkeys(["NAV", *others], "1")]}, ["NAV"])
        return record.log.filter(message__contains="left out").values_list("level", "message").get()

    assert logged("a.csv", "Ccy") == ("warning", "a.csv has new columns, left out: Ccy.")
    assert logged("b.csv", "Ccy") == logged("c.csv", "Ccy") == ("info", "As before, left out: Ccy.")
    assert logged("d.csv", "Ccy", "Fee")[0] == "warning"


def test_a_tag_cannot_become_part_of_an_expression(mapped):
    record = mapped({"a.csv/": [{"NAV": "1"}]}, [{"name": "X", "expression": "'{{$flow}}'"}])

    assert "cannot hold a {{tag}}" in record.error


def test_a_mapping_with_one_name_twice_is_not_saved():
    with pytest.raises(SparkError, match="Two columns are named"):
        apply("name: N\nsteps: [{action: map_columns, with: {columns: [NAV, nav]}}]")


def test_an_emailed_file_is_mapped_with_the_emails_fields(inbox):
    inbox.receive("NAV Monday", attachments={"nav.csv": NAV})

    ran = run("""
        name: NAV
        steps:
        - {action: save_emails, with: {mailbox: ops}}
        - {action: read_table}
        - action: map_columns
          with:
            columns:
            - {name: Fund, fill_from_above: true}
            - {name: Price, expression: "[net assets] / Units"}
            - {name: Subject, email_field: subject}
            - {name: Day, email_field: email_date, type: date}
    """)

    day = MONDAY.date().isoformat()
    assert cells(ran.steps.get(action="map_columns")) == [
        ["Macro", "50.25", "NAV Monday", day],
        ["Macro", "-6.05", "NAV Monday", day],
    ]


def test_auto_map_fills_the_mapping_from_a_sample_and_keeps_edits(client):
    page = EditorPage(sign_in(client), apply("name: NAV")).do("add:map_columns")
    assert "Choose a sample file" in page.do("press:auto_map").toast

    page.do("press:auto_map", {"with.sample_file": str(stored("nav.csv", NAV).pk)})
    assert page.value("with.columns.1.type") == "number"
    page.do("press:auto_map", {"with.columns.1.name": "NAV"})

    names = [page.value(f"with.columns.{place}.name") for place in range(4)]
    assert names == ["Fund", "NAV", "Units", None]
    assert "NAV number" in page.text("section") and "-30.25" in page.text("section")


def test_auto_map_takes_the_last_input_without_a_sample(client):
    ran = run("name: NAV\nsteps: [{action: rows, with: {rows: [{Fund: <b>Macro</b>}]}}]")

    page = EditorPage(sign_in(client), ran.workflow).do("add:map_columns").do("press:auto_map")

    assert page.value("with.columns.0.name") == "Fund"
    assert "<b>Macro</b>" in page.text("section")


def test_the_panel_can_say_that_the_day_is_not_first(client):
    workflow = apply("name: NAV\nsteps: [{action: map_columns, with: {columns: [Day]}}]")

    EditorPage(sign_in(client), workflow, step="1").do("save", {"with.day_first": "off"})

    assert definition_of(Workflow.objects.get()).steps[0].settings["day_first"] is False


def test_a_column_can_have_several_headers_but_only_one_in_a_file(mapped):
    sheets = {
        "old.csv/": [{"Net Assets": "1"}],
        "new.csv/": [{"tna": "2"}],
        "both.csv/": [{"Net Assets": "3", "TNA": "4"}],
        "none.csv/": [{"Units": "5"}],
    }

    record = mapped(sheets, [{"name": "NAV", "from": "Net Assets", "or_from": ["TNA"]}])

    assert cells(record) == [["1"], ["2"]]
    both, neither = warnings()
    assert "Net Assets, TNA all match" in both
    assert "Net Assets or TNA is missing" in neither
