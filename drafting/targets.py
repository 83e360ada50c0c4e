"""The existing tables that a draft could feed, and the workflows that feed them now."""

from collections.abc import Iterator

from common.text import header_key
from core.accounts.actor import Actor
from drafting.draft import TableDraft
from drafting.names import matches
from drafting.samples import Sample
from records.models import DataObject
from tables.data_objects import data_object_for
from tables.kinds import as_seen_by
from tables.table_records import TABLE
from tables.vault_moves import after_moves, loads_by
from vaults.models import Vault
from workflows.definitions.schema import StepDefinition, each_step
from workflows.definitions.versions import latest_versions
from workflows.models import Version
from workflows.table import Column

MOST_OFFERED = 200


def table_named(
    name: str, sample: Sample, actor: Actor, workflow: int | None = None
) -> DataObject | None:
    """The one that Save Rows would load this sample into, if it exists."""
    table = data_object_for(name, TABLE, sample.mail.vault, actor) if name else None
    if table and workflow:
        table, _ = after_moves(table, lambda: loads_by(workflow, [sample.mail.mailbox_id]))
    if not table or not DataObject.objects.visible_to(actor).filter(pk=table.pk or 0).exists():
        return None
    return as_seen_by(table, actor)


def tables_for(sample: Sample, actor: Actor) -> list[DataObject]:
    vault = sample.mail.vault
    tables = DataObject.objects.visible_to(actor).filter(kind=TABLE.name).order_by("name")
    within = Vault.objects.open() if vault.is_open else [vault]
    return [as_seen_by(each, actor) for each in tables.filter(vault__in=within)[:MOST_OFFERED]]


def likely_table(tables: list[DataObject], columns: list[Column]) -> DataObject | None:
    """One that has a match for nearly all of its columns among these."""
    shares = {t: len(matches(t.columns, columns)) / len(t.columns) for t in tables if t.columns}
    best = max(shares, key=shares.__getitem__, default=None)
    return best if best and shares[best] >= 0.7 else None


def feeders_of(draft: TableDraft) -> Iterator[tuple[Version, StepDefinition]]:
    """The other workflows that save rows into its table, each with that step."""
    for version in latest_versions().exclude(workflow=draft.workflow or 0).order_by("workflow"):
        for _, step in each_step(version.parsed.steps):
            if step.action == "save_rows" and step.settings.get("data_object") == draft.name:
                yield version, step


def known_headings(draft: TableDraft, table: DataObject) -> dict[str, list[str]]:
    """By the table's column, what other senders call it."""
    names = {header_key(each["name"]): each["name"] for each in table.columns}
    found: dict[str, list[str]] = {}
    for version, _ in feeders_of(draft):
        steps = (step for _, step in each_step(version.parsed.steps))
        listed = (step.settings.get("columns") for step in steps if step.action == "map_columns")
        for column in (each for some in listed if isinstance(some, list) for each in some):
            if isinstance(column, dict) and (
                name := names.get(header_key(str(column.get("name"))))
            ):
                found.setdefault(name, []).extend(
                    map(str, [column.get("from") or name, *column.get("or_from", [])])
                )
    return found
