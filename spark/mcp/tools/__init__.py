"""To add tools, list them as `TOOLS` in a module here, and name it below."""

from typing import Any

from spark.mcp.tool import Tool
from spark.mcp.tools import (
    deliveries,
    files,
    health,
    mailboxes,
    reconciliation,
    records,
    runs,
    saving,
)

TOOLS: dict[str, Tool[Any]] = {
    tool.name: tool
    for module in (mailboxes, saving, records, files, runs, reconciliation, deliveries, health)
    for tool in module.TOOLS
}
