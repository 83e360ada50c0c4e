"""Save Emails, and the saves that people ask for: all, chosen ones, and an import."""

import os
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from django.db.models import Q, QuerySet

from common.iterables import batched
from common.text import counted
from core.accounts.actor import Actor
from ingestion.mailboxes import mailbox_named, source_of
from ingestion.models import Ledger, Outcome, OutcomeState
from ingestion.saving.filters import MailFilter
from ingestion.saving.job import Caps
from ingestion.saving.later_files import files_for
from ingestion.saving.save import Origin, save
from ingestion.saving.settings import (
    ImportSettings,
    Place,
    SaveAllEmailsSettings,
    SaveChosenSettings,
    SaveEmailsSettings,
    Selection,
)
from ingestion.saving.summary import bounded_summary, summary_of
from ingestion.sender_checks.holds import falls_short
from ingestion.sources.base import SourceKind
from ingestion.sources.disk import DiskSource
from ingestion.turns import taking_turns
from records.models import OLDEST_FIRST, Attachment, Mailbox, SavedEmail
from vaults.models import Vault
from workflows.actions.support import nothing_turned_up
from workflows.engine.step import Step
from workflows.handling.sources import EMAIL_COLUMNS, email_row
from workflows.models import Queue, StepRun, Workflow
from workflows.panels import Panel
from workflows.registry import Action, Backlog
from workflows.table import Row, Table

EXAMINED_A_RUN = 1000


def origin_of(settings: Place, actor: Actor, for_workflow: bool = True) -> Origin:
    mailbox = mailbox_named(settings.mailbox, actor, for_workflow=for_workflow)
    return Origin(mailbox, source_of(mailbox), settings.folder, settings.include_subfolders)


def _origin_for(settings: Place, step: Step) -> Origin:
    origin = origin_of(settings, step.run.actor, for_workflow=step.run.of_workflow)
    if origin.mailbox.connection is None and not origin.mailbox.on:
        step.warn("The Mailbox is off, so it holds only what came before that.")
    return origin


def _check(settings: Selection, actor: Actor) -> None:
    origin_of(settings, actor).target(settings, actor)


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


def _older_than(day: date) -> dict[str, Any]:
    return {"received_to": (day - timedelta(days=1)).isoformat(), "max_emails": 1}


EMAILS_SHOWN = 100


def _summary(record: StepRun) -> dict[str, Any]:
    summary = summary_of(record)
    emails = summary["emails"]
    return summary | {"emails": emails[:EMAILS_SHOWN], "not_shown": len(emails[EMAILS_SHOWN:])}


SAVING_PANEL = Panel(
    explanation="See which emails a run would save, with these settings. It changes nothing.",
    incomplete="Pick a mailbox to see what would be saved.",
    result="ingestion/dry_run.html",
    result_context=_summary,
    alone_as="save_emails",
)
DATES = ("received_from", "received_to", "received_in_the_last_n_days")
SAVE_EMAILS = Action(
    name="save_emails",
    label="Save Emails",
    group="Data",
    description="Saves a mailbox's emails as records and their attachments as files, once each.",
    settings=SaveEmailsSettings,
    perform=taking_turns(_save_emails),
    brings_in=True,
    summary=bounded_summary,
    check=_check,
    files_for=files_for,
    backlog=Backlog(DATES, _older_than),
    icon="mail-check",
    columns=EMAIL_COLUMNS,
    panel=SAVING_PANEL,
)
SAVE_ALL_EMAILS = Action(
    name="save_all_emails",
    label="Save All Emails",
    group="Data",
    description="Save Emails without its caps, for a mailbox's history.",
    settings=SaveAllEmailsSettings,
    perform=taking_turns(_save_all_emails),
    brings_in=True,
    summary=bounded_summary,
    check=_check,
    files_for=files_for,
    backlog=Backlog(DATES, _older_than, by_hand_too=False),
    queue=Queue.BACKFILLS,
    icon="mails",
    columns=EMAIL_COLUMNS,
    panel=replace(SAVING_PANEL, alone_as="save_all_emails"),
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

NAMES_SHOWN = 5


def _path(uri: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(uri.removeprefix("file://"))))


def _import(settings: ImportSettings, step: Step) -> None:
    source = DiskSource([_path(uri) for uri in settings.paths])
    kind = SourceKind(
        "Import", lambda *_: nullcontext(source), lambda _: "", own_object="Emails - Import"
    )
    mailbox, _ = Mailbox.objects.get_or_create(kind="disk", connection=None)
    if not step.dry_run:
        with step.transaction():  # Nothing retries an import by itself, so there is no back-off.
            Outcome.objects.filter(
                ledger__folder__mailbox=mailbox, fate=OutcomeState.FAILED
            ).delete()
    origin = Origin(mailbox, kind)
    save(step, origin, MailFilter(), settings, quiet=not settings.trigger_workflows)
    if others := source.passed_over:
        names = ", ".join(others[:NAMES_SHOWN] + ["..."] * (len(others) > NAMES_SHOWN))
        step.warn(f"Passed over {counted(len(others), 'file')} with no mail inside: {names}")


IMPORT_EMAILS = Action(
    name="import_emails",
    label="Import",
    group="Data",
    description="Saves mail from files on this machine.",
    settings=ImportSettings,
    perform=_import,
    brings_in=True,
    # It reads any path, which is for whoever has a shell here and not for every editor.
    in_workflows=False,
)


def rows_saved_earlier(table: Table) -> Iterator[Row]:
    """Like the rows of that step's output, oldest first. Any other table has none."""
    covered = table.source.result.get("covered")
    if table.source.action != SAVE_ALL_EMAILS.name or not covered:
        return
    output = {row.record for row in table}
    emails = _emails_of(covered["ledgers"]).filter(received__range=covered["window"])
    # A closed vault's mail is for a run that is as closed.
    emails = emails.filter(
        Q(vault__in=Vault.objects.open()) | Q(vault__in=table.source.run.vaults.all())
    )
    ids = [pk for pk in emails.values_list("pk", flat=True) if pk not in output]
    for batch in batched(ids, 200):
        parts: dict[int, dict[int, str]] = {pk: {} for pk in batch}
        saved = Attachment.objects.filter(email__in=batch).exclude(file=None)
        for pk, file, name in saved.values_list("email", "file", "name"):
            parts[pk][file] = name
        for email in SavedEmail.objects.filter(pk__in=batch).defer("body").order_by(*OLDEST_FIRST):
            if email.is_held_or_rejected or falls_short(email, covered.get("demand", "")):
                continue
            files, names = list(parts[email.pk]), list(parts[email.pk].values())
            yield email_row(email.subject, email.sender, email.received, names, email.pk, files)


def _emails_of(ledgers: list[int]) -> QuerySet[SavedEmail]:
    """By fingerprint: a ledger may still name a record that has since been saved anew."""
    saved = Outcome.objects.filter(ledger__in=ledgers, fate=OutcomeState.SAVED)
    return (
        SavedEmail.objects.current()
        .filter(object__in=Ledger.objects.filter(pk__in=ledgers).values("object"), is_double=False)
        .filter(fingerprint__in=saved.values("email__fingerprint"))
        .order_by(*OLDEST_FIRST)
    )
