"""Which records a workflow has yet to read.

It goes by the order in which records were committed, not by their dates or the time of a run:
an email may be saved long after it arrived, and a save may commit after a run has started.
"""

from django.db.models import Max, Q, QuerySet
from django.utils import timezone

from core.errors import SparkError
from records.models import DataObject
from tables.kinds import KINDS
from tables.objects import lock
from workflows.engine.step import Step
from workflows.models import UNFINISHED, Status, StepRun

READ_RECORDS_NAME = "read_records"


def not_yet_read(records: QuerySet, source: DataObject, step: Step) -> QuerySet:
    """It claims them for this run. They are free again if the run fails."""
    if step.run.workflow_id is None:
        raise SparkError("Only a workflow has a last successful run. Choose another period.")
    order = KINDS[source.kind].commit_order
    claims = StepRun.objects.filter(
        action=READ_RECORDS_NAME,
        run__workflow=step.run.workflow_id,
        run__dry_run=False,
        result__data_object=source.pk,
    ).exclude(run=step.run)
    with step.transaction():
        lock(source)  # No writer is between numbering its records and committing them.
        if busy := claims.filter(run__status__in=UNFINISHED).first():
            step.warn(f"Run {busy.run_id} is still at work on {source}. The next run goes on.")
            return records.none()
        # What a partly failed run could not do needs attention, so it is not read again.
        through = Q(run__status=Status.SUCCEEDED) | Q(run__partial=True)
        done = claims.filter(through, status=Status.SUCCEEDED)
        last = done.order_by("-result__claimed").first()
        place = last.result if last else {}
        new = Q(**{f"{order}__gt": place["read_to"]}) if place else Q(pk__isnull=False)
        top = records.filter(new).aggregate(top=Max(order))["top"]
        # Those that are withheld are passed over, and owed to a later run.
        owed = place.get("owed", [])
        records = records.filter(new | Q(pk__in=owed))
        withheld = records.filter(pk__in=KINDS[source.kind].withheld(source))
        still_owed = list(withheld.values_list("pk", flat=True))
        if top is None and set(owed) <= set(still_owed):
            return records.none()
        top = place["read_to"] if top is None else top
        claimed = timezone.now().isoformat(timespec="microseconds")
        claim = {"data_object": source.pk, "read_to": str(top), "claimed": claimed}
        step.report(claim | ({"owed": still_owed} if still_owed else {}))
        if not step.dry_run:
            step.did_work()  # So that the run, which holds the place, is never pruned.
    return records.filter(**{f"{order}__lte": top}).exclude(pk__in=still_owed)
