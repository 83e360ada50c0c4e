"""The saved mail that meets an expectation, and what is wrong with it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from common.text import folded, matches_wildcards
from core import prepared
from files.models import File
from formats.containers.unpack import Found
from formats.mime import Envelope
from ingestion.models import Outcome
from ingestion.saving.filters import IN_THE_TEXT, Rules
from ingestion.sender_checks.holds import escapes, falls_short
from ingestion.sources.base import folder_meant, is_outgoing
from monitoring.expectations.settings import ExpectationSettings
from monitoring.models import Expectation
from records.bodies import with_decrypted
from records.identity import parse_original
from records.models import Attachment, Automation, SavedEmail
from tables.actions.read_table import READ_TABLE
from tables.models import Load
from vaults.models import Vault
from workflows.handling.claims import Cause, State
from workflows.handling.effects import NIL_RETURN, PASSED_OVER
from workflows.models import Effect, Handling, StepRun, Workflow

NO_DELIVERY = (Automation.AUTO_REPLY, Automation.BOUNCE, Automation.OWN)
USUAL_RUN = timedelta(minutes=5)
DELETED = "A workflow, since deleted,"
NOT_TAKEN = (Cause.EDIT, Cause.HELD)
TROUBLES: dict[str, str] = {
    Cause.FAILED: "{} failed on it.",
    Cause.UNDONE: "The load that {} made of it was undone.",
    Cause.HELD: "{} holds it for its sender.",
    Cause.EDIT: "It is older than the edit that made {} take it.",
    Cause.RESTORE: "{} may have had it before a restore.",
    Cause.CHECK: "It did not pass the checks of {}.",
    Cause.APPROVAL: "It has not been approved in {}.",
}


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

    @cached_property
    def identities(self) -> set[str]:
        """Of its files, and of those inside them."""
        return {part.file.identity for part in [*self.parts, *self.contents] if part.file}


@dataclass(frozen=True)
class Flaw:
    reason: str
    passing: bool = False  # SPARK is still at work on it.
    brief: bool = False  # A run has only just taken it, which is no cause for alarm yet.


MailReader = Callable[[int, datetime, datetime], list[SavedEmail]]


def saved_from(mailbox: int, start: datetime, end: datetime) -> list[SavedEmail]:
    """Oldest first."""
    return prepared.fetch(_saved_from, mailbox, start, end)


def _saved_from(mailbox: int, start: datetime, end: datetime) -> QuerySet[SavedEmail]:
    # Two mailboxes that save into one data object share the record of an email.
    copies = Outcome.objects.filter(
        email=OuterRef("pk"), is_copy=True, ledger__folder__mailbox=mailbox
    )
    saved = SavedEmail.objects.current().filter(received__gte=start, received__lt=end)
    saved = saved.filter(Q(mailbox=mailbox) | Exists(copies))
    return saved.exclude(automation__in=NO_DELIVERY).defer("body").order_by("received", "pk")


def emails_for(settings: ExpectationSettings, saved: list[SavedEmail]) -> list[SavedEmail]:
    found = [email for email in saved if _in_folder(email, settings) and _passes(email, settings)]
    # A copy in another data object is no way round a hold.
    held_back = {email.fingerprint: email for email in found if email.is_held_or_rejected}
    return [
        each
        for each in found
        if each.is_held_or_rejected
        or not (copy := held_back.get(each.fingerprint))
        or escapes(each, copy)
    ]


def _in_folder(email: SavedEmail, settings: ExpectationSettings) -> bool:
    wanted, folder = folder_meant(settings.folder), folded(email.folder)
    below = settings.include_subfolders and folder.startswith(f"{wanted}/")
    # Whoever saves it from Junk, or another folder, means it to count.
    return wanted == folder or below or (wanted == "inbox" and not is_outgoing(folder))


def _passes(email: SavedEmail, settings: ExpectationSettings) -> bool:
    envelope = Envelope(
        email.subject, email.sender, email.from_address, email.to, email.cc, email.message_id
    )
    if settings.judge_envelope(envelope):
        return False
    rules = Rules(settings)
    if not rules.reads_content:
        return True
    if not (parsed := parse_original(email.original_id)):
        return False
    # Its save has unpacked it, so the record tells what its containers hold.
    parts = email.attachments.exclude(reason=IN_THE_TEXT).select_related("file")
    names = [part.name for part in parts if part.inside_id or not part.sha256]
    shut = [
        Found(file.name, "", b"", "", is_container=True, problem=file.problem)
        for part in parts
        if (file := part.file) and file.problem
    ]
    return not rules.judge_content(with_decrypted(email.pk, parsed), names, shut)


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
        return Flaw(f"{locked.name} is locked. Add its password or private key.")
    if files and not any(file.blob.size for file in files):
        return Flaw(f"{files[0].name} is empty.")
    return None


def flaw_in_loading(arrival: Arrival, expectation: Expectation) -> Flaw | None:
    """It counts once the workflows that took it have finished with it."""
    email, required = arrival.email, expectation.workflow
    took = Handling.objects.filter(Q(fingerprint=email.fingerprint) | Q(email=email))
    took = took.filter(workflow=required) if required else took.exclude(cause__in=NOT_TAKEN)
    # A copy in a closed vault never shows.
    took = took.filter(Q(email=None) | Q(email__vault__in=_seen_with(email)))
    own = [each for each in took.select_related("workflow") if _concerns(each, arrival)]
    for each in own:
        if each.state in (State.ATTENTION, State.DISMISSED) and _is_at_fault(each, arrival):
            return Flaw(TROUBLES[each.cause or Cause.FAILED].format(each.workflow or DELETED))
    busy = next((each for each in own if each.state in (State.WAITING, State.RUNNING)), None)
    if busy or (required and not (own or _loaded_by(required, arrival))):
        workflow = busy.workflow if busy else required
        brief = bool(busy and timezone.now() - busy.updated_at < USUAL_RUN)
        return Flaw(f"It has arrived, but {workflow} has not yet succeeded on it.", True, brief)
    if required and own and all(map(_was_passed_over, own)):
        return Flaw(f"{required} found no table in it.", passing=True)
    return None


def _was_passed_over(handling: Handling) -> bool:
    """By every step of its run that reads tables."""
    readers = StepRun.objects.filter(run=handling.run_id or 0, action=READ_TABLE.name)
    passed = readers.filter(effects__part=f"email {handling.email_id}", effects__result=PASSED_OVER)
    return passed.exists() and not readers.exclude(key__in=passed.values("key")).exists()


def is_nil_return(arrival: Arrival) -> bool:
    """One is like the next, so that is no sign of a stale file."""
    files = File.objects.filter(identity__in=arrival.identities).values_list("pk", flat=True)
    parts = [f"file {pk}" for pk in files]
    read = Effect.objects.filter(step__run__handlings__fingerprint=arrival.email.fingerprint)
    return read.filter(part__in=parts, result=NIL_RETURN).exists()


def was_undone(email_id: int | None) -> bool:
    return Handling.objects.filter(email=email_id or 0, cause=Cause.UNDONE).exists()


def _seen_with(email: SavedEmail) -> QuerySet[Vault]:
    return Vault.objects.filter(Q(pk=email.vault_id) | Q(pk__in=Vault.objects.open()))


def _concerns(handling: Handling, arrival: Arrival) -> bool:
    return not (handling.file_id and arrival.identities) or handling.item in arrival.identities


def _is_at_fault(handling: Handling, arrival: Arrival) -> bool:
    """Not if only other files of its email failed."""
    if not (handling.failed_files and arrival.identities):
        return True
    failed = File.objects.filter(pk__in=handling.failed_files)
    return failed.filter(identity__in=arrival.identities).exists()


def _loaded_by(workflow: Workflow, arrival: Arrival) -> bool:
    """As after Read Records, which claims nothing."""
    loads = Load.objects.in_force().filter(run__workflow=workflow)
    return loads.filter(file__identity__in=arrival.identities).exists()
