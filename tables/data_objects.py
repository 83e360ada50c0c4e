"""Finding, making and exporting data objects."""

from collections.abc import Iterator
from pathlib import Path

from django.utils import timezone

from common.errors import InvalidInput, NotAllowed, SparkError, listed
from core import prepared
from core.accounts import audit
from core.accounts.actor import Actor
from core.models import Scope, Workspace
from records.models import DataObject
from tables.filters import Query, find_records
from tables.kinds import Kind, as_seen_by
from tables.writer import EXPORT_FORMATS
from vaults import policy
from vaults.models import Vault


def data_object_for(name: str, kind: Kind, vault: Vault, actor: Actor) -> DataObject:
    """Where records from this vault go: a stored data object, or one that is yet to be made.

    Vaults that are open to all share a data object, in which each record keeps its own vault.
    """
    allowed = actor.token.data_objects if actor.token else []
    if allowed and name not in allowed:
        raise NotAllowed(
            f"This token cannot save into {name!r}. Use: {listed(allowed)}.", field="data_object"
        )
    named = prepared.fetch(
        lambda name: DataObject.objects.filter(name=name).select_related("vault").order_by("pk"),
        str(name),
    )
    shared = (each for each in named if vault.is_open and each.vault.is_open)
    found = next((each for each in named if each.vault_id == vault.pk), next(shared, None))
    if found is None:
        return DataObject(
            vault=vault, name=name, kind=kind.name, group=kind.group, columns=kind.columns
        )
    if found.kind != kind.name:
        article = "an" if kind.name[0] in "aeiou" else "a"
        raise SparkError(
            f"The data object {name!r} is not {article} {kind.name} object. Choose another name.",
            field="data_object",
        )
    return found


def stored(target: DataObject) -> DataObject:
    if target.pk:
        return target
    template = {"kind": target.kind, "group": target.group, "columns": target.columns}
    return DataObject.objects.get_or_create(
        vault=target.vault, name=target.name, defaults=template
    )[0]


def lock(target: DataObject) -> DataObject:
    """Until the transaction ends, nobody else writes records to it. Gives it as it is now."""
    locked = prepared.first(
        lambda pk: (
            DataObject.objects.filter(pk=pk)
            .select_for_update(no_key=True)
            .only("keep_days", "legal_hold", "deletions")
        ),
        target.pk,
    )
    if not locked:
        raise DataObject.DoesNotExist
    return locked


def data_object_named(
    name: str, actor: Actor, vault: str = "", *, shared_only: bool = False
) -> DataObject:
    visible = DataObject.objects.visible_to(actor).select_related("vault")
    if shared_only:
        visible = visible.filter(vault__owner=None)
    if vault:
        visible = visible.filter(vault__name=vault)
    match list(visible.filter(name=name)):
        case [only]:
            return as_seen_by(only, actor)
        case []:
            names = listed(visible.values_list("name", flat=True))
            raise SparkError(f"There is no data object named {name!r}. Data objects: {names}.")
        case several:
            vaults = listed(found.vault.name for found in several)
            how = "under Vault" if shared_only else "with --vault"
            raise SparkError(f"Several vaults hold {name!r}: {vaults}. Name one {how}.")


class OnHold(SparkError):
    pass


def refuse_if_held(source: DataObject) -> DataObject:
    """Call it in the transaction that deletes. It locks the data object."""
    locked = lock(source)
    if locked.legal_hold:
        raise OnHold(
            f"{source} is under a legal hold, so nothing in it can be deleted. "
            "An admin can lift the hold under Retention."
        )
    return locked


def export(
    source: DataObject,
    form: str,
    actor: Actor,
    query: Query | None = None,
    files: Path | None = None,
) -> Iterator[bytes]:
    """The records as a file, piece by piece, and their files too if a folder is given.

    What is wrong with the request is raised at once, before the first piece.
    """
    policy.require(actor, Scope.READ, source.vault_id)
    if files and form == "parquet":
        raise InvalidInput("Parquet has no place for files. Use another format.", field="format")
    if form not in EXPORT_FORMATS:
        message = f"There is no format {form!r}. Use: {listed(EXPORT_FORMATS)}."
        raise InvalidInput(message, field="format")
    with timezone.override(Workspace.current().time_zone):
        pieces = find_records(source, query or Query(), actor).written(form, files)
    audit.record(
        actor, f"Exported records as {form.upper()}", source, private=source.vault.is_personal
    )
    return pieces
