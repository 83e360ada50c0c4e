"""Query Tables: SQL on the step's input, and on data objects."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any

from django.db.models import QuerySet
from django.utils import timezone
from pydantic import Field

from common.errors import SparkError
from common.schema import Schema
from common.text import counted
from core.accounts.actor import Actor
from records.models import DataObject
from tables.actions.read_records import LONG_WORK_RECORDS
from tables.combining.units import require_one_unit
from tables.combining.whole import stands_as_it_was
from tables.kinds import KINDS, Selection
from tables.opening import open_arrivals, use_vaults_of
from tables.query import processes, relations
from tables.query.lineage import Share, Sources
from tables.query.protocol import ORIGIN, Limits, Outline, QueryError, Relation, TableName
from tables.query.service import Result, execute, source_named
from tables.query.statements import Statement, statement_of
from tables.storage.session import Session, quoted, session
from tables.table_records import TABLE, TableRecords
from workflows.actions.support import WhenEmpty, nothing_turned_up, unread_vaults
from workflows.engine.leases import stop_here_if_asked
from workflows.engine.step import Step
from workflows.references import Ref
from workflows.registry import Action
from workflows.table import Block
from workflows.tags import Template

LIMITS = Limits(seconds=600, rows=10_000_000, megabytes=2048, wait_seconds=1800)


def _tables_in(query: str) -> Iterable[TableName]:
    try:
        return statement_of(query, takes_tags=True).outline.tables
    except QueryError:  # It cannot run, and so reads nothing.
        return ()


def _names_in(query: str) -> list[str]:
    try:
        return [each.name for each in _tables_in(query) if not each.is_input]
    except SparkError:  # It could not be read just now. Like a variable, it may name anything.
        return ["{{any}}"]


def _shared(actor: Actor) -> QuerySet[DataObject]:
    return DataObject.objects.visible_to(actor).filter(vault__owner=None)


def _vaults_of(name: str, actor: Actor) -> list[int]:
    alike = _shared(actor).values_list("name", "vault")
    return [vault for own, vault in alike if own.casefold() == name.casefold()]


QUERIED = Ref("data_object", _vaults_of, roams=True, names_in=_names_in)


class QueryTablesSettings(Schema):
    # A Template, so that the engine never puts a value into it.
    query: Annotated[Template, QUERIED] = Field(
        min_length=1,
        title="Query",
        description="One SELECT, on `input` and on data objects by their names. "
        "Write :name or a {{variable}} where a value goes.",
        json_schema_extra={"multiline": True},
    )
    parameters: dict[str, str] = Field(
        {}, title="Parameters", description="A value, or a {{variable}}, for each :name."
    )
    when_empty: WhenEmpty = "carry_on"


def _reads_input(settings: Mapping[str, Any]) -> bool:
    try:
        return any(each.is_input for each in _tables_in(str(settings.get("query") or "")))
    except SparkError:
        return True


def _mixes_files(settings: Mapping[str, Any], is_stored: bool) -> bool:
    try:
        return statement_of(str(settings.get("query") or ""), takes_tags=True).outline.mixes_input
    except SparkError:
        return True


def _values(statement: Statement, settings: QueryTablesSettings, step: Step) -> dict[str, str]:
    for tag in statement.tags.values():
        step.tags.require_values(tag)
    tags = {name: step.tags.render(tag) for name, tag in statement.tags.items()}
    return statement.bound(settings.parameters, tags)


def _opened(outline: Outline, step: Step) -> dict[TableName, tuple[DataObject, QuerySet[Any]]]:
    """The data objects that it names, with what the run may read of each."""
    found = {}
    for name, place in outline.tables.items():
        if not name.is_input:
            # People who may not see all the author's data objects may see the error.
            source = source_named(name, place, _shared(step.run.actor), offer=False)
            arrivals, _ = open_arrivals(source, step)
            arrivals = arrivals.exclude(pk__in=KINDS[source.kind].held_or_rejected(source))
            use_vaults_of(arrivals, source, step)
            found[name] = source, arrivals
    return found


def _relation(
    sql: Session,
    opened: tuple[DataObject, QuerySet[Any]],
    outline: Outline,
    step: Step,
    sources: Sources,
) -> Relation:
    (source, arrivals), unread = opened, unread_vaults(step)
    if source.kind == TABLE.name:
        records = TableRecords(source, Selection(), step.run.actor, unread)
        loads = records.contents.loads.filter(rank__gte=records.contents.state.floor)
        ids = list(loads.outside(unread).values_list("email", "file"))
        sources.look_up({pk for pk, _ in ids if pk}, {pk for _, pk in ids if pk})
        return relations.of_table(sql, records, outline, source.pk)
    arrivals = arrivals.exclude(**{f"{KINDS[source.kind].vault_path}__in": unread})
    relation = relations.of_arrivals(sql, source, arrivals, outline, source.pk)
    sources.look_up(set(arrivals.values_list("pk", flat=True)), set())
    return relation


def _narrowed(rows: Relation, share: Share) -> Relation:
    origins = ", ".join(map(str, share.origins))
    return replace(rows, sql=f"SELECT * FROM ({rows.sql}) WHERE {quoted(ORIGIN)} IN ({origins})")


def _query_tables(settings: QueryTablesSettings, step: Step) -> None:
    if stands_as_it_was(step):
        return
    statement = statement_of(settings.query, takes_tags=True)
    outline, values = statement.outline, _values(statement, settings, step)
    inputs = [name for name in outline.tables if name.is_input]
    if inputs and not step.input.columns:
        nothing_turned_up(step, settings.when_empty, "There are no rows to query.")
        return
    require_one_unit(step, outline.totals, outline.groups)
    opened, sources = _opened(outline, step), Sources(step)
    size = sum(KINDS[source.kind].size_of(arrivals) for source, arrivals in opened.values())
    if size + len(step.input) * bool(inputs) > LONG_WORK_RECORDS:
        step.make_way()
    with timezone.override(step.now.tzinfo), session(step.deadline) as sql:
        results: list[tuple[Result, Share]] = []
        with processes.turn(step.deadline.at_most(LIMITS.wait_seconds)):
            sql.use_zone(timezone.get_current_timezone_name())
            tables = {n: _relation(sql, each, outline, step, sources) for n, each in opened.items()}
            stretches = sources.stretches() if inputs else ()
            rows = relations.of_cells(sql, step.input.columns, stretches, outline, 0, traced=True)
            shares, deadline = sources.shares(), step.deadline.at_most(LIMITS.seconds)
            for share in shares:
                tables |= dict.fromkeys(inputs, _narrowed(rows, share) if shares[1:] else rows)
                results.append((execute(sql, statement, values, tables, LIMITS, deadline), share))
                results[-1][0].require_whole(LIMITS)
        _put_out(results, sources, step)
    if len(step.output):
        step.log(f"The query gave {counted(len(step.output), 'row')}.")
    else:
        nothing_turned_up(step, settings.when_empty, "The query found no rows.")


def _put_out(results: list[tuple[Result, Share]], sources: Sources, step: Step) -> None:
    with step.transaction():
        step.output.declare(results[0][0].columns)
    if sum(result.summary.row_count for result, _ in results) > LONG_WORK_RECORDS:
        step.make_way()
    for result, share in results:
        step.put_out(_in_time(sources.blocks(result, share), step))


def _in_time(blocks: Iterable[Block], step: Step) -> Iterator[Block]:
    for block in blocks:
        step.deadline.check()
        stop_here_if_asked()
        yield block


QUERY_TABLES = Action(
    name="query_tables",
    label="Query Tables",
    group="Data",
    description="Joins, filters and adds up its input and data objects, with SQL.",
    settings=QueryTablesSettings,
    perform=_query_tables,
    check=lambda settings, actor: statement_of(settings.query, takes_tags=True),
    starts_table=lambda settings: not _reads_input(settings),
    mixes_files=_mixes_files,
    icon="sigma",
)
