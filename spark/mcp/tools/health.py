from typing import Any

from core.schema import Schema
from monitoring.health.report import describe_health
from spark.mcp.replies import Reply, page_of
from spark.mcp.tool import Caller, Limit, Offset, Tool


class Checking(Schema):
    offset: Offset = 0
    limit: Limit = 100


def _check(asked: Checking, caller: Caller) -> Reply:
    report = describe_health(caller.user)
    alarms, rest = page_of(report["alarms"][asked.offset :], asked.offset, asked.limit)
    return Reply(report | {"alarms": alarms, "next_offset": rest})


TOOLS: list[Tool[Any]] = [
    Tool(
        "get_health",
        "Says whether SPARK is taking in mail as it should. Lists any stopped worker or "
        "scheduler, overdue schedule, connection that needs signing in, expiring app secret "
        "and nearly full disk.",
        Checking,
        _check,
    )
]
