from functools import partial
from typing import Any

from pydantic import Field

from core.models import Scope
from ingestion.actions.save_emails import SAVE_CHOSEN_EMAILS, SAVE_EMAILS
from ingestion.exploring.saving import start_save
from ingestion.saving.report import summary_of
from ingestion.saving.settings import MOST_CHOSEN, SaveEmailsSettings
from spark.mcp.replies import ROOM, Reply, page_of, shortened
from spark.mcp.tool import Caller, Tool
from spark.mcp.tools.runs import USUAL_WAIT, Wait, status_of
from workflows.models import Run
from workflows.registry import Action
from workflows.runs import wait_for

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
    run = start_save(caller.user, action, action.settings.model_validate(given), dry_run)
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


TOOLS: list[Tool[Any]] = [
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
