"""Save Emails as a whole: look up the names in its settings, read, and report."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from core.deadline import Deadline, OutOfTime
from core.iterables import batched
from core.models import User
from files.accepted import blocked_extensions
from files.labels import find_labels
from ingestion.email_objects import EMAIL
from ingestion.mailboxes import opened
from ingestion.models import Ledger
from ingestion.saving.edits import note_filters
from ingestion.saving.filters import MailFilter
from ingestion.saving.handover import Handover
from ingestion.saving.job import Caps, Job, Tally
from ingestion.saving.reading import Reading
from ingestion.saving.report import report
from ingestion.saving.rules import Rules
from ingestion.saving.settings import Keeping
from ingestion.saving.start import Start, of_backfill, of_step, of_trigger
from ingestion.sources.base import SourceKind
from records.models import DataObject, Mailbox, SavedEmail
from tables.objects import data_object_for, stored
from vaults.connectors.base import Use
from vaults.models import Vault
from workflows.engine.step import Step
from workflows.handling.rows import EMAIL_COLUMNS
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

    def target(self, keeping: Keeping, user: User | None) -> DataObject:
        return data_object_for(
            keeping.data_object or self.own_name, EMAIL, self.mailbox.vault, user
        )

    def former(self, target: DataObject, *users: User | None) -> tuple[DataObject, ...]:
        """The target's namesakes that the mailbox filled from other vaults, if all may see them."""
        filled = Ledger.objects.filter(folder__mailbox=self.mailbox.pk or 0).values("object")
        found = DataObject.objects.filter(name=target.name, pk__in=filled).exclude(pk=target.pk)
        for user in users:
            found = found.filter(vault__in=Vault.objects.visible_to(user))
        if not target.vault.is_personal:  # No workflow can have what is in a personal vault.
            found = found.filter(vault__owner=None)
        return tuple(found.select_related("vault").order_by("pk"))


def save(
    step: Step,
    origin: Origin,
    mail_filter: MailFilter,
    keeping: Keeping,
    *,
    caps: Caps | None = None,
    quiet: bool = False,
    watching: Workflow | None = None,
    chosen: frozenset[str] | None = None,
    backfill: bool = False,
) -> None:
    step.uses(origin.mailbox.vault)
    labels, unknown = find_labels(keeping.labels)
    for name in unknown:
        step.warn(f"{name!r} is not a label of this workspace, so it was left off.")
    target = origin.target(keeping, step.run.user)
    workflow = watching or step.run.workflow
    start = _start(step, mail_filter, watching, backfill)
    handover = Handover(step, workflow, origin.mailbox, start, bool(watching)) if workflow else None
    job = Job(
        step=step,
        mailbox=origin.mailbox,
        connector=origin.kind.connector,
        account=origin.kind.account(origin.mailbox),
        target=target,
        filter=Rules.of(mail_filter, origin.mailbox.connection, start.since),
        keeping=keeping,
        labels=labels,
        blocked=blocked_extensions(),
        caps=caps,
        quiet=quiet,
        watcher=watching.pk if watching else None,
        chosen=chosen,
        former=origin.former(target, step.run.user, *step.scope.authors),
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


def _so_far(step: Step) -> Tally:
    """What its output has from an earlier attempt, or from the run that this one takes over."""
    others = SavedEmail.objects.exclude(run_id=step.run.pk)
    records = batched((row.record for row in step.output if row.record), 500)
    handed_on = sum(others.filter(pk__in=batch).count() for batch in records)
    return Tally(saved=len(step.output) - handed_on, handed_on=handed_on)


def _read(job: Job, origin: Origin) -> Tally:
    step = job.step
    tally = _so_far(step)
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
            Reading(job, source, deadline, tally).read(folders)
    except OutOfTime:
        if deadline is step.deadline:
            raise
        tally.timed_out = True
    return tally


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
