"""The saved mail that meets an expectation, and what is wrong with it."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from django.db.models import Q

from core.text import folded, matches_wildcards
from files import blobs
from files.mime import Envelope, UnreadableEmail, parse
from ingestion.saving.rules import Rules
from ingestion.sources.base import is_outgoing
from ingestion.verifying.holds import falls_short
from monitoring.expectations.settings import ExpectationSettings
from monitoring.models import Expectation
from records.models import Attachment, Automation, SavedEmail
from tables.models import Load
from workflows.models import POLL, Run, SetAside, Status, Unprocessed

NO_DELIVERY = (Automation.AUTO_REPLY, Automation.BOUNCE, Automation.OWN)


@dataclass(frozen=True)
class Arrival:
    """An email, with those of its files that one required name asks for."""

    email: SavedEmail
    parts: list[Attachment]

    @cached_property
    def contents(self) -> list[Attachment]:
        """With what a container holds in its place, as the same files zip differently each day."""
        inside = defaultdict(list)
        for part in self.email.attachments.exclude(inside=None).select_related("file"):
            inside[part.inside_id].append(part)

        def opened(parts: list[Attachment]) -> list[Attachment]:
            return [
                each
                for part in parts
                for each in (opened(inside[part.file_id]) if part.file_id in inside else [part])
            ]

        return opened(self.parts)

    @property
    def hashes(self) -> set[str]:
        return {part.sha256 for part in self.contents if part.sha256}

    @property
    def files(self) -> list[int]:
        return [part.file_id for part in self.parts if part.file_id]


@dataclass(frozen=True)
class Flaw:
    reason: str
    passing: bool = False  # SPARK is still at work on it.


def emails_for(
    expectation: Expectation, settings: ExpectationSettings, start: datetime, end: datetime
) -> list[SavedEmail]:
    """Oldest first."""
    saved = SavedEmail.objects.current().filter(
        mailbox=expectation.mailbox_id, received__gte=start, received__lt=end
    )
    saved = saved.exclude(automation__in=NO_DELIVERY).defer("body").order_by("received", "pk")
    found = [email for email in saved if _in_folder(email, settings) and _passes(email, settings)]
    # A copy in another data object is no way round a hold.
    withheld = {(email.key, email.digest) for email in found if email.is_withheld}
    return [each for each in found if each.is_withheld or (each.key, each.digest) not in withheld]


def _in_folder(email: SavedEmail, settings: ExpectationSettings) -> bool:
    wanted, folder = folded(settings.folder.strip("/")), folded(email.folder)
    below = settings.include_subfolders and folder.startswith(f"{wanted}/")
    # Whoever saves it from Junk, or another folder, means it to count.
    return wanted == folder or below or (wanted in ("", "inbox") and not is_outgoing(folder))


def _passes(email: SavedEmail, settings: ExpectationSettings) -> bool:
    envelope = Envelope(
        email.subject, email.sender, email.from_address, email.to, email.cc, email.message_id
    )
    if settings.judge_envelope(envelope):
        return False
    rules = Rules(settings)
    if not rules.reads_content or email.locks.exists():
        return True
    names = email.attachments.values_list("name", flat=True)
    try:
        return not rules.judge_content(parse(blobs.read(email.original_id)), names)
    except (blobs.BytesMissing, UnreadableEmail):
        return False


def arrivals_of(
    pattern: str, emails: list[SavedEmail], settings: ExpectationSettings
) -> list[Arrival]:
    """An empty pattern asks for the email itself. A locked container may hold any file."""
    found = []
    for email in emails:
        parts = list(email.attachments.select_related("file"))
        if pattern:
            named = [part for part in parts if matches_wildcards(part.name, pattern)]
        else:
            named = [part for part in parts if part.file and not settings.judge_file(part.name)]
        named = named or [part for part in parts if part.file and part.file.locked]
        if named or not pattern:
            found.append(Arrival(email, named))
    return found


def flaw_in_email(email: SavedEmail, demand: str) -> Flaw | None:
    if email.rejected:
        return Flaw("The email was rejected.")
    if not email.verdict and (email.held or falls_short(email, demand)):
        return Flaw("The sender is still being checked.", passing=True)
    if email.held:
        return Flaw("The email is held. Release or reject it.")
    if falls_short(email, demand):
        return Flaw("The sender is not verified.")
    return Flaw("Its attachments are still to come.", passing=True) if email.waiting else None


def flaw_in_files(arrival: Arrival) -> Flaw | None:
    for part in arrival.parts:
        if not part.file:
            return Flaw(f"{part.name} was not saved. {part.reason}".strip())
        if part.file.problem and not part.file.locked:
            return Flaw(f"{part.name} could not be opened. {part.file.problem}")
        loads = list(part.file.loads.filter(state=Load.State.LOADED))
        if not part.file.blob.size or (loads and not any(load.row_count for load in loads)):
            return Flaw(f"{part.name} is empty.")
    files = [part.file for part in arrival.contents if part.file]
    if locked := next((file for file in files if file.locked), None):
        return Flaw(f"{locked.name} is locked. Add its password.")
    if files and not any(file.blob.size for file in files):
        return Flaw(f"{files[0].name} is empty.")
    return None


def flaw_in_loading(arrival: Arrival, expectation: Expectation) -> Flaw | None:
    if not (workflow := expectation.workflow):
        left = Unprocessed.objects.filter(record=arrival.email.pk, run__dry_run=False)
        failed = next((each for each in left if _concerns(each.files, arrival)), None)
        return Flaw(f"{failed.run.name} failed on it.") if failed else None
    runs = workflow.runs.filter(dry_run=False).exclude(trigger=POLL)
    runs = runs.exclude(finished_at__lt=arrival.email.saved_at).order_by("pk")
    # `iexact` compares as text, where SQLite would take an id in quotes for a number.
    about_email = Q(pk=arrival.email.run_id or 0) | Q(
        variables__email__iexact=str(arrival.email.pk)
    )
    latest = [runs.filter(about_email | _about(file)).last() for file in arrival.files or [0]]
    ran = [run for run in latest if run]
    if any(_failed_on(run, arrival) for run in ran):
        return Flaw(f"{workflow} failed on it.")
    # The run that saved a held email succeeded without it.
    owed = arrival.email.deferred.filter(step__run__workflow=workflow).exists()
    if owed or not ran or not all(run.finished for run in ran):
        return Flaw(f"It has arrived, but {workflow} has not yet succeeded on it.", passing=True)
    return None


def _about(file: int) -> Q:
    return Q(variables__file__file=file) | Q(pk__in=Load.objects.filter(file=file).values("run"))


def _failed_on(run: Run, arrival: Arrival) -> bool:
    if not run.partial:
        return run.status in (Status.FAILED, Status.CANCELLED)
    set_aside = SetAside.objects.filter(step__run=run, record=arrival.email.pk)
    return any(_concerns(each.files, arrival) for each in set_aside)


def _concerns(files: list[int], arrival: Arrival) -> bool:
    return not (files and arrival.files) or not set(files).isdisjoint(arrival.files)
