"""Takes what is being deleted out of runs, the delivery log and reports. Counts and times stay."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from django.db.models import Q, QuerySet

from common.errors import SparkError
from core.models import Event
from monitoring.models import DueDay, Reconciliation
from monitoring.reconciliation.accounting import LONGEST_TEXT
from outbound.models import Copy, SentEmail
from records.models import SavedEmail
from workflows.engine.ending import FAILED
from workflows.models import (
    TRIGGER_PATH,
    Handling,
    LogLine,
    ReprocessItem,
    Review,
    Run,
    SetAside,
    TableChunk,
)
from workflows.reviews.forgetting import forget_in_tables, forget_rows
from workflows.table import Lineage, Row, empty_chunk, ids_in, origins_in

GONE = "The details were deleted with the records that this run handled."
Transaction = Callable[[], AbstractContextManager[object]]


class StillNeeded(SparkError):
    pass


@dataclass(frozen=True)
class Doomed:
    records: Collection[int] = ()
    files: Collection[int] = ()

    def names(self, record: int | None, files: Collection[int]) -> bool:
        return record in self.records or any(pk in self.files for pk in files)

    def is_in(self, row: Row) -> bool:
        records, files = ids_in([row])
        return any(pk in self.records for pk in records) or self.names(None, files)

    def left_of(self, row: Row) -> Row:
        """A total keeps its other sources, by which a retry knows that they have been loaded."""
        if not ((self.records or self.files) and row.lineage) or self.names(
            row.record, row.all_files
        ):
            return Row({})
        parents = tuple(each for each in row.lineage.parents if not self.is_in(each))
        records, files = row.lineage.records, row.lineage.files
        others = Lineage(parents, records.difference(self.records), files.difference(self.files))
        return replace(row, lineage=others)

    def chunks(self) -> QuerySet[TableChunk]:
        """Those that may hold one."""
        near = Q(pk__in=[])
        if self.records:
            near |= Q(least_record__lte=max(self.records), most_record__gte=min(self.records))
        if self.files:
            near |= Q(least_file__lte=max(self.files), most_file__gte=min(self.files))
        return TableChunk.objects.filter(near)


def empty_runs_of(doomed: Doomed, transaction: Transaction) -> None:
    """A run that one of them started is emptied whole. Any other loses just their rows."""
    holding: dict[int, list[int]] = {}
    started = set()
    near = doomed.chunks().order_by("pk").values_list("pk", "step__run", "step__path")
    for pk, run, path in list(near):
        if run not in started and any(map(doomed.is_in, origins_in(pk))):
            holding.setdefault(run, []).append(pk)
            if path == TRIGGER_PATH:
                started.add(run)
    for each in Run.objects.filter(pk__in=holding):
        _require_free(each)
    for run, chunks in holding.items():
        if run in started:
            empty_run(run, transaction, doomed)
        else:
            with transaction():
                _empty_notes(run, doomed, whole=False)
                tables = TableChunk.objects.filter(pk__in=chunks).values_list("step", flat=True)
                forget_in_tables(set(tables))
            _empty_chunks(chunks, doomed.is_in, doomed, transaction)


def close_handlings_of(doomed: Doomed) -> None:
    """Call it in the transaction that deletes them. The rows stay, so that no copy is handled."""
    for about in (Q(email__in=doomed.records), Q(file__in=doomed.files)):
        items = Handling.objects.filter(about)
        items.exclude(state=Handling.State.DONE).move(Handling.State.DISMISSED)
        items.update(reason="", files=[], failed_files=[])
        ReprocessItem.objects.filter(about).update(claims=[], before={})
        forget_rows(Review.objects.filter(about))


def empty_run(run: int, transaction: Transaction, doomed: Doomed | None = None) -> None:
    doomed = doomed or Doomed()
    with transaction():
        _empty_notes(run, doomed, whole=True)
    # The trigger's last, as it is how a try that was cut short finds this run again.
    chunks = TableChunk.objects.filter(step__run=run).order_by("-pk")
    _empty_chunks(list(chunks.values_list("pk", flat=True)), lambda row: True, doomed, transaction)


def _require_free(run: Run) -> None:
    if not run.finished:
        raise StillNeeded(f"Run {run.pk} is still working on it. Wait for that run, or cancel it.")
    if SentEmail.objects.filter(run=run, kept__isnull=False).exists():
        raise StillNeeded(
            f"Run {run.pk} may have sent it on, and keeps that message. Decide about it under Sent."
        )


def _empty_notes(pk: int, doomed: Doomed, whole: bool) -> None:
    """A log line or an error does not say which row it quotes, so they all go."""
    if not (run := Run.objects.select_for_update(no_key=True).filter(pk=pk).first()):
        return
    _require_free(run)
    LogLine.objects.filter(step__run=run).delete()
    run.steps.exclude(error="").update(error=GONE)
    rounds = [f"{pk}.{number}" for number in range(run.round + 1)]
    for event in Event.objects.filter(kind=FAILED, key__in=rounds):
        event.payload["error"] = GONE
        event.save(update_fields=["payload"])
    run.handlings.filter(cause=Handling.Cause.FAILED).update(reason=GONE)
    set_aside = SetAside.objects.filter(step__run=run)
    for item, record, files in list(set_aside.values_list("pk", "record", "files")):
        if doomed.names(record, files):
            set_aside.filter(pk=item).delete()
    if whole:
        forget_rows(run.reviews.all())
        run.variables = dict.fromkeys(run.variables, "")
        # That something went, to whom and when, stays.
        SentEmail.objects.filter(run=run).update(subject="(deleted)", reply="")
        Copy.objects.filter(run=run).update(path=Copy.DELETED_PATH)
    run.emptied, run.error = True, run.error and GONE
    run.save(update_fields=["emptied", "error", "variables"])


def _empty_chunks(
    chunks: list[int], goes: Callable[[Row], bool], doomed: Doomed, transaction: Transaction
) -> None:
    for pk in chunks:
        with transaction():
            empty_chunk(pk, goes, doomed.left_of)


def empty_reports_of(emails: list[SavedEmail], transaction: Transaction) -> None:
    with transaction():  # A reason can name a file.
        DueDay.objects.filter(email__in=emails).update(reason="Its email was deleted.")
    reports = Reconciliation.objects.filter(created_at__gte=min(each.received for each in emails))
    if not any(each.demand or each.waiting for each in emails):  # No report lists saved mail.
        reports = reports.filter(created_at__lte=max(each.saved_at for each in emails))
    # To the second, since one that was not yet saved is listed without an id.
    marks = {(each.received.isoformat()[:19], each.subject[:LONGEST_TEXT]) for each in emails}
    for pk in list(reports.values_list("pk", flat=True)):
        report = Reconciliation.objects.filter(pk=pk)
        messages = report.values_list("messages", flat=True).first() or []
        if own := [m for m in messages if ((m["received"] or "")[:19], m["subject"]) in marks]:
            for message in own:
                message.update(sender="", subject="", email=None)
            with transaction():
                report.update(messages=messages)
