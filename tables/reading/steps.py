from tables.actions.read_document import COLUMNS, READ_DOCUMENT
from tables.actions.read_records import READ_RECORDS
from tables.actions.read_table import READ_TABLE
from workflows.registry import register_action
from workflows.web.hooks import Extras, register_extras


def register() -> None:
    for action in (READ_TABLE, READ_DOCUMENT, READ_RECORDS):
        register_action(action)
    register_extras(READ_TABLE, Extras("sheet"))
    register_extras(READ_DOCUMENT, Extras("file-text", [column["name"] for column in COLUMNS]))
    register_extras(READ_RECORDS, Extras("database"))
