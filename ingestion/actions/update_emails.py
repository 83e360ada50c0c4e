"""Update Emails: the only step that changes a mailbox."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Self, cast

from pydantic import Field, model_validator

from core.errors import SparkError
from core.iterables import batched
from core.models import User
from core.schema import Schema
from core.text import counted
from ingestion.changing.base import Change, MailChanger, Result, Target, Verb
from ingestion.changing.kinds import CHANGERS
from ingestion.changing.places import Locator, Place, places_of, why_unsafe
from ingestion.mailboxes import mailbox_named, opened
from ingestion.sources.base import SOURCES
from records.models import Mailbox, SavedEmail
from vaults.connectors.base import Use
from workflows.engine.step import Step
from workflows.registry import Action
from workflows.table import Row

NO_FOLDER = "The folder or account that it was saved from is no longer behind this connection."


class UpdateEmailsSettings(Schema):
    mailbox: str = Field(
        min_length=1,
        title="Mailbox",
        description="Where the emails were saved from. Its connection must allow changes.",
        json_schema_extra={"picker": "mailbox"},
    )
    change: Verb = Field(
        "mark_as_read",
        title="Change",
        description="Delete uses the trash where there is one. Only Gmail has labels.",
    )
    folder: str = Field(
        "",
        title="Folder",
        description="The folder to move to, or the label to add. It must exist.",
        json_schema_extra={"picker": "folder"},
    )
    also_mark_as_read: bool = Field(
        False, title="Also mark as read", description="As well as moving, labelling or deleting."
    )

    @model_validator(mode="after")
    def _folder_fits(self) -> Self:
        if self.change in ("move", "label"):
            if not self.folder.strip("/"):
                raise ValueError("Moving and labelling need a Folder. Name one")
        elif self.folder:
            raise ValueError("Folder is only for moving and labelling. Leave it empty")
        return self

    @property
    def verbs(self) -> list[Verb]:
        return [self.change, "mark_as_read"] if self.also_mark_as_read else [self.change]


def _changeable_mailbox(settings: UpdateEmailsSettings, user: User | None) -> Mailbox:
    mailbox = mailbox_named(settings.mailbox, user, for_workflow=True)
    if not (kind := CHANGERS.get(mailbox.kind)):
        raise SparkError("This mailbox cannot be changed. Choose a connection.", field="mailbox")
    if not mailbox.connected.config.get("allow_changes"):
        raise SparkError(
            f"The connection {mailbox.name!r} only reads. Edit it and turn on Allow changes.",
            field="mailbox",
        )
    if not set(settings.verbs) <= set(kind.verbs):
        can = ", ".join(verb.replace("_", " ") for verb in kind.verbs)
        connector = SOURCES[mailbox.kind].connector
        raise SparkError(f"{connector} can only {can}. Choose another change.", field="change")
    return mailbox


class _Update:
    def __init__(self, settings: UpdateEmailsSettings, step: Step) -> None:
        self._settings, self._step = settings, step
        self._mailbox = _changeable_mailbox(settings, step.run.user)
        step.uses(self._mailbox.vault)
        self._rows: dict[int, Row] = {}
        self._without_email = 0
        for row in step.rows():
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
        visible = SavedEmail.objects.visible_to(self._step.run.user).select_related("object__vault")
        used = set()
        for batch in batched(self._rows, 500):
            found = visible.defer("body").in_bulk(batch)
            self._refused |= {pk: "It is not a saved email." for pk in batch if pk not in found}
            for email in found.values():
                if email.object.vault_id not in used:
                    used.add(email.object.vault_id)
                    self._step.uses(email.object.vault)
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
        kind = replace(SOURCES[mailbox.kind], open=CHANGERS[mailbox.kind].open)
        use = Use(step.deadline, dry_run=step.dry_run)
        with opened(mailbox, kind, use, note_state=not step.dry_run) as source:
            folder = source.pick(settings.folder, False)[0] if settings.folder else None
            change = Change(settings.change, "mark_as_read" in settings.verbs, folder)
            for result in self._results(cast(MailChanger, source), change, targets):
                self._note(result)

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
        for rows in batched((row for row in step.rows() if row.record not in self._refused), 500):
            with step.transaction():
                step.output.append(rows)


UPDATE_EMAILS = Action(
    name="update_emails",
    label="Update Emails",
    group="Data",
    description="Marks as read, moves, labels or deletes the saved emails that it is handed.",
    settings=UpdateEmailsSettings,
    perform=lambda settings, step: _Update(settings, step).perform(),
    check=_changeable_mailbox,
    sends=True,
)
