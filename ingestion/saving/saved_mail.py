"""What a save would make of mail that is saved already, as far as the records tell."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from core.accounts.actor import Actor
from formats.mime import Envelope
from ingestion.models import Outcome
from ingestion.saving.filters import IN_THE_TEXT, Rules
from ingestion.saving.ledger import names_meant
from ingestion.saving.save import Origin
from ingestion.saving.settings import SaveOptions
from ingestion.sources.base import folder_meant
from records.models import Attachment, SavedEmail


@dataclass(frozen=True)
class Reach:
    """A save's mailbox and folders, and whatever was imported into its data object."""

    origin: Origin
    options: SaveOptions
    actor: Actor

    def among(self, emails: Sequence[SavedEmail]) -> list[SavedEmail]:
        # A record names only the place of the first copy.
        met = Outcome.objects.filter(ledger__folder__mailbox=self.origin.mailbox, email__in=emails)
        folders = defaultdict(list)
        for email, name in met.values_list("email", "ledger__folder__name"):
            folders[email].append(name)
        return [each for each in emails if self._has(each, folders[each.pk])]

    def _has(self, email: SavedEmail, folders: list[str]) -> bool:
        if email.mailbox and email.mailbox.kind == "disk":
            return email.object_id == self._target
        names = folders + [email.folder] * (email.mailbox == self.origin.mailbox)
        return any(
            own == wanted or (self.origin.subfolders and own.startswith(f"{wanted}/"))
            for own in map(folder_meant, names)
            for wanted in self._folders
        )

    @cached_property
    def _folders(self) -> set[str]:
        return names_meant(self.origin.mailbox.pk or 0, self.origin.folder)

    @cached_property
    def _target(self) -> int | None:
        return self.origin.target(self.options, self.actor).pk


def passes_by_headers(email: SavedEmail, rules: Rules) -> bool:
    envelope = Envelope(email.subject, email.sender, email.from_address, email.to, "", "")
    return not rules.judge_envelope(envelope)


def passes(email: SavedEmail, rules: Rules) -> bool:
    """By the filters whose verdict never changes, and without reading its original."""
    if not passes_by_headers(email, rules):
        return False
    if not rules.reads_content:
        return True
    names = [each.name for each in email.parts if each.reason != IN_THE_TEXT]
    if rules.judge_text(email.subject, email.body if rules.reads_body else "", names):
        return False
    return not rules.reads_files or bool(files_taken(email.parts, rules))


def files_taken(
    parts: Sequence[Attachment], rules: Rules, inside: int | None = None
) -> list[Attachment]:
    """The saved ones that the file filters ask for, each after the containers that hold it."""
    found = []
    for part in parts:
        if part.inside_id == inside and part.file:
            inner = files_taken(parts, rules, part.file_id)
            # What is asked for may be in one that could not be opened.
            if inner or part.file.problem or not rules.judge_file(part.name):
                found += [part, *inner]
    return found
