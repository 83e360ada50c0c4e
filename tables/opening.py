"""Opening a data object for a step, which reads only what its run and its authors may see."""

from datetime import datetime

from django.db.models import QuerySet

from common.errors import SparkError, listed
from records.models import DataObject
from tables.kinds import KINDS, Selection
from tables.table_records import TABLE, TableRecords
from vaults.models import Vault
from vaults.policy import limited_against
from workflows.access import with_nested
from workflows.actions.support import unread_vaults
from workflows.definitions.validation import references_of
from workflows.definitions.versions import definition_of_run
from workflows.engine.step import Step
from workflows.references import TARGET, WORKFLOW
from workflows.tags import tags_in


def open_arrivals(source: DataObject, step: Step) -> tuple[QuerySet, set[int]]:
    """Those that the run and its authors may read, and the vaults that they may not."""
    kind = KINDS[source.kind]
    step.uses(source.vault)
    closed = {pk for each in (step.run.actor, *step.scope.authors) for pk in limited_against(each)}
    records = kind.arrivals(source, step.run.actor)
    if closed:
        records = records.exclude(**{f"{kind.vault_path}__in": closed})
    return records, closed


def use_vaults_of(records: QuerySet, source: DataObject, step: Step) -> None:
    if not (unused := list(Vault.objects.shared().exclude(runs=step.run))):
        return
    # Anew, since a filter on one of their vaults would hide the others.
    found = records.model._base_manager.filter(pk__in=records.values("pk"))
    own = set(found.values_list(KINDS[source.kind].vault_path, flat=True).distinct())
    for vault in unused:
        if vault.pk in own:
            step.uses(vault)


def find_table(name: str, step: Step, vault: str = "") -> DataObject | None:
    """None if there is none yet. Errors name no other, as whoever sees the run may not see it."""
    shared = DataObject.objects.visible_to(step.run.actor).filter(vault__owner=None, name=name)
    found = list((shared.filter(vault__name=vault) if vault else shared).select_related("vault"))
    if len(found) > 1:
        vaults = listed(each.vault.name for each in found)
        raise SparkError(f"Several vaults hold {name!r}: {vaults}. Name one under Vault.")
    if found and found[0].kind != TABLE.name:
        raise SparkError(f"{name!r} is not a table. Choose one that Save Rows fills.")
    return found[0] if found else None


def no_table(name: str, field: str) -> SparkError:
    message = f"There is no table named {name!r}. Check the name, or load that table first."
    return SparkError(message, field=field)


def is_filled_by_run(name: str, step: Step) -> bool:
    """Whether its workflow, or one that it runs, may save into a table of that name."""
    return any(
        (each.ref is TARGET and each.name == name)
        or (each.ref in (TARGET, WORKFLOW) and any(tags_in(each.name)))
        for definition in with_nested([definition_of_run(step.run)])
        for each in references_of(definition)
    )


def open_table(table: DataObject, step: Step, as_of: datetime | None = None) -> TableRecords:
    """Its current rows, for `tables.combining.operands`. The run becomes as closed as they are."""
    arrivals, _ = open_arrivals(table, step)
    use_vaults_of(arrivals, table, step)
    selection = Selection(filters={"_as_of": as_of} if as_of else {})
    return TableRecords(table, selection, step.run.actor, unread_vaults(step))
