from typing import Any

from monitoring.api.standings import describe
from monitoring.today import TROUBLES, WhichDay, gravest_first
from spark.mcp.replies import Reply, page_of
from spark.mcp.tool import Caller, Limit, Offset, Tool


class Asking(WhichDay):
    offset: Offset = 0
    limit: Limit = 100


def _check(asked: Asking, caller: Caller) -> Reply:
    standings = gravest_first(caller.user, asked.day)
    rows = describe(standings[asked.offset :])
    for row in rows:
        del row["history"]
    page, rest = page_of(rows, asked.offset, asked.limit)
    troubled = sum(each.state in TROUBLES for each in standings)
    return Reply({"need_attention": troubled, "next_offset": rest}, {"deliveries": page})


TOOLS: list[Tool[Any]] = [
    Tool(
        "check_deliveries",
        "Says whether each expected delivery has come in, the gravest first, with its email and "
        "whether the sender is verified. cannot_tell means that the mailbox has not been read, "
        "and is no fault of the sender.",
        Asking,
        _check,
    )
]
