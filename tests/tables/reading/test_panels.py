import pytest

from tests.support.editor import EditorPage, sign_in
from tests.support.workflows import apply
from workflows.definitions.versions import definition_of


@pytest.mark.parametrize(
    ("action", "typed", "saved"),
    [
        ("read_table", {"emails": "latest"}, {"emails": "latest"}),
        ("read_document", {"attachment": "*.pdf"}, {"attachment": ["*.pdf"]}),
        ("read_records", {"data_object": "NAV"}, {"data_object": "NAV"}),
    ],
)
def test_a_panel_saves_only_what_was_typed(client, db, action, typed, saved):
    workflow = apply("name: NAV")
    page = EditorPage(sign_in(client), workflow).do(f"add:{action}")

    page.do("save", {f"with.{name}": value for name, value in typed.items()})

    assert definition_of(workflow).steps[0].settings == saved
