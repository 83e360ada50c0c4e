"""Read Records: a data object's emails or rows, as a table."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import date, datetime, time
from typing import Any, Literal, Self

from django.db.models import Max, Min, Q, QuerySet
from django.utils import timezone
from pydantic import Field, ValidationError, model_validator

from common.errors import SparkError
from common.schema import Schema, advanced
from common.text import counted
from records.models import DataObject
from tables.conditions import Condition, read_where
from tables.data_objects import data_object_named, lock
from tables.kinds import KINDS, Kind
from tables.loading.redo import files_of
from tables.opening import open_arrivals, use_vaults_of
from tables.table_records import TABLE
from workflows.actions.support import WhenEmpty, nothing_turned_up
from workflows.definitions.versions import definition_of, definition_of_run
from workflows.engine.step import Step
from workflows.handling.sources import sources_of
from workflows.models import (
    THROUGH,
    UNFINISHED,
    ReprocessItem,
    Run,
    Status,
    StepRun,
    Workflow,
    midnight,
)
from workflows.references import DataObjectRef
from workflows.registry import Action
from workflows.runs.unattended import steps_of
from workflows.table import Table

# Which records a workflow has yet to read.
#
# It goes by the order in which records were committed, not by their dates or the time of a run:
# an email may be saved long after it arrived, and a save may commit after a run has started.


READ_RECORDS_NAME = "read_records"
CURRENT_ROWS = "current_rows"  # In the result of one whose rows all stand together in a table.
# What a partly failed run could not do needs attention, so it is not read again.
_WENT_THROUGH = Q(run__status__in=THROUGH) | Q(run__partial=True)


def _claims_on(workflow: int, data_object: int) -> QuerySet[StepRun]:
    return StepRun.objects.filter(
        action=READ_RECORDS_NAME,
        run__workflow=workflow,
        run__dry_run=False,
        result__data_object=data_object,
    )


def _claims_beside(run: Run, data_object: int) -> QuerySet[StepRun]:
    return _claims_on(run.workflow_id or 0, data_object).exclude(run=run)


def _reached_by(claims: QuerySet[StepRun]) -> dict[str, Any]:
    """The last that counts, which says where the reading goes on."""
    done = claims.filter(_WENT_THROUGH, status=Status.SUCCEEDED)
    last = done.order_by("-result__claimed").first()
    return last.result if last else {}


def _was_overtaken(record: StepRun) -> bool:
    """Whether another run has had its records since, or has them now."""
    if "claimed" not in record.result:
        return False
    since = _WENT_THROUGH & Q(run__finished_at__gte=record.finished_at)
    others = _claims_beside(record.run, record.result["data_object"])
    return others.filter(since | Q(run__status__in=UNFINISHED)).exists()


def claims_of(run: Run) -> list[StepRun]:
    """Its steps that have read what is new since the last successful run."""
    steps = StepRun.objects.filter(run__in=run.passes, action=READ_RECORDS_NAME)
    return list({each.key: each for each in steps.filter(result__has_key="claimed")}.values())


def runs_repeated_by(claim: StepRun) -> set[int]:
    """The failed runs that had read some of the same records."""
    after = claim.result.get("after")
    failed = _claims_beside(claim.run, claim.result["data_object"]).exclude(_WENT_THROUGH)
    return {
        run
        for run, its in failed.values_list("run", "result")
        if not after or its.get("after") == after or _place(its["read_to"]) > _place(after)
    }


def shares_records(claim: StepRun, failed: Run) -> bool:
    """Whether it has read a record that was there when that run read."""
    first = claim.result.get("first")
    its = _claims_beside(claim.run, claim.result["data_object"]).filter(run=failed)
    places = its.values_list("result", flat=True)
    return bool(first) and any(_place(each["read_to"]) >= _place(first) for each in places)


def _place(read_to: str) -> float:
    """It is an email's id, or the time of a load."""
    return int(read_to) if read_to.isdecimal() else datetime.fromisoformat(read_to).timestamp()


def not_yet_read(
    records: QuerySet, source: DataObject, step: Step, closed: Collection[int]
) -> QuerySet:
    """It claims them for this run. They are free again if the run fails."""
    if step.run.workflow_id is None:
        raise SparkError("Only a workflow has a last successful run. Choose another period.")
    kind = KINDS[source.kind]
    order = kind.commit_order
    claims = _claims_beside(step.run, source.pk)
    # A retry sends no digest that its run has sent, so newer records are for the next run.
    stopped = claims.filter(run__in=step.run.passes).exclude(_WENT_THROUGH).order_by("pk").last()
    within = Q(**{f"{order}__lte": stopped.result["read_to"]}) if stopped else Q()
    with step.transaction():
        lock(source)  # No writer is between numbering its records and committing them.
        if busy := claims.filter(run__status__in=UNFINISHED).first():
            step.warn(f"Run {busy.run_id} is still at work on {source}. The next run goes on.")
            return records.none()
        place = _reached_by(claims)
        new = _after(order, place.get("read_to"))
        top = records.filter(new, within).aggregate(top=Max(order))["top"]
        # Those that are held or rejected are passed over, and owed to a later run.
        owed = place.get("owed", [])
        due = new | Q(pk__in=owed)
        # So are those of a closed vault, from where the reading was when it closed.
        behind = place.get("behind", {})
        reopened = {pk: at for pk, at in behind.items() if int(pk) not in closed}
        for pk, at in reopened.items():
            passed = records.filter(_after(order, at), **{kind.vault_path: pk})
            due |= Q(pk__in=passed.values("pk"))
        records = records.filter(due)
        held_back = records.filter(pk__in=kind.held_or_rejected(source))
        still_owed = list(held_back.values_list("pk", flat=True))
        if top is None and not reopened and set(owed) <= set(still_owed):
            return records.none()
        top = place["read_to"] if top is None else top
        claimed = timezone.now().isoformat(timespec="microseconds")
        claim = {"data_object": source.pk, "read_to": str(top), "claimed": claimed}
        claim["after"] = place.get("read_to")
        records = records.filter(**{f"{order}__lte": top}).exclude(pk__in=still_owed)
        claim["first"] = str(records.aggregate(first=Min(order))["first"] or "")
        if closed:
            claim["behind"] = {pk: behind.get(str(pk), place.get("read_to")) for pk in closed}
        step.report(claim | ({"owed": still_owed} if still_owed else {}))
        if not step.dry_run:
            step.did_work()  # So that the run, which holds the place, is never pruned.
    return records


def _after(order: str, place: str | None) -> Q:
    return Q(**{f"{order}__gt": place}) if place else Q(pk__isnull=False)


LONG_WORK_RECORDS = 50_000


class ReadRecordsSettings(Schema):
    data_object: DataObjectRef = Field(min_length=1, title="Data object")
    vault: str = advanced("", "Vault", "Needed only if several vaults hold that name.")
    period: Literal["date_range", "since_last_successful_run", "entire_day"] = Field(
        "date_range", title="Period", description="A record's date is when its email or file came."
    )
    from_date: date | None = Field(None, title="From date", description="Empty means no limit.")
    to_date: date | None = Field(None, title="To date", description="That day counts too.")
    day: date | None = Field(None, title="Day", description="For the entire day. Empty is today.")
    where: list[Condition] = Field(
        [], max_length=50, title="Only where", description="A record must meet all of these."
    )
    when_empty: WhenEmpty = "carry_on"

    @model_validator(mode="after")
    def _dates_fit(self) -> Self:
        stray = {
            "date_range": ["day"],
            "since_last_successful_run": ["day", "to_date"],
            "entire_day": ["from_date", "to_date"],
        }
        for name in stray[self.period]:
            if getattr(self, name):
                raise ValueError(f"{name} does not go with {self.period}. Leave it empty")
        if self.from_date and self.to_date and self.from_date > self.to_date:
            raise ValueError("The From date is after the To date")
        for day in filter(None, [self.from_date, self.to_date, self.day]):
            if not 1 < day.year < 9999:
                raise ValueError(f"{day} is too far off. Leave the date empty for no limit")
        return self


def _in_period(
    records: QuerySet, kind: Kind, asked: ReadRecordsSettings, now: datetime
) -> QuerySet:
    first, last = asked.from_date, asked.to_date
    if asked.period == "entire_day":
        first = last = asked.day or now.date()
    for day, clock, lookup in ((first, time.min, "gte"), (last, time.max, "lte")):
        if day:
            moment = datetime.combine(day, clock, now.tzinfo)
            records = records.filter(**{f"{kind.arrival}__{lookup}": moment})
    return records


def unread_by(workflow: Workflow, source: DataObject) -> Iterator[QuerySet]:
    """For each of its steps that reads what is new there, the records that it has yet to read."""
    kind, definition = KINDS[source.kind], definition_of(workflow)
    for step, tags in filter(None, steps_of(workflow, definition, [READ_RECORDS_NAME])):
        try:
            asked = ReadRecordsSettings.model_validate(tags.fill(step.settings | {"where": []}))
        except (SparkError, ValidationError):  # Its settings are known only when it runs.
            continue
        if (asked.data_object, asked.period) != (source.name, "since_last_successful_run"):
            continue
        with suppress(SparkError):
            name, actor = asked.data_object, workflow.version.actor
            if data_object_named(name, actor, asked.vault, shared_only=True).pk == source.pk:
                place = _reached_by(_claims_on(workflow.pk, source.pk))
                due = _after(kind.commit_order, place.get("read_to")) | Q(
                    pk__in=place.get("owed", [])
                )
                records = kind.arrivals(source, actor).filter(due)
                yield _in_period(records, kind, asked, midnight())


def _repeats_first_pass(step: Step) -> bool:
    """Its records are no longer new, yet what was made of them, such as an export, is retried."""
    if not (step.run.original_id and step.run.handlings.filter(step="").exists()):
        return False
    own = step.earlier_passes.filter(turn=step.record.turn, result__has_key="claimed")
    if not (earlier := own.filter(run__partial=True).order_by("pk").last()):
        return False
    for vault in earlier.run.used_vaults():
        step.uses(vault)
    step.pass_on(Table(earlier))
    step.log(f"Took the records that run {earlier.run_id} read. Newer ones are for the next run.")
    return True


def _reads_the_item(settings: ReadRecordsSettings, kind: Kind, step: Step) -> bool:
    """In a reprocess it gives the email or file in hand, unless it only looks up a table."""
    if not step.run.reprocessing_id:
        return False
    sources = sources_of(definition_of_run(step.run))
    is_first = all(each.looks_up for each in sources) and sources[0].key == step.record.key
    return is_first or kind is not TABLE or settings.period == "since_last_successful_run"


def _of_item(item: ReprocessItem, source: DataObject, step: Step, closed: set[int]) -> QuerySet:
    """Also rows that have been superseded since, as they were current on their day."""
    if source.kind == TABLE.name:
        its = Q(file__in=files_of(item)) if item.file_id else Q(email=item.email_id or 0)
        return source.loads.in_force().outside(closed).filter(its)
    emails, _ = open_arrivals(source, step)
    emails = emails.exclude(pk__in=KINDS[source.kind].held_or_rejected(source))
    return emails.filter(fingerprint=item.email.fingerprint if item.email else "")


def _read_records(settings: ReadRecordsSettings, step: Step) -> None:
    if settings.period == "since_last_successful_run" and _repeats_first_pass(step):
        return
    source = data_object_named(
        settings.data_object, step.run.actor, settings.vault, shared_only=True
    )
    kind = KINDS[source.kind]
    records, closed = open_arrivals(source, step)
    records = _in_period(records, kind, settings, step.now)
    item = step.run.reprocessing if _reads_the_item(settings, kind, step) else None
    if item:
        records = _of_item(item, source, step, closed)
    elif settings.period == "since_last_successful_run":
        records = not_yet_read(records, source, step, closed)
    else:
        records = records.exclude(pk__in=kind.held_or_rejected(source))
    if kind.size_of(records) > LONG_WORK_RECORDS:
        step.make_way()
    if kind is TABLE and not (item or settings.period == "since_last_successful_run"):
        step.report({CURRENT_ROWS: True})
    use_vaults_of(records, source, step)
    columns, blocks = read_where(source, records, settings.where, step, bool(item))
    with step.transaction():
        step.output.declare(columns)
    step.put_out(blocks)
    if len(step.output):
        step.log(f"Read {counted(len(step.output), kind.noun)} from {source}.")
    else:
        nothing_turned_up(step, settings.when_empty, f"No {kind.noun} turned up in {source}.")


READ_RECORDS = Action(
    READ_RECORDS_NAME,
    "Read Records",
    "Data",
    "Reads the emails or rows of a data object, oldest first.",
    ReadRecordsSettings,
    _read_records,
    looks_up=True,
    is_stale=_was_overtaken,
    icon="database",
)
