import json

import pytest
from click.testing import CliRunner

from spark.cli.fields import fields
from tests.support import workflows
from tests.support.editor import EditorPage, sign_in
from tests.tables.mail import SAVE, output, set_aside, xlsx
from workflows.definitions.versions import definition_of

pytestmark = pytest.mark.django_db
NET = "{name: Net, type: number, label: Net}"


def extract(specs=NET, more=""):
    step = f"{{action: extract_fields, with: {{fields: [{specs}], {more}}}}}"
    save = "{action: save_rows, with: {data_object: Calls, mode: append}}"
    return workflows.run(f"{{name: Load, steps: [{SAVE}, {step}, {save}]}}")


def test_each_document_gives_a_row_and_one_that_fails_stops_no_other(inbox):
    inbox.receive("One", body="Net: 1.50", attachments={"terms.txt": b"Our terms."})
    inbox.receive("Two", body="Net: 9", attachments={"a.xlsx": xlsx(["Net", 2]), "b.txt": b"Net 3"})
    inbox.receive("Three", body="Gross: 4")
    inbox.receive("Four", body="x", html="<table><tr><td>Net<td>5</table>")

    run = extract()

    assert sorted(output(run).split()) == ["1.50", "2", "3", "5"]
    assert set_aside(run) == ["The body of Three"]


@pytest.mark.parametrize(
    "mail",
    [
        {"body": "Thanks\n\nOn Monday, Al wrote:\n> Net: 1"},
        {"body": None, "html": "<p>Thanks</p><blockquote>Net: 1</blockquote>"},
    ],
)
def test_a_quoted_message_gives_no_value(inbox, mail):
    inbox.receive("RE: Call", **mail)

    assert 'The field "Net" (label "Net") is missing' in extract().error


def test_fields_around_a_named_attachment(inbox):
    files = {"call_20260302.txt": b"Net: 1", "other.txt": b"Net: 2"}
    inbox.receive("Call 7", body="Fund: Macro", attachments=files)
    inbox.receive("Renamed", body="Net: 3")
    specs = (
        f"{NET}, {{name: Day, type: date, in: file_name}}, {{name: Fund, in: body}}, "
        "{name: Call, type: number, in: subject}, {name: Fee, type: number, label: Fee, "
        "required: false}"
    )

    run = extract(specs, "attachment: call*")

    assert output(run) == "1,2026-03-02,Macro,7,"
    assert set_aside(run) == ["Renamed"]


def test_the_panel_edits_a_field(client):
    workflow = workflows.apply(
        f"{{name: A, steps: [{{action: extract_fields, with: {{fields: [{NET}]}}}}]}}"
    )
    page = EditorPage(sign_in(client), workflow)

    page.do(f"select:{next(iter(page.cards))}").do("save", {"with.fields.0.in": "subject"})

    (field,) = definition_of(workflow).steps[0].settings["fields"]
    assert field == {"name": "Net", "type": "number", "label": "Net", "in": "subject"}


def test_the_command_reads_a_body(tmp_path):
    file = tmp_path / "a.eml"
    file.write_text("Subject: Call\n\nNet: EUR 1,500.00\n")

    def values(*options):
        return json.loads(CliRunner().invoke(fields, [str(file), *options, "--json"]).stdout)

    assert values() == {"values": {"Net": "EUR 1,500.00"}}
    assert values("--field", "A:number=net") == {"values": {"A": "1500.00"}}
