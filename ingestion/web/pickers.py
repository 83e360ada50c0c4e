"""The pickers of mailboxes, folders, data objects, and received emails and files."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import ValidationError

from common.errors import SparkError
from common.schema import Schema
from common.text import TAG
from core.models import Event
from core.web.controls import Choice
from files.events import FILE_RECEIVED
from ingestion.actions.save_emails import origin_of
from ingestion.email_objects import with_files
from ingestion.explorer.messages import folders_of
from ingestion.mailbox.address import address_of, workspace_mailbox
from ingestion.mailboxes import mailbox_named
from ingestion.saving.filters import MailFilter, Rules
from ingestion.saving.saved_mail import Reach, passes
from ingestion.saving.settings import Selection
from ingestion.sources.base import SourceKind
from ingestion.triggers.file_received import FileReceivedSettings
from records.models import DataObject, SavedEmail
from tables.kinds import KINDS
from vaults.models import RESERVED_NAME, Vault
from workflows.panels import Picker, Situation
from workflows.web.pickers import (
    CLOSED,
    MATCHING,
    OTHERS,
    connection_choices,
    dated_choice,
    named,
    recent_files,
)

S = TypeVar("S", bound=Schema)

OWN = "This workspace"
LOOKED_AT = 200


def mailboxes(situation: Situation, hints: Mapping[str, Any], value: str) -> list[Choice]:
    is_own = value.casefold() == RESERVED_NAME
    connected = connection_choices(
        situation, {"capability": SourceKind.capability}, "" if is_own else value
    )
    own, name = workspace_mailbox(), value if is_own else RESERVED_NAME
    if own.vault not in Vault.objects.visible_to(situation.actor):
        return connected + [Choice(name, "Mailbox", CLOSED, greyed=True)] * is_own
    if own.on:
        return [Choice(name, f"Mailbox · {address_of(own)}", OWN), *connected]
    return [Choice(name, "Mailbox (off)", OWN, greyed=True)] * is_own + connected


def folders(situation: Situation, *_: Any) -> list[Choice]:
    name = str(situation.settings.get("mailbox", ""))
    if not name or TAG.search(name):
        return []
    mailbox = mailbox_named(name, situation.actor, for_workflow=True)
    return named(folder.name for folder in folders_of(situation.actor, mailbox.name))


def data_objects(situation: Situation, hints: Mapping[str, Any], value: str) -> list[Choice]:
    usable = DataObject.objects.visible_to(situation.actor).filter(vault__owner=None)
    of_kind = usable.filter(kind__in=hints.get("kinds", KINDS))
    return named(of_kind.order_by("name").values_list("name", flat=True).distinct())


def received_files(situation: Situation, *_: Any) -> list[Choice]:
    wanted, files = _filter(FileReceivedSettings, situation), recent_files(situation, LOOKED_AT)
    events = Event.objects.filter(kind=FILE_RECEIVED, key__in=[file.event_key for file in files])
    origins = dict(events.values_list("key", "payload"))
    return _matching_first(
        (
            dated_choice(file.pk, file.name, file.created_at),
            wanted.matches(file, origins.get(file.event_key, {})),
        )
        for file in files
    )


def received_emails(situation: Situation, *_: Any) -> list[Choice]:
    usable = SavedEmail.objects.visible_to(situation.actor).filter(vault__owner=None)
    latest = usable.current().defer("body").select_related("mailbox").order_by("-pk")
    emails = list(with_files(latest)[:LOOKED_AT])
    matching = set(_matching(emails, situation))
    return _matching_first(
        (dated_choice(email.pk, email.subject or "(no subject)", email.received), email in matching)
        for email in emails
    )


def _matching(emails: list[SavedEmail], situation: Situation) -> list[SavedEmail]:
    connection = None
    with suppress(ValidationError, SparkError):  # It has no usable mailbox yet.
        settings = Selection.model_validate(dict(situation.settings), extra="ignore")
        origin = origin_of(settings, situation.actor)
        emails = Reach(origin, settings, situation.actor).among(emails)
        connection = origin.mailbox.connection
    rules = Rules.of(_filter(MailFilter, situation), connection)
    return [each for each in emails if passes(each, rules)]


def _filter(model: type[S], situation: Situation) -> S:
    """The part of the trigger's settings that `model` has. While they are wrong, no filter."""
    try:
        return model.model_validate(dict(situation.settings), extra="ignore")
    except ValidationError:
        return model()


def _matching_first(judged: Iterable[tuple[Choice, bool]]) -> list[Choice]:
    choices = [replace(choice, group=MATCHING if matches else OTHERS) for choice, matches in judged]
    return sorted(choices, key=lambda choice: choice.group == OTHERS)


PICKERS = {
    "data_object": Picker(data_objects, free=True),
    "folder": Picker(folders, free=True, slow=True),
    "mailbox": Picker(mailboxes, empty="ingestion/no_mailbox.html"),
    "received_email": Picker(received_emails),
    "received_file": Picker(received_files),
}
