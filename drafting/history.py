"""The sender's earlier mail, from which a draft is proposed and on which it is tried."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from common.errors import SparkError
from common.iterables import batched
from common.text import matches_wildcards
from core.accounts.actor import Actor
from drafting.samples import Sample
from files.models import File
from ingestion.actions.save_emails import SAVE_ALL_EMAILS
from ingestion.email_objects import with_files
from ingestion.explorer.saving import start_save
from ingestion.saving import saved_mail
from ingestion.saving.filters import MailFilter, Rules
from ingestion.saving.settings import SaveAllEmailsSettings
from ingestion.sources.base import source_kinds
from records.models import Attachment, SavedEmail, SenderVerdict
from workflows.models import Run

MOST_EMAILS = 500
DAYS = 400


@dataclass(frozen=True)
class Earlier:
    email: SavedEmail
    files: list[File]

    def named(self, patterns: Sequence[str]) -> list[File]:
        return [f for f in self.files if any(matches_wildcards(f.name, p) for p in patterns)]

    def passes(self, wanted: MailFilter) -> bool:
        return saved_mail.passes(self.email, Rules(wanted))


def earlier_mail(sample: Sample, actor: Actor) -> list[Earlier]:
    """Of that sender in that mailbox, newest first, with the sample. None that may be forged."""
    email = sample.mail
    found = (
        SavedEmail.objects.visible_to(actor)
        .current()
        .filter(vault=email.vault_id, mailbox=email.mailbox_id, held=False, rejected=False)
        .filter(from_address__iexact=email.from_address, waiting=False)
        .filter(received__gt=email.received - timedelta(days=DAYS))
        .exclude(verdict=SenderVerdict.FAILED, released=False)
        .select_related("vault")
        .defer("body")
    )
    latest = with_files(found).order_by("-received", "-pk")[:MOST_EMAILS]
    emails = {each.fingerprint: each for each in latest}
    emails[email.fingerprint] = email
    files: dict[int, list[File]] = defaultdict(list)
    for some in batched(emails.values(), 500):
        parts = Attachment.objects.filter(email__in=some, file__isnull=False, file__contents=None)
        for part in parts.select_related("file__blob"):
            files[part.email_id] += filter(None, [part.file])
    ordered = sorted(emails.values(), key=lambda e: (e.received, e.sequence, e.pk), reverse=True)
    return [Earlier(each, files[each.pk]) for each in ordered]


def is_watchable(email: SavedEmail) -> bool:
    """Imported mail has no mailbox in which more will come."""
    return bool(email.mailbox and email.mailbox.kind in source_kinds())


def folder_of(email: SavedEmail) -> str:
    return "" if email.folder.casefold() == "inbox" or not is_watchable(email) else email.folder


def save_earlier_mail(sample: Sample, actor: Actor) -> Run:
    """What the mailbox has of this sender. It starts no workflow."""
    email = sample.mail
    if not (email.mailbox and is_watchable(email) and "@" in email.from_address):
        raise SparkError("This email came from no mailbox, so there is none to look in.")
    settings = {
        "mailbox": email.mailbox.name,
        "folder": folder_of(email),
        "from": [email.from_address],
        "data_object": email.object.name,
        "received_from": (email.received - timedelta(days=DAYS // 4)).date(),
    }
    return start_save(actor, SAVE_ALL_EMAILS, SaveAllEmailsSettings.model_validate(settings))
