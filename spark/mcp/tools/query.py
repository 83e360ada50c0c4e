"""Tools for SQL on what is saved."""

from common.errors import InvalidInput
from common.schema import Schema
from records.models import DataObject
from spark.mcp.replies import ROOM, WARNING, Reply, page_of, shortened
from spark.mcp.tool import Caller, Limit, Offset, Tool
from tables.kinds import all_as_seen_by
from tables.query.protocol import PLACES, QueryError
from tables.query.service import Question, answer


class Query(Question):
    limit: Limit = 100


class Listing(Schema):
    offset: Offset = 0


def _query(asked: Query, caller: Caller) -> Reply:
    try:
        found = answer(asked, caller.actor, asked.limit)
    except QueryError as error:
        raise InvalidInput(f"{error} About any cell that this quotes: {WARNING}") from None
    rows, rest = page_of(found.rows, 0, asked.limit, ROOM * 3 // 4)
    facts = {"truncated": found.truncated or rest is not None or rows != found.rows}
    return Reply(facts, {"columns": shortened(found.columns, ROOM // 4), "rows": rows})


def _list(asked: Listing, caller: Caller) -> Reply:
    visible = DataObject.objects.visible_to(caller.actor).select_related("vault").order_by("pk")
    seen = all_as_seen_by(visible[asked.offset :], caller.actor)
    described = (
        {"name": each.name, "kind": each.kind, "vault": each.vault.name, "columns": each.columns}
        for each in seen
    )
    page, rest = page_of(described, asked.offset, 100)
    return Reply({"next_offset": rest}, {"data_objects": page})


TOOLS = [
    Tool(
        "list_data_objects",
        "Lists the tables and email objects that query_tables can read, with their columns.",
        Listing,
        _list,
    ),
    Tool(
        "query_tables",
        "Runs one SELECT, in DuckDB's dialect, on data objects by their names: to join, filter and "
        "add up. Put a name with spaces in double quotes. Numbers come as exact text, and a "
        f"quotient or an average has {PLACES} places. If `truncated` is true, rows or long values "
        "were left out: add up in SQL, or page with ORDER BY, LIMIT and OFFSET.",
        Query,
        _query,
    ),
]
