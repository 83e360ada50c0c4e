"""Update Emails: the only step that changes a mailbox."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self, cast

from django.db.models import Exists, OuterRef, Subquery
from pydantic import Field, model_validator

from common.errors import SparkError
from common.iterables import batched
from common.schema import Schema
from common.text import counted
from core.accounts.actor import Actor
from files.store import blobs
from formats.mime import MAX_BYTES
from ingestion.mailboxes import mailbox_named, opened, source_of
from ingestion.models import Listed, Outcome, OutcomeState
from ingestion.saving.taken_away import FORMER
from ingestion.sources.base import (
    Change,
    ChangerKind,
    MailChanger,
    MailFolder,
    MailSource,
    RawMessage,
    Result,
    Target,
    Verb,
    folder_key,
)
from ingestion.turns import taking_turns
from records.identity import is_copy_of
from records.models import Mailbox, SavedEmail
from vaults.registry import Use
from workflows.engine.step import Step
from workflows.references import MailboxRef
from workflows.registry import Action
from workflows.table import Row


@dataclass(frozen=True)
class Place:
    folder_key: str
    folder_name: str
    provider_id: str
    shown: bool  # By the folder's last listing.
    received: datetime | None


def places_of(emails: Iterable[int], mailbox: Mailbox) -> dict[int, set[Place]]:
    """For each record, where listings have shown a copy of its email."""
    listed = Listed.objects.filter(
        folder=OuterRef("ledger__folder"), provider_id=OuterRef("provider_id")
    )
    saved = Outcome.objects.filter(
        ledger__folder__mailbox=mailbox, fate=OutcomeState.SAVED
    ).annotate(shown=Exists(listed.filter(gone=False)), arrived=Subquery(listed.values("received")))
    saved = saved.exclude(provider_id__startswith=FORMER)
    columns = "ledger__folder__key", "ledger__folder__name", "provider_id", "shown", "arrived"
    places: dict[str, set[Place]] = defaultdict(set)
    fingerprints: dict[int, str] = {}
    for batch in batched(emails, 500):
        some = dict(SavedEmail.objects.filter(pk__in=batch).values_list("pk", "fingerprint"))
        copies = SavedEmail.objects.filter(fingerprint__in=some.values()).values("pk")
        for its, *place in saved.filter(email__in=copies).values_list(
            "email__fingerprint", *columns
        ):
            places[its].add(Place(*place))
        fingerprints |= some
    return {pk: places[its] for pk, its in fingerprints.items() if its in places}


class Locator:
    """Tells which of an email's places are in the account that is behind a connection now."""

    def __init__(self, source: MailSource) -> None:
        self._source = source
        self._by_key = {folder_key(source, each): each for each in source.folders()}
        self._by_name = {each.name: each for each in self._by_key.values() if each.name}

    def messages_of(self, email: SavedEmail, places: set[Place]) -> set[tuple[MailFolder, str]]:
        """Folders and ids. Where listings still show it, or else where they once did."""
        here = [each for each in places if each.folder_key in self._by_key]
        here = [each for each in here if each.shown] or here
        found = {(self._by_key[each.folder_key], each.provider_id) for each in here}
        for place in places:
            folder = self._by_name.get(place.folder_name)
            unknown = (
                place.folder_key not in self._by_key and (folder, place.provider_id) not in found
            )
            if folder and unknown and self._is_still_there(email, folder, place):
                found.add((folder, place.provider_id))
        return found

    def _is_still_there(self, email: SavedEmail, folder: MailFolder, place: Place) -> bool:
        """After a change of login, only the message itself shows that the account is the same."""
        ref = self._source.find(folder, place.provider_id)
        item = next(self._source.fetch([ref]), None) if ref and ref.size <= MAX_BYTES else None
        if not (isinstance(item, RawMessage) and item.ref.received == place.received):
            return False
        return is_copy_of(email, item.raw, item.ref.arrival)


def why_unsafe(email: SavedEmail) -> str:
    """Empty if SPARK holds the whole original, so that the mailbox's copy can be spared."""
    if email.waiting:
        return "Its attachments are still to come. Repeat this step once they are saved."
    if email.provisional:
        return "Only a rebuilt copy of it could be saved, so the original must stay as it is."
    try:
        with blobs.open_blob(email.original_id) as file:
            digest = hashlib.sha256()
            while chunk := file.read(1 << 20):
                digest.update(chunk)
    except blobs.BytesMissing:
        return "Its original is missing from the file store. Restore it from a backup."
    if digest.hexdigest() != email.original_id:
        return "Its original is damaged in the file store. Restore it from a backup."
    return ""


NO_FOLDER = "The folder or account that it was saved from is no longer behind this connection."


class UpdateEmailsSettings(Schema):
    mailbox: MailboxRef = Field(
        min_length=1,
        title="Mailbox",
        description="Where the emails were saved from. Its connection must allow changes.",
    )
    change: Verb = Field(
        "mark_as_read",
        title="Change",
        description="Delete uses the trash where there is one. Only Gmail has labels.",
    )
    folder: str = Field(
        "",
        title="Folder",
        description="The folder to move to, or the label to add.",
        json_schema_extra={"picker": "folder"},
    )
    create_folder: bool = Field(
        False,
        title="Create the folder",
        description="If it is missing, with any levels above it. Otherwise it must exist.",
    )
    also_mark_as_read: bool = Field(
        False, title="Also mark as read", description="As well as moving, labelling or deleting."
    )

    @model_validator(mode="after")
    def _folder_fits(self) -> Self:
        if self.change in ("move", "label"):
            if not self.folder.strip("/"):
                raise ValueError("Moving and labelling need a Folder. Name one")
        elif self.folder or self.create_folder:
            raise ValueError("Folder is only for moving and labelling. Leave it empty")
        return self

    @property
    def verbs(self) -> list[Verb]:
        return [self.change, "mark_as_read"] if self.also_mark_as_read else [self.change]


def _changeable_mailbox(settings: UpdateEmailsSettings, actor: Actor) -> Mailbox:
    mailbox = mailbox_named(settings.mailbox, actor, for_workflow=True)
    if mailbox.kind not in ChangerKind.kinds():
        raise SparkError("This mailbox cannot be changed. Choose a connection.", field="mailbox")
    if not mailbox.connected.config.get("allow_changes"):
        raise SparkError(
            f"The connection {mailbox.name!r} only reads. Edit it and turn on Allow changes.",
            field="mailbox",
        )
    kind = ChangerKind.of(mailbox.kind)
    if not set(settings.verbs) <= set(kind.verbs):
        can = ", ".join(verb.replace("_", " ") for verb in kind.verbs)
        connector = source_of(mailbox).connector
        raise SparkError(f"{connector} can only {can}. Choose another change.", field="change")
    return mailbox


MOST_LEVELS, LONGEST_LEVEL = 10, 200


def _found(source: MailSource, name: str) -> MailFolder | None:
    try:
        return source.pick(name, False)[0]
    except SparkError as error:
        if error.field != "folder":
            raise
        return None


def _levels_of(name: str) -> list[str]:
    levels = [level.strip() for level in name.strip("/").split("/")]
    if len(levels) > MOST_LEVELS or not all(
        level.strip(".") and level.isprintable() and len(level) <= LONGEST_LEVEL for level in levels
    ):
        raise SparkError(
            f"The folder {name[:200]!r} cannot be created. Give up to {MOST_LEVELS} names of 1 to "
            f"{LONGEST_LEVEL} characters, with / between them.",
            field="folder",
        )
    return levels


class _Update:
    def __init__(self, settings: UpdateEmailsSettings, step: Step) -> None:
        self._settings, self._step = settings, step
        self._mailbox = _changeable_mailbox(settings, step.run.actor)
        step.uses(self._mailbox.vault)
        self._rows: dict[int, Row] = {}
        self._without_email = 0
        for row in (item for each in step.rows() for item in each.items):
            if row.record:
                self._rows.setdefault(row.record, row)
            else:
                self._without_email += 1
        self._changed: set[int] = set()
        self._refused: dict[int, str] = {}

    def perform(self) -> None:
        step = self._step
        # A dry run saves nothing, so its new emails have no record.
        if self._without_email and not (self._rows or step.dry_run):
            raise SparkError(
                "No row of the input comes from a saved email. Put this step after one that "
                "hands on emails, such as Save Emails."
            )
        targets = self._targets()
        if targets or step.dry_run:
            self._apply(targets)
        self._report()

    def _emails(self) -> Iterator[SavedEmail]:
        visible = SavedEmail.objects.visible_to(self._step.run.actor).select_related("vault")
        used = set()
        for batch in batched(self._rows, 500):
            found = visible.defer("body").in_bulk(batch)
            self._refused |= {pk: "It is not a saved email." for pk in batch if pk not in found}
            for email in found.values():
                if email.vault_id not in used:
                    used.add(email.vault_id)
                    self._step.uses(email.vault)
                yield email

    def _targets(self) -> list[tuple[set[Place], SavedEmail]]:
        places, targets = places_of(self._rows, self._mailbox), []
        for email in self._emails():
            self._step.deadline.check()
            if reason := why_unsafe(email):
                self._refused[email.pk] = reason
            elif email.pk not in places:
                self._refused[email.pk] = f"It was not saved from {self._mailbox.name!r}."
            else:
                targets.append((places[email.pk], email))
        return targets

    def _apply(self, targets: list[tuple[set[Place], SavedEmail]]) -> None:
        settings, step, mailbox = self._settings, self._step, self._mailbox
        kind = replace(source_of(mailbox), open=ChangerKind.of(mailbox.kind).open)
        use = Use(step.deadline, dry_run=step.dry_run)
        with opened(mailbox, kind, use, note_state=not step.dry_run) as source:
            changer = cast(MailChanger, source)
            folder = self._destination(changer) if settings.folder else None
            change = Change(settings.change, "mark_as_read" in settings.verbs, folder)
            for result in self._results(changer, change, targets):
                self._note(result)

    def _destination(self, changer: MailChanger) -> MailFolder | None:
        """None if a dry run finds that it would have to be made."""
        name, step = self._settings.folder, self._step
        if not self._settings.create_folder:
            return changer.pick(name, False)[0]
        if folder := _found(changer, name):
            return folder
        levels = _levels_of(name)
        if step.dry_run:
            step.log(f"Would create the folder {'/'.join(levels)}.")
            return None
        for depth, level in enumerate(levels, 1):
            path = "/".join(levels[:depth])
            if not (found := _found(changer, path)):
                changer.make_folder(level, folder)
                found = changer.pick(path, False)[0]
                step.log(f"Created the folder {found.name}.")
            folder = found
        return folder

    def _results(
        self, changer: MailChanger, change: Change, targets: Iterable[tuple[set[Place], SavedEmail]]
    ) -> Iterator[Result]:
        locator, by_folder = Locator(changer), defaultdict(list)
        for places, email in targets:
            self._step.deadline.check()
            if not (messages := locator.messages_of(email, places)):
                yield Result(Target("", email), False, NO_FOLDER)
            for folder, id in messages:
                by_folder[folder].append(Target(id, email))
        for folder, some in by_folder.items():
            if self._step.dry_run:
                yield from map(Result, some)
            else:
                with self._step.transaction():
                    self._step.did_work()
                yield from changer.apply(change, folder, some)

    def _note(self, result: Result) -> None:
        self._step.deadline.check()
        pk = result.target.email.pk
        if result.found:
            self._changed.add(pk)
            self._refused.pop(pk, None)
            if result.link:
                with self._step.transaction():
                    own = SavedEmail.objects.filter(pk=pk, mailbox=self._mailbox)
                    own.update(link=result.link)
        elif result.refusal and pk not in self._changed:
            self._refused[pk] = result.refusal

    def _report(self) -> None:
        step, refused, changed = self._step, self._refused, len(self._changed)
        gone = len(self._rows) - changed - len(refused)
        for pk, reason in refused.items():
            message = f"{self._rows[pk].title or f'Email {pk}'} was left as it is. {reason}"
            if len(self._rows) == 1:
                raise SparkError(message)
            step.set_aside(self._rows[pk], message)
        what = f"{self._settings.change.replace('_', ' ')} {self._settings.folder}".strip()
        if step.dry_run:
            step.log(f"Would update {counted(changed + self._without_email, 'email')}: {what}.")
        else:
            step.log(f"Updated {counted(changed, 'email')}: {what}.")
        if gone:
            step.log(f"{counted(gone, 'email')} had been moved or deleted already.")
        step.report({"updated": changed, "already_gone": gone, "refused": len(refused)})
        self._hand_on()

    def _hand_on(self) -> None:
        step = self._step
        if not self._refused:
            step.pass_on(step.input)
            return
        with step.transaction():
            step.output.declare(step.input.columns)
        done = (r for r in step.rows() if all(i.record not in self._refused for i in r.items))
        for rows in batched(done, 500):
            with step.transaction():
                step.output.append(rows)


UPDATE_EMAILS = Action(
    name="update_emails",
    label="Update Emails",
    group="Data",
    description="Marks as read, moves, labels or deletes the saved emails that it is handed.",
    settings=UpdateEmailsSettings,
    perform=taking_turns(lambda settings, step: _Update(settings, step).perform()),
    check=_changeable_mailbox,
    sends=True,
    icon="mail",
)
