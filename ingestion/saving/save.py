"""Save Emails as a whole: look up the names in its settings, read, and report."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from django.db.models import QuerySet

from common.deadline import Deadline, OutOfTime
from common.iterables import batched
from core import prepared
from core.accounts.actor import Actor
from files.search import find_labels
from files.uploads import blocked_extensions
from ingestion.email_objects import EMAIL
from ingestion.mailboxes import opened
from ingestion.models import Ledger
from ingestion.saving.earlier_vaults import EarlierVaults
from ingestion.saving.filters import MailFilter, Rules
from ingestion.saving.handover import (
    Handover,
    Start,
    note_filters,
    of_backfill,
    of_step,
    of_trigger,
)
from ingestion.saving.job import Caps, Job, SaveCounts
from ingestion.saving.scan import SaveScan
from ingestion.saving.settings import SaveOptions
from ingestion.saving.summary import report
from ingestion.sources.base import SourceKind
from records.models import DataObject, Mailbox, SavedEmail
from tables.data_objects import data_object_for, stored
from vaults import policy
from vaults.registry import Use
from workflows.engine.step import Step
from workflows.handling.sources import EMAIL_COLUMNS
from workflows.models import DIRECT, Workflow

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
    if not len(step.output):
        return SaveCounts()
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
            SaveScan(job, source, deadline, counts).read(folders, origin.subfolders)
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
