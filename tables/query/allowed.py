"""What a query may hold. Whatever is not listed here is refused."""

import string
from collections.abc import Iterator

from tables.query.protocol import Outline, Place, TableName
from tables.query.syntax import (
    ONLY_SELECT,
    Node,
    Refused,
    function_of,
    is_query,
    nodes,
    offset_of,
    own_nodes,
    parts,
    place_in,
)


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


QUERIES = _names("SELECT_NODE SET_OPERATION_NODE RECURSIVE_CTE_NODE")
SOURCES = _names("BASE_TABLE JOIN SUBQUERY EXPRESSION_LIST EMPTY TABLE_FUNCTION")
EXPRESSIONS = _names(
    "BETWEEN CASE CAST COLLATE COLUMN_REF COMPARISON CONJUNCTION CONSTANT FUNCTION OPERATOR "
    "PARAMETER STAR SUBQUERY TYPE WINDOW"
)
TYPES = _names(
    "bigint bool boolean char date datetime decimal double float hugeint int int4 int8 integer "
    "interval list numeric real smallint string text time timestamp timestamptz tinyint varchar"
) | {"timestamp with time zone"}
TABLE_FUNCTIONS = _names("generate_series range unnest")
AGGREGATES = _names(
    "any_value arg_max arg_min array_agg avg bool_and bool_or corr count count_if first last list "
    "max max_by mean median min min_by mode quantile_cont quantile_disc stddev stddev_pop "
    "stddev_samp string_agg sum var_pop var_samp variance"
)
# By the heading under which the manual lists them.
FUNCTIONS = {
    "Totals": AGGREGATES,
    "Windows": _names("dense_rank first_value lag last_value lead nth_value ntile rank row_number"),
    "Numbers": _names("abs ceil ceiling exp floor ln log log10 pow power round sign sqrt trunc"),
    "Choices": _names("coalesce greatest if ifnull least nullif"),
    "Text": _names(
        "ascii char_length chr concat concat_ws contains ends_with instr left len length lower "
        "lpad ltrim md5 position regexp_extract regexp_extract_all regexp_full_match "
        "regexp_matches regexp_replace repeat replace reverse right rpad rtrim sha256 split_part "
        "starts_with string_split strip_accents strpos substr substring translate trim upper"
    ),
    "Dates and times": _names(
        "age date_add date_diff date_part date_sub date_trunc datediff day dayname dayofweek "
        "dayofyear epoch hour isodow isoyear last_day make_date make_timestamp minute month "
        "monthname now quarter second strftime strptime time_bucket timezone today try_strptime "
        "week year"
    ),
    "Lists": _names("array_to_string list_contains list_distinct list_sort") | TABLE_FUNCTIONS,
}
# What the parser makes of operators and keywords.
_OPERATORS = _names(
    "+ - * / // % ** ^ || ~~ !~~ ~~* !~~* ~~~ ^@ like_escape not_like_escape ilike_escape "
    "not_ilike_escape count_star list_value rank_dense to_years to_quarters to_months to_weeks "
    "to_days to_hours to_minutes to_seconds"
)
_CALLABLE = _OPERATORS.union(*FUNCTIONS.values())
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def folded(name: str) -> str:
    """As DuckDB compares names."""
    return name.translate(_ASCII_LOWER)


def check(query: Node) -> None:
    _check_query(query)
    for node in nodes(query):
        for each in parts(node):
            if is_query(each):
                _check_query(each)
            elif "class" in each:
                _check_expression(each, node)
            elif "sample" in each:
                _check_source(each)


def _refuse(what: str, node: Node) -> Refused:
    return Refused(f"A query cannot use {what}.", offset_of(node))


def _check_query(query: Node) -> None:
    if query["type"] not in QUERIES:
        raise Refused(ONLY_SELECT, offset_of(query))
    if query.get("sample") or query.get("key_targets"):
        raise _refuse("USING SAMPLE" if query.get("sample") else "USING KEY", query)


def _check_source(source: Node) -> None:
    if source["type"] not in SOURCES:
        raise _refuse(source["type"].replace("SHOW_REF", "SHOW or DESCRIBE"), source)
    if source["sample"] or source.get("at_clause") or source.get("ranking_expression"):
        raise _refuse("TABLESAMPLE, AT or NEAREST", source)
    if "function" in source and function_of(source["function"]) not in TABLE_FUNCTIONS:
        raise _refuse(f"{function_of(source['function'])}(). It reads data objects only", source)


def _check_expression(node: Node, parent: Node) -> None:
    kind, name = node["class"], function_of(node)
    if kind not in EXPRESSIONS:
        raise _refuse(f"a {kind.lower().replace('_', ' ')}", node)
    if kind in ("FUNCTION", "WINDOW"):
        path = node["qualified_name"]["path"]
        if name not in _CALLABLE or path[:-1] not in ([], ["main"]) or node.get("export_state"):
            raise _refuse(f"the function {'.'.join(path)}()", node)
    if kind == "TYPE" and node["type_name"].lower() not in TYPES:
        raise _refuse(f"the type {node['type_name']}", node)
    if kind == "STAR" and (node["expr"] or (node["columns"] and "null_order" not in parent)):
        raise _refuse("COLUMNS or a pattern of names", node)
    if kind == "PARAMETER" and node["identifier"].isdigit():
        raise Refused("Give the parameter a name, as in :fund.", offset_of(node))


def tables_in(node: Node, ctes: frozenset[str] = frozenset()) -> Iterator[Node]:
    """The references to tables that the query does not define itself."""
    if node.get("type") == "BASE_TABLE":
        path = node["qualified_name"]["path"]
        if len(path) > 1 or folded(path[0]) not in ctes:
            yield node
    for each in node["cte_map"]["map"] if is_query(node) else ():
        yield from tables_in(each["value"], ctes)
        ctes |= {folded(each["key"])}
    for part in parts(node):
        if node.get("type") == "RECURSIVE_CTE_NODE" and part is node["right"]:
            yield from tables_in(part, ctes | {folded(node["cte_name"])})
        elif part is not node.get("cte_map"):
            yield from tables_in(part, ctes)


def name_of(table: Node) -> TableName:
    *vault, name = table["qualified_name"]["path"]
    return TableName(".".join(vault), name)


def is_natural(query: Node) -> bool:
    return any(each.get("ref_type") == "NATURAL" for each in nodes(query))


def has_modifier(query: Node, kind: str) -> bool:
    return any(each["type"] == kind for each in query["modifiers"])


def is_grouped(select: Node) -> bool:
    if (
        select["group_sets"]
        or select["having"]
        or select["aggregate_handling"] == "FORCE_AGGREGATES"
    ):
        return True
    calls = (each for each in own_nodes(select) if each.get("class") == "FUNCTION")
    return any(function_of(each) in {*AGGREGATES, "count_star"} for each in calls)


def has_window(select: Node) -> bool:
    return any(each.get("class") == "WINDOW" for each in own_nodes(select))


def _is_led_by_input(source: Node) -> bool:
    """Whether each row that it gives stems from one row of the input."""
    if source["type"] != "JOIN":
        return source["type"] == "BASE_TABLE" and name_of(source).is_input
    sides = {"INNER": ["left", "right"], "LEFT": ["left"], "SEMI": ["left"], "ANTI": ["left"]}
    is_by_value = source["ref_type"] in ("REGULAR", "NATURAL", "CROSS")
    leading = sides.get(source["join_type"], []) if is_by_value else []
    return any(_is_led_by_input(source[side]) for side in leading)


def _mixes_input(query: Node) -> bool:
    uses = sum(name_of(each).is_input for each in tables_in(query))
    if uses != 1 or "select_list" not in query:
        return uses > 0
    picks = any(each["type"] != "ORDER_MODIFIER" for each in query["modifiers"])
    is_plain = not (picks or is_grouped(query) or has_window(query))
    return not (is_plain and _is_led_by_input(query["from_table"]))


def _column_in(node: Node) -> str:
    return node["column_names"][-1].lower() if node.get("class") == "COLUMN_REF" else ""


def _groups(select: Node) -> list[Node]:
    chosen = select["select_list"]
    if select["aggregate_handling"] == "FORCE_AGGREGATES":  # GROUP BY ALL
        totals = {*AGGREGATES, "count_star"}
        return [each for each in chosen if totals.isdisjoint(map(function_of, nodes(each)))]
    places = {str(place): each for place, each in enumerate(chosen, 1)}
    return [places.get(e.get("literal", {}).get("text"), e) for e in select["group_expressions"]]


def _totals(query: Node) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Nothing if a condition, a join or a formula may keep the rows apart or convert them."""
    source = query.get("from_table") or {}
    if source.get("type") != "BASE_TABLE" or not name_of(source).is_input:
        return (), ()
    is_renamed = source["column_name_alias"] or query["cte_map"]["map"]
    if is_renamed or query["where_clause"] or query["having"]:
        return (), ()
    calls = (each for each in own_nodes(query) if each.get("class") == "FUNCTION")
    sums = (each for each in calls if function_of(each) in ("sum", "avg") and not each["filter"])
    totals = (_column_in(given["expression"]) for each in sums for given in each["arguments"])
    return tuple(filter(None, totals)), tuple(map(_column_in, _groups(query)))


def outline_of(query: Node, text: str) -> Outline:
    tables: dict[TableName, Place] = {}
    parameters: dict[str, Place] = {}
    words: set[str] = set()
    rows: set[str] = set()  # A table's name alone may stand for a whole row.
    reads_all = is_natural(query)
    for each in tables_in(query):
        tables.setdefault(name_of(each), place_in(text, offset_of(each)))
        rows.add((each["alias"] or each["table_name"]).lower())
        reads_all |= bool(each["column_name_alias"])
    for each in nodes(query):
        if each.get("class") == "PARAMETER":
            parameters.setdefault(each["identifier"], place_in(text, offset_of(each)))
        names = [*each.get("column_names", ())[-1:], *each.get("using_columns", ())]
        words.update(name.lower() for name in names)
        reads_all |= each.get("class") == "STAR" and not each["columns"]
    reads_all |= bool(rows & words)
    return Outline(
        tables, parameters, frozenset(words), reads_all, _mixes_input(query), *_totals(query)
    )
