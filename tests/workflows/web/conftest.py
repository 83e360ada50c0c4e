import pytest

from tests.support.editor import EditorPage, sign_in
from tests.support.workflows import apply


@pytest.fixture
def edit(client, db):
    """`edit(yaml)` saves a workflow and opens it as the editor Ann."""
    return lambda text="name: NAV", **query: EditorPage(sign_in(client), apply(text), **query)
