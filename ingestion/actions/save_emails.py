from core.models import User
from ingestion.mailboxes import mailbox_named
from ingestion.saving.job import Caps
from ingestion.saving.refitting import files_for
from ingestion.saving.report import bounded_summary
from ingestion.saving.save import Origin, save
from ingestion.saving.settings import (
    Place,
    SaveAllEmailsSettings,
    SaveChosenSettings,
    SaveEmailsSettings,
    Selection,
)
from ingestion.sources.base import SOURCES
from workflows.engine.step import Step
from workflows.models import Queue, Workflow
from workflows.registry import Action
from workflows.step_io import nothing_turned_up

EXAMINED_A_RUN = 1000


def origin_of(settings: Place, user: User | None, for_workflow: bool = True) -> Origin:
    mailbox = mailbox_named(settings.mailbox, user, for_workflow=for_workflow)
    return Origin(mailbox, SOURCES[mailbox.kind], settings.folder, settings.include_subfolders)


def _origin_for(settings: Place, step: Step) -> Origin:
    origin = origin_of(settings, step.run.user, for_workflow=step.run.of_workflow)
    if origin.mailbox.connection is None and not origin.mailbox.on:
        step.warn("The Mailbox is off, so it holds only what came before that.")
    return origin


def _check(settings: Selection, user: User | None) -> None:
    origin_of(settings, user).target(settings, user)


def _save_emails(settings: SaveEmailsSettings, step: Step) -> None:
    caps = Caps(saves=settings.max_emails, examined=EXAMINED_A_RUN)
    save(step, _origin_for(settings, step), settings, settings, caps=caps)
    _mind_if_empty(settings.when_empty, step)


def _save_all_emails(settings: SaveAllEmailsSettings, step: Step) -> None:
    quiet = not settings.trigger_workflows
    save(step, _origin_for(settings, step), settings, settings, quiet=quiet, backfill=True)
    _mind_if_empty(settings.when_empty, step)


def _mind_if_empty(when_empty: str, step: Step) -> None:
    # The save's own report has the counts, and tells of emails that failed.
    result = step.record.result
    turned_up = len(step.output) or step.record.error or result["held"] or result["undecided"]
    if when_empty != "carry_on" and not turned_up:
        nothing_turned_up(step, when_empty, "No new email turned up.")


def _save_chosen(settings: SaveChosenSettings, step: Step) -> None:
    watching = Workflow.objects.filter(pk=settings.watcher or 0).first()
    origin = _origin_for(settings, step)
    save(step, origin, settings, settings, watching=watching, chosen=frozenset(settings.ids))


SAVE_EMAILS = Action(
    name="save_emails",
    label="Save Emails",
    group="Data",
    description="Saves a mailbox's emails as records and their attachments as files, once each.",
    settings=SaveEmailsSettings,
    perform=_save_emails,
    brings_in=True,
    summary=bounded_summary,
    check=_check,
    files_for=files_for,
)
SAVE_ALL_EMAILS = Action(
    name="save_all_emails",
    label="Save All Emails",
    group="Data",
    description="Save Emails without its caps, for a mailbox's history.",
    settings=SaveAllEmailsSettings,
    perform=_save_all_emails,
    brings_in=True,
    summary=bounded_summary,
    check=_check,
    files_for=files_for,
    queue=Queue.BACKFILLS,
)
SAVE_CHOSEN_EMAILS = Action(
    name="save_chosen_emails",
    label="Save Chosen Emails",
    group="Data",
    description="Saves or retries the messages that a person picked.",
    settings=SaveChosenSettings,
    perform=_save_chosen,
    brings_in=True,
    summary=bounded_summary,
    in_workflows=False,
)
