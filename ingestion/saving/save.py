"""Save Emails as a whole: look up the names in its settings, read, and report."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from common.deadline import Deadline, OutOfTime
from common.iterables import batched
from common.text import counted
from core import prepared
from core.accounts.actor import Actor
from files.passwords import keyring_for
from files.search import find_labels
from files.store import blobs
from files.uploads import blocked_extensions
from formats.containers.unpack import Found, Unpacking
from formats.mime import parse
from ingestion.email_objects import EMAIL
from ingestion.mailboxes import opened
from ingestion.models import Ledger
from ingestion.saving.attachments import Attacher, Terms, origin_of
from ingestion.saving.earlier_vaults import EarlierVaults
from ingestion.saving.filters import FileSelector, MailFilter, PlannedPart, Rules
from ingestion.saving.handover import (
    Handover,
    Start,
    note_filters,
    of_backfill,
    of_step,
    of_trigger,
)
from ingestion.saving.job import Caps, Job, SaveCounts
from ingestion.saving.scan import MAX_EMAILS, MAX_EXAMINED, SaveScan
from ingestion.saving.settings import SaveOptions, Selection
from ingestion.search import index_emails
from ingestion.sender_checks.holds import raise_for
from ingestion.sources.base import SourceKind
from records.models import DataObject, Mailbox, SavedEmail
from tables.data_objects import data_object_for, lock, stored
from vaults import policy
from vaults.registry import Use
from workflows.engine.step import Step
from workflows.handling.sources import EMAIL_COLUMNS
from workflows.models import DIRECT, Handling, Run, StepRun, Workflow
from workflows.table import Row, Table
from workflows.tags import tags_in

MOST_IN_A_REPLY = 1000
SORTED_AT_ONCE = 2000


def summary_of(step: StepRun, most: int | None = None) -> dict[str, Any]:
    """A finished save, with its emails newest first."""
    table = Table(step)
    summary: dict[str, Any] = outline_of(step) | {"emails": _newest_first(table[:most])}
    if most is not None and most < len(table):
        listed = len(summary["emails"])
        summary["notes"].append(
            f"{listed:,} emails are listed here. The step's output has them all."
        )
    return summary


def outline_of(step: StepRun) -> dict[str, Any]:
    """Its summary without the emails."""
    notes = list(step.log.filter(level="warning").values_list("message", flat=True))
    shown = {name: value for name, value in step.result.items() if name != "covered"}
    return shown | {"notes": notes}


def emails_of(step: StepRun) -> Iterator[dict[str, Any]]:
    """However many. A save goes newest first, so it is enough to sort them a stretch at a time."""
    for rows in batched(Table(step), SORTED_AT_ONCE):
        yield from _newest_first(rows)


def _newest_first(rows: Iterable[Row]) -> list[dict[str, Any]]:
    emails = [
        {
            "id": row.record,
            "subject": row.values["Subject"],
            "from": row.values["From"],
            "received": row.values["Received"],
            "attachments": row.values["Attachments"],
        }
        for row in rows
        if row.values["Received"]  # Or else it has been deleted since.
    ]
    return sorted(emails, key=lambda email: email["received"], reverse=True)


def bounded_summary(step: StepRun) -> dict[str, Any]:
    return summary_of(step, MOST_IN_A_REPLY)


def report(job: Job, counts: SaveCounts) -> None:
    step = job.step
    headline = _headline(job, counts)
    step.log(headline)
    for note in _notes(job, counts):
        step.warn(note)
    result = {
        "data_object": job.target.name,
        "dry_run": step.dry_run,
        "creates_data_object": job.target.pk is None,
        "headline": headline,
        "more": bool(counts.stopped_by),
        "unfinished": bool(
            counts.stopped_by or counts.awaiting_retry or counts.waiting or counts.unlisted
        ),
        "behind": _behind(job, counts),
        **asdict(counts),
    }
    step.report(result, failures=_failures(job, counts))


def _failures(job: Job, counts: SaveCounts) -> str:
    failures = [f"{counted(counts.failed, 'email')} could not be saved."] * bool(counts.failed)
    judged = counts.saved + counts.already_saved + counts.left_out + counts.failed + counts.waiting
    judged += counts.deleted
    if job.chosen and judged < len(job.chosen):
        failures.append(
            f"{counted(len(job.chosen) - judged, 'email')} could not be found: no longer in the "
            "folder, or passed over by the connection's filter on dates or unread mail."
        )
    return " ".join(failures)


def _behind(job: Job, counts: SaveCounts) -> bool:
    """Whether a cap left mail that came since activation, and another run would get further."""
    workflow = job.step.run.workflow
    if not (workflow and workflow.activated_at and counts.newest_left):
        return False
    is_news = counts.newest_left >= workflow.activated_at.replace(microsecond=0)
    return is_news and counts.settled > 0 and job.options.skip_already_saved


def _headline(job: Job, counts: SaveCounts) -> str:
    parts = [f"{counts.already_saved:,} already saved"]
    if counts.handed_on:
        parts[0] += f" ({counts.handed_on:,} {'would go' if job.step.dry_run else 'went'} on)"
    parts += [f"{counts.left_out:,} left out"] * bool(counts.left_out)
    parts += [f"{counts.deleted:,} deleted on purpose"] * bool(counts.deleted)
    parts += [f"{counts.failed:,} failed"] * bool(counts.failed)
    parts += [f"{counts.unlisted:,} not listed"] * bool(counts.unlisted)
    if job.step.dry_run:
        return f"{' · '.join([f'{counts.saved:,} to save', *parts])}. Nothing was saved."
    return f"{' · '.join([f'{counts.saved:,} saved to {job.target.name}', *parts])}."


def _notes(job: Job, counts: SaveCounts) -> list[str]:
    notes = []
    if job.caps and counts.stopped_by == MAX_EMAILS:
        notes.append(f"More match than one run takes (Max emails is {job.caps.saves}).")
    if job.caps and counts.stopped_by == MAX_EXAMINED:
        notes.append(f"One run examines {job.caps.examined:,} new emails. The next one goes on.")
    if counts.held:
        held = "would be held" if job.step.dry_run else "held"
        notes.append(f"{counted(counts.held, 'email')} {held} until verified or released.")
    if counts.before_start:
        notes.append(
            f"{counted(counts.before_start, 'email')} from before the workflow's start: saved, but "
            "no later step or trigger gets them. To have them handled, set Received from."
        )
    if counts.undecided:
        notes.append(
            f"{counted(counts.undecided, 'email')} for you to decide on, under Needs attention."
        )
    if counts.timed_out:
        notes.append("The dry run stopped after a minute, so a run may find more.")
    if counts.awaiting_retry:
        notes.append(
            f"{counted(counts.awaiting_retry, 'email')} that failed earlier will be retried."
        )
    if counts.waiting:
        notes.append(
            f"A scanner has yet to release the attachments of {counted(counts.waiting, 'email')}."
        )
    if job.step.dry_run and job.target.pk is None:
        notes.append(f"The first run will make the data object {job.target.name}.")
    return notes


DRY_RUN_SECONDS = 60
TRACE_LINES = 2000


@dataclass(frozen=True)
class Origin:
    """Where to read."""

    mailbox: Mailbox
    kind: SourceKind
    folder: str = ""
    subfolders: bool = False

    @property
    def own_name(self) -> str:
        """Of the mailbox's own data object. It stays when the login changes."""
        if own := self.mailbox.own_object:
            return own.name
        account = self.kind.account(self.mailbox)
        return self.kind.own_object.format(connector=self.kind.connector, account=account)

    def target(self, options: SaveOptions, actor: Actor) -> DataObject:
        return data_object_for(
            options.data_object or self.own_name, EMAIL, self.mailbox.vault, actor
        )

    def former(self, target: DataObject, *actors: Actor) -> tuple[DataObject, ...]:
        """The target's namesakes that the mailbox filled from other vaults, if all may see them."""
        return tuple(
            each
            for each in prepared.fetch(_filled_by, self.mailbox.pk or 0, target.name)
            if each.pk != target.pk
            # No workflow can have what is in a personal vault.
            and (target.vault.is_personal or not each.vault.is_personal)
            and not any(policy.closed_among(actor, [each.vault_id]) for actor in actors)
        )


def _filled_by(mailbox: int, name: str) -> QuerySet[DataObject]:
    filled = Ledger.objects.filter(folder__mailbox=mailbox).values("object")
    found = DataObject.objects.filter(name=name, pk__in=filled)
    return found.select_related("vault").order_by("pk")


def save(
    step: Step,
    origin: Origin,
    mail_filter: MailFilter,
    options: SaveOptions,
    *,
    caps: Caps | None = None,
    quiet: bool = False,
    watching: Workflow | None = None,
    chosen: frozenset[str] | None = None,
    backfill: bool = False,
) -> None:
    step.uses(origin.mailbox.vault)
    labels, unknown = find_labels(options.labels)
    for name in unknown:
        step.warn(f"{name!r} is not a label of this workspace, so it was left off.")
    target = origin.target(options, step.run.actor)
    workflow = watching or step.run.workflow
    start = _start(step, mail_filter, watching, backfill)
    handover = Handover(step, workflow, origin.mailbox, start, bool(watching)) if workflow else None
    actors = step.run.actor, *step.scope.authors
    job = Job(
        step=step,
        mailbox=origin.mailbox,
        connector=origin.kind.connector,
        account=origin.kind.account(origin.mailbox),
        target=target,
        filter=Rules.of(mail_filter, origin.mailbox.connection, start.since),
        options=options,
        labels=labels,
        blocked=blocked_extensions(),
        caps=caps,
        quiet=quiet,
        earlier=EarlierVaults.of(origin.mailbox, actors, picked=chosen is not None),
        watcher=watching.pk if watching else None,
        chosen=chosen,
        former=origin.former(target, *actors),
        handover=handover,
    )
    with step.transaction():
        step.output.declare(EMAIL_COLUMNS)
    report(job, _read(job, origin))


def _start(step: Step, settings: MailFilter, watching: Workflow | None, backfill: bool) -> Start:
    run = step.run
    if watching:
        return of_trigger(watching)
    if not run.workflow:
        return Start()
    if backfill and run.trigger in ("manual", DIRECT) and not run.start_at:
        return of_backfill(run.workflow, settings)
    return of_step(run.workflow, settings, run.start_at)


def _so_far(step: Step) -> SaveCounts:
    """What its output has from an earlier attempt, or from the run that this one takes over."""
    others = SavedEmail.objects.exclude(run_id=step.run.pk)
    records = batched((row.record for row in step.output if row.record), 500)
    handed_on = sum(others.filter(pk__in=batch).count() for batch in records)
    return SaveCounts(saved=len(step.output) - handed_on, handed_on=handed_on)


def _read(job: Job, origin: Origin) -> SaveCounts:
    step = job.step
    counts = _so_far(step)
    deadline = step.deadline.at_most(DRY_RUN_SECONDS) if step.dry_run else step.deadline
    try:
        with (
            _traced(job, deadline) as use,
            opened(job.mailbox, origin.kind, use, note_state=not step.dry_run) as source,
        ):
            folders = source.pick(origin.folder, origin.subfolders)
            if not step.dry_run:
                with step.transaction():
                    job = replace(job, target=stored(job.target))
                    _remember_own(origin, job.target)
                    note_filters(job.mailbox)
            SaveScan(job, source, deadline, counts).read(folders)
    except OutOfTime:
        if deadline is step.deadline:
            raise
        counts.timed_out = True
    return counts


def _remember_own(origin: Origin, target: DataObject) -> None:
    mailbox = origin.mailbox
    if mailbox.own_object_id != target.pk and target.name == origin.own_name:
        Mailbox.objects.filter(pk=mailbox.pk).update(own_object=target)


@contextmanager
def _traced(job: Job, deadline: Deadline) -> Iterator[Use]:
    if not (job.mailbox.connection and job.mailbox.connection.debug):
        yield Use(deadline, dry_run=job.step.dry_run)
        return
    lines: deque[str] = deque(maxlen=TRACE_LINES)
    try:
        yield Use(deadline, lines.append, job.step.dry_run)
    finally:
        job.step.log("\n".join(lines), "debug")


_CHOOSING_FILES = ("file_name", "file_type", "save_attachments", "unpack")


def planned_files(
    written: Mapping[str, Any], email: SavedEmail, mailbox: Mailbox | None
) -> tuple[Rules, list[PlannedPart]] | None:
    """What a save with these settings makes of its parts. None if only a run can tell."""
    chosen = {name: written[name] for name in _CHOOSING_FILES if name in written}
    if email.provisional or any(tags_in(chosen)):
        return None
    settings, blocked = Selection.model_validate(chosen | {"mailbox": "any"}), blocked_extensions()
    rules = Rules.of(settings, mailbox.connection if mailbox else None)
    original = parse(blobs.read(email.original_id))
    found = Found.to_unpack(original) if settings.unpack else [*map(Found.of, original.parts)]
    if settings.unpack:
        keyring = partial(keyring_for, email.from_address, email.vault_id)
        Unpacking(keyring, blocked, Deadline()).open_all(found)
    return rules, list(FileSelector(rules, blocked, settings.save_attachments).plan(found))


def files_for(
    written: Mapping[str, Any], handling: Handling, run: Run, *, quiet: bool = False
) -> list[int] | None:
    if not (email := handling.email) or not (
        planned := planned_files(written, email, handling.mailbox)
    ):
        return None
    rules, parts = planned
    stored = blobs.store({each.part.sha256: each.part.content for each in parts if not each.reason})
    cause = {"run": run.pk, "workflows": [*run.chain, run.workflow_id]}
    with transaction.atomic():
        lock(email.object)
        blobs.register(stored)
        attacher, rows = Attacher(), list(email.attachments.select_related("file"))
        attacher.learn_from(email.other_copies())
        terms = Terms(rules.on_files(), origin_of(email), cause, quiet=quiet)
        wanted = attacher.attach(email, parts, rows, terms)
        attacher.write()
        index_emails({email.pk})
        raise_for(email, attacher.events())
    return [row.file_id for row in wanted if row.file_id]
