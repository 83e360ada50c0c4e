"""The stored emails and files that a reprocess takes: those it has had, and those that match."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db.models import Q, QuerySet
from pydantic import ValidationError

from common.errors import SparkError
from core.models import Event
from files.events import FILE_RECEIVED
from files.models import File
from files.store import blobs
from formats.containers.unpack import Found
from formats.mime import parse
from ingestion.actions.save_emails import origin_of
from ingestion.email_objects import EMAIL
from ingestion.saving.filters import Rules
from ingestion.saving.later_files import event_origin, planned_files
from ingestion.saving.save import Origin
from ingestion.saving.saved_mail import Reach
from ingestion.saving.settings import Selection
from ingestion.sender_checks.holds import falls_short
from ingestion.triggers.file_received import FILE_RECEIVED_TRIGGER, FileReceivedSettings
from records.bodies import with_decrypted
from records.lookups import first_arrival
from records.models import OLDEST_FIRST, SavedEmail
from tables.actions.read_records import ReadRecordsSettings
from tables.data_objects import data_object_named
from tables.models import Load
from upkeep.reprocessing.choice import Choice
from workflows.definitions.schema import Definition
from workflows.definitions.validation import TRIGGER
from workflows.definitions.variables import values_for
from workflows.engine.step import Step
from workflows.handling.claims import Cause
from workflows.handling.sources import Source, source_for, sources_of
from workflows.models import Handling, Reprocess, ReprocessItem, Workflow
from workflows.registry import ACTIONS, TRIGGERS
from workflows.runs.starting import days_for
from workflows.table import Table
from workflows.tags import Tags

MOST_ITEMS = 10_000
HELD = "Its email is held, or was rejected."
NOT_TAKEN = "Today's version leaves it out ({}). Any rows that it has stay."
UNSAVED = "Today's version takes attachments of it that are not saved. Applying reads those too."


@dataclass(frozen=True)
class _Save:
    """A trigger or step that takes mail."""

    source: Source
    written: dict[str, Any]
    settings: Selection | None  # None if only a run can fill them in.
    reach: Reach | None

    @property
    def origin(self) -> Origin | None:
        return self.reach.origin if self.reach else None


def written_for(key: str, definition: Definition) -> dict[str, Any]:
    """The settings of the trigger or step that has this key."""
    steps = (each.step for each in sources_of(definition) if each.key == key and each.step)
    return definition.trigger if key == TRIGGER else next((s.settings for s in steps), {})


class Finder:
    def __init__(self, reprocess: Reprocess, workflow: Workflow, step: Step) -> None:
        self._reprocess, self._workflow, self._step = reprocess, workflow, step
        self._choice = Choice.model_validate(reprocess.choice)
        self._definition = workflow.version.parsed
        self._sources = sources_of(self._definition)
        self._actors = step.run.actor, workflow.version.actor

    def items(self) -> list[ReprocessItem]:
        """Those that it has had come first, so that the others meet the mended table."""
        found: list[ReprocessItem] = []
        for item in self._each():
            self._step.deadline.check()
            found.append(item)
            if len(found) > MOST_ITEMS:
                raise SparkError(
                    f"That is over {MOST_ITEMS:,} emails and files. Choose fewer days at a time."
                )
        return sorted(found, key=lambda each: each.is_new)

    def _each(self) -> Iterator[ReprocessItem]:
        if self._definition.trigger_type == FILE_RECEIVED_TRIGGER.name:
            return self._of_files()
        return self._of_emails() if self._saves else self._of_records()

    def _item(self, email: SavedEmail | None, file: File | None = None) -> ReprocessItem:
        arrived = email.received if email else file.created_at if file else self._step.now
        item = ReprocessItem(reprocess=self._reprocess, email=email, file=file, arrived=arrived)
        return _left_out(item, HELD) if email and email.is_held_or_rejected else item

    @cached_property
    def _emails(self) -> QuerySet[SavedEmail]:
        choice, found = self._choice, SavedEmail.objects.filter(vault__owner=None)
        for actor in self._actors:
            found = found.visible_to(actor)
        if choice.names_items:
            named = Q(pk__in=choice.emails) | Q(attachments__file__in=choice.files)
            copies = found.filter(named).values("fingerprint")
            found = found.filter(fingerprint__in=copies)
        found = found.filter(received__range=choice.window).defer("body")
        return found.select_related("mailbox__connection").order_by(*OLDEST_FIRST)

    def _chosen(self, emails: QuerySet[SavedEmail]) -> Iterator[SavedEmail]:
        return (each for each in emails if self._choice.takes_sender(each.from_address))

    def _filled(self, written: dict[str, Any]) -> dict[str, Any]:
        """With variables at their defaults."""
        declared = [each for each in self._definition.variables if each.default is not None]
        values = values_for(declared, {}, days_for(self._workflow), self._step.run.actor)
        return Tags(values, Table(), self._workflow.name, self._step.now).fill(written)

    def _has_loaded(self, **about: Any) -> bool:
        return Load.objects.filter(run__workflow=self._workflow, **about).exists()

    # Saves, and Email Received

    @cached_property
    def _saves(self) -> list[_Save]:
        return [self._save(each) for each in self._sources if not each.looks_up]

    def _save(self, source: Source) -> _Save:
        step, definition = source.step, self._definition
        written = step.settings if step else definition.trigger_settings
        if step or source.key == TRIGGER:
            kind = ACTIONS[step.action] if step else TRIGGERS[definition.trigger_type]
            with suppress(SparkError, ValidationError):
                settings = kind.settings.model_validate(self._filled(written))
                reach = Reach(origin_of(settings, self._actors[0]), settings, self._actors[0])
                return _Save(source, written, settings, reach)
        return _Save(source, written if step else {}, None, None)

    def _of_emails(self) -> Iterator[ReprocessItem]:
        seen: set[str] = set()
        for email in self._chosen(self._emails):
            if email.fingerprint in seen:
                continue
            claims = self._workflow.handlings.filter(fingerprint=email.fingerprint)
            had = list(claims.exclude(cause=Cause.HELD, started=False).order_by("pk"))
            # The copy that it had, or else any that is current.
            is_its_copy = had[0].email_id == email.pk if had else not email.archived_at
            if is_its_copy and (item := self._of_email(email, had)):
                seen.add(email.fingerprint)
                yield item

    def _of_email(self, email: SavedEmail, had: list[Handling]) -> ReprocessItem | None:
        item, named, setting = self._item(email), self._choice.names_items, ""
        for save in self._saves:
            own = [each for each in had if save.source.has(source_for(each, self._sources) or "")]
            others = (each for each in had if each.mailbox_id != email.mailbox_id)
            if not own and (any(others) or not (save.reach and save.reach.among([email]))):
                continue
            if not named and (setting := _left_out_by(email, save, is_new=not own)):
                continue
            item.claims += self._claims(item, email, save, own)
        if named and not item.claims and (save := self._saves[0]).source.key[-1] != "/":
            item.claims = self._claims(item, email, save, [])
        item.is_new = not (any(each.started for each in had) or self._has_loaded(email=email))
        if item.claims:
            return _left_out(item, "It still lacks its attachments.") if email.waiting else item
        return None if item.is_new else _left_out(item, NOT_TAKEN.format(setting or "Mailbox"))

    def _claims(
        self, item: ReprocessItem, email: SavedEmail, save: _Save, own: list[Handling]
    ) -> list[dict[str, Any]]:
        whole = [each for each in own if not each.file_id and save.source.has(each.step)]
        mailbox = save.origin.mailbox if save.origin else email.mailbox
        first = Handling(step=save.source.key, item=email.fingerprint, mailbox=mailbox)
        saved = {(each.name, each.sha256): each.file_id for each in email.parts if each.file_id}
        wanted = None
        if planned := planned_files(save.written, email, mailbox) if save.settings else None:
            parts = [(e.part.name, e.part.sha256) for e in planned[1] if not e.reason]
            if set(parts) - saved.keys() and not item.left_out:
                item.note = UNSAVED
            wanted = [each.file_id for each in email.parts if (each.name, each.sha256) in parts]
        fields = "step", "item", "turn", "variant", "mailbox_id"
        return [
            {name: getattr(each, name) for name in fields}
            | {"fingerprint": email.fingerprint}
            | {
                "files": [*filter(None, wanted or [])]
                if planned
                else each.files or [*saved.values()]
            }
            for each in whole or [first]
        ]

    # File Received

    def _of_files(self) -> Iterator[ReprocessItem]:
        settings = FileReceivedSettings.model_validate(self._definition.trigger_settings)
        seen: set[str] = set()
        for email, file in sorted(self._files(), key=_arrival):
            claims = self._workflow.handlings.filter(step=TRIGGER, item=file.identity)
            had = claims.exclude(cause=Cause.HELD, started=False).first()
            is_its_copy = had.file_id == file.pk if had else not (email and email.archived_at)
            if file.identity in seen or not is_its_copy:
                continue
            item = self._item(email, file)
            item.is_new = not ((had and had.started) or self._has_loaded(file=file))
            if file.pk in self._choice.files or self._fires(settings, file, email, item.is_new):
                about = (
                    {"fingerprint": email.fingerprint, "mailbox_id": email.mailbox_id}
                    if email
                    else {}
                )
                item.claims = [{"step": TRIGGER, "item": file.identity, "files": [file.pk]} | about]
            elif item.is_new:
                continue
            seen.add(file.identity)
            yield item if item.claims else _left_out(item, NOT_TAKEN.format("File Received"))

    def _files(self) -> Iterator[tuple[SavedEmail | None, File]]:
        choice, files = self._choice, File.objects.filter(vault__owner=None)
        for actor in self._actors:
            files = files.visible_to(actor)
        named = set(files.filter(pk__in=choice.files).values_list("identity", flat=True))
        whole = set(self._emails.filter(pk__in=choice.emails).values_list("fingerprint", flat=True))
        for email in self._chosen(self._emails):
            for file in files.filter(attachment__email=email):
                if not choice.names_items or email.fingerprint in whole or file.identity in named:
                    yield email, file
        uploads = files.filter(attachment=None, created_at__range=choice.window)
        uploads = uploads.filter(pk__in=choice.files) if choice.names_items else uploads
        yield from ((None, file) for file in (() if choice.senders else uploads))

    def _fires(
        self, settings: FileReceivedSettings, file: File, email: SavedEmail | None, is_new: bool
    ) -> bool:
        if email:
            origin = event_origin(email)
            is_sure = not falls_short(email, settings.demand(bool(settings.sender)))
            if not is_new or self._choice.emails:
                settings = settings.model_copy(update={"mailbox": ""})
            return is_sure and settings.matches(file, origin)
        event = Event.objects.filter(kind=FILE_RECEIVED, key=file.event_key).first()
        is_its_own = event and self._workflow.pk in event.cause.get("workflows", [])
        is_barred = is_its_own or settings.require_verified_sender
        return not is_barred and settings.matches(file, event.payload if event else {})

    # Read Records

    def _of_records(self) -> Iterator[ReprocessItem]:
        step = self._sources[0].step
        assert step
        asked = ReadRecordsSettings.model_validate(self._filled(step.settings))
        source = data_object_named(
            asked.data_object, self._actors[0], asked.vault, shared_only=True
        )
        loads = source.loads.in_force()
        if source.kind == EMAIL.name:
            emails = self._emails.filter(object=source, archived_at=None)
        else:
            emails = self._emails.filter(pk__in=loads.values("email"))
        found: list[tuple[SavedEmail | None, File | None]] = [
            (e, None) for e in self._chosen(emails)
        ]
        uploads = set(loads.filter(email=None).values_list("file", flat=True))
        found += [e for e in (self._files() if uploads else ()) if e[1].pk in uploads]
        for email, file in sorted(found, key=_arrival):
            item = self._item(email, file)
            item.claims = [{"step": ""}]
            item.is_new = not self._has_loaded(**{"email": email} if email else {"file": file})
            yield item


def _arrival(found: tuple[SavedEmail | None, File | None]) -> Any:
    email, file = found
    at = (first_arrival(email), email.sequence) if email else (file and file.created_at, 0)
    return *at, email.pk if email else 0, file.pk if file else 0


def _left_out(item: ReprocessItem, why: str) -> ReprocessItem:
    item.left_out, item.note = True, why
    return item


def _left_out_by(email: SavedEmail, save: _Save, is_new: bool) -> str:
    """The first setting that does. The chosen days take the place of the save's own."""
    if not (settings := save.settings) or not save.origin:
        return ""
    rules = Rules.of(settings, save.origin.mailbox.connection)
    if is_new and falls_short(email, settings.demand(rules.reads_sender)):
        return "Require a verified sender"
    if not (rules.reads_headers or rules.reads_content):
        return ""
    parsed = with_decrypted(email.pk, parse(blobs.read(email.original_id)))
    if setting := rules.judge_envelope(parsed.envelope):
        return setting
    inside = [each.name for each in email.parts if each.inside_id]
    if not rules.judge_content(parsed, inside):
        return ""
    planned = planned_files(save.written, email, save.origin.mailbox)
    outer: list[Found] = [e.part for e in planned[1] if not e.inside] if planned else []
    return rules.judge_content(parsed, (), [e for e in outer if e.is_container]) or ""
