from typing import Any

from pydantic import Field

from core.models import Scope
from core.schema import Schema
from ingestion.exploring.access import mailboxes_of
from ingestion.exploring.searching import PAGE, Message, search
from ingestion.saving.filters import MailFilter
from ingestion.sources.base import SOURCES
from spark.mcp.replies import ROOM, Reply, page_of, shortened
from spark.mcp.tool import Caller, Limit, Offset, Tool


class Listing(Schema):
    offset: Offset = 0
    limit: Limit = 100


class Search(MailFilter):
    mailbox: str = Field(min_length=1, description="Its name, from list_mailboxes.")
    folder: str = Field("", description="Empty means the Inbox.")
    after: str = Field("", description="To go on, the `next_after` of the last reply.")
    limit: int = Field(PAGE, ge=1, le=PAGE)


def _list(asked: Listing, caller: Caller) -> Reply:
    described = (
        {"name": each.name, "kind": each.kind, "account": SOURCES[each.kind].account(each)}
        for each in mailboxes_of(caller.user)[asked.offset :]
    )
    page, rest = page_of(described, asked.offset, asked.limit)
    return Reply({"mailboxes": page, "next_offset": rest})


def _search(asked: Search, caller: Caller) -> Reply:
    found = search(
        caller.user, asked.mailbox, asked.folder, asked, after=asked.after, limit=asked.limit
    )
    return Reply(
        {"examined": found.examined, "next_after": found.after or None},
        {"messages": [_described(message) for message in found.messages]},
    )


def _described(message: Message) -> dict[str, Any]:
    envelope = message.envelope
    about = {
        "subject": envelope and envelope.subject,
        "from": envelope and envelope.sender,
        "problem": message.problem or None,
        "outcomes": [
            {
                "data_object": each.ledger.object.name,
                "fate": each.fate,
                "email_id": each.email_id,
                "is_copy": each.is_copy,
            }
            for each in message.outcomes
        ],
    }
    ref = message.ref
    return {"id": ref.id, "received": ref.received, **shortened(about, ROOM // PAGE)}


TOOLS: list[Tool[Any]] = [
    Tool(
        "list_mailboxes", "Lists the mailboxes that you can search and save from.", Listing, _list
    ),
    Tool(
        "search_mailbox",
        "Searches one folder of a live mailbox, newest first, and marks nothing as read. Each "
        "message has an id for save_emails and, once saved, an email_id for read_email. A slow "
        "search may give few messages or none: go on until next_after is null.",
        Search,
        _search,
        Scope.SAVE,
        reaches_out=True,
    ),
]
