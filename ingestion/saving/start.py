"""Where a workflow's save starts, among mail that may go back for years."""

from dataclasses import dataclass
from datetime import datetime

from ingestion.saving.filters import MailFilter
from ingestion.saving.rules import ALL_TIME, BEFORE_ACTIVATION, Since
from workflows.backlog import BEFORE_ALL_MAIL
from workflows.models import Workflow

BEFORE_START = "Arrived before the workflow's start"


@dataclass(frozen=True)
class Start:
    # Earlier mail is not even saved.
    since: Since | None = None
    # Earlier mail goes no further, if this save is the one to save it,
    of_new_saves: datetime = ALL_TIME[0]
    # and if it was saved before.
    of_saved: datetime = ALL_TIME[0]


def of_trigger(workflow: Workflow) -> Start:
    """Providers give arrival in whole seconds."""
    at = (workflow.activated_at or BEFORE_ALL_MAIL).replace(microsecond=0)
    return Start(Since(at, BEFORE_ACTIVATION), at, at)


def of_step(workflow: Workflow, settings: MailFilter, tried: datetime | None = None) -> Start:
    """`tried` is a start that a dry run tries out."""
    at = tried or workflow.start_at
    if settings.has_dates or at <= BEFORE_ALL_MAIL:
        return Start()
    chosen = tried or not workflow.saves_older
    return Start(Since(at, BEFORE_START) if chosen else None, at, at)


def of_backfill(workflow: Workflow, settings: MailFilter) -> Start:
    """Save All Emails, run by hand: a request for the history."""
    return Start(of_saved=of_step(workflow, settings).of_saved)
