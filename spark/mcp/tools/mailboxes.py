"""Tools for live mailboxes."""

from functools import partial
from typing import Any

from pydantic import Field

from common.schema import Schema
from core.models import Scope
from ingestion.actions.save_emails import SAVE_CHOSEN_EMAILS, SAVE_EMAILS
from ingestion.explorer.messages import mailboxes_of
from ingestion.explorer.output import MailboxOutput, MessageOutput
from ingestion.explorer.saving import start_save
from ingestion.explorer.search import PAGE, Message, search
from ingestion.saving.filters import MailFilter
from ingestion.saving.settings import MOST_CHOSEN, SaveEmailsSettings
from ingestion.saving.summary import summary_of
from spark.mcp.replies import ROOM, Reply, page_of, shortened
from spark.mcp.tool import After, Caller, Limit, Offset, Tool
from spark.mcp.tools.runs import USUAL_WAIT, Wait, status_of
from workflows.models import Run
from workflows.registry import Action
from workflows.runs.control import wait_for


class Listing(Schema):
    offset: Offset = 0
    limit: Limit = 100


class Search(MailFilter):
    mailbox: str = Field(min_length=1, description="Its name, from list_mailboxes.")
    folder: str = Field("", description="Empty means the Inbox.")
    after: After = ""
    limit: int = Field(PAGE, ge=1, le=PAGE)


def _list(asked: Listing, caller: Caller) -> Reply:
    described = map(MailboxOutput.of, mailboxes_of(caller.actor)[asked.offset :])
    page, rest = page_of(described, asked.offset, asked.limit)
    return Reply({"mailboxes": page, "next_offset": rest})


def _search(asked: Search, caller: Caller) -> Reply:
    found = search(
        caller.actor, asked.mailbox, asked.folder, asked, after=asked.after, limit=asked.limit
    )
    return Reply(
        {"examined": found.examined, "next_after": found.after or None},
        {"messages": [_described(message) for message in found.messages]},
    )


def _described(message: Message) -> dict[str, Any]:
    """Without the recipients, which would crowd the subject out of its share of the reply."""
    output = MessageOutput.of(message)
    about = output.model_dump(include={"subject", "sender", "outcomes"})
    about["problem"] = output.problem or None
    if not message.envelope:
        about |= {"subject": None, "from": None}
    return {"id": output.id, "received": output.received, **shortened(about, ROOM // PAGE)}


COUNTS = ["data_object", "saved", "already_saved", "left_out", "failed", "more"]


class Saving(SaveEmailsSettings):
    ids: list[str] = Field(
        [],
        min_length=1,
        max_length=MOST_CHOSEN,
        description="Only these messages, from search_mailbox. max_emails does not apply.",
    )
    wait: Wait = USUAL_WAIT


def _save(asked: Saving, caller: Caller, dry_run: bool) -> Reply:
    action: Action[Any] = SAVE_CHOSEN_EMAILS if asked.ids else SAVE_EMAILS
    given = asked.model_dump(include=set(action.settings.model_fields), exclude_unset=True)
    run = start_save(caller.actor, action, action.settings.model_validate(given), dry_run)
    caller.attend(run)
    return _summary(wait_for(run, asked.wait))


def _summary(run: Run) -> Reply:
    step, error = run.steps.first(), shortened(run.error, ROOM // 10)
    if not (run.finished and step and step.result):
        return Reply(status_of(run), {"error": error} if error else {})
    summary = summary_of(step)
    emails, rest = page_of(summary["emails"], 0, MOST_CHOSEN)
    return Reply(
        status_of(run) | {name: summary[name] for name in COUNTS} | {"all_listed": rest is None},
        {"emails": emails, "notes": shortened(summary["notes"], ROOM // 10), "error": error},
    )


TOOLS = [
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
    Tool(
        "dry_run",
        "Says which emails save_emails would save with the same arguments, and where. It saves "
        "nothing.",
        Saving,
        partial(_save, dry_run=True),
        Scope.SAVE,
        reaches_out=True,
    ),
    Tool(
        "save_emails",
        "Saves matching emails as records and their attachments as files. Repeating it is safe: "
        "emails already saved are skipped. The mailbox is not changed, but workflows that wait "
        "for files may start. Each email's id is for read_email. `more` means that a cap was "
        "reached, so call again. If it has not ended, or all_listed is false, use get_run.",
        Saving,
        partial(_save, dry_run=False),
        Scope.SAVE,
        read_only=False,
        reaches_out=True,
    ),
]
