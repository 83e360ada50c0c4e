"""What pointing does to a draft: taking a table or a value, and matching columns to a table's."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, TypeVar

from common.errors import InvalidInput
from common.text import counted, header_key
from core.accounts.actor import Actor
from drafting import samples, targets
from drafting.documents.contents import Contents, Table
from drafting.documents.values import Value, without_codes
from drafting.draft import TableDraft
from drafting.names import EVENT, INCIDENTAL, OWNER, matches, report_date, unused
from drafting.samples import Sample
from formats.fields.spec import FieldSpec
from formats.name_patterns import pattern_for, steady_text
from formats.reader import SECTION
from records.models import DataObject
from tables.mapping.settings import Mapped
from workflows.table import Column

SHEET = Mapped(name="Sheet", email_field="sheet")
FEWEST_VALUES = 4  # That outweigh a table of one row.

T = TypeVar("T")


def numbered(found: Sequence[T], number: int, noun: str) -> T:
    if not 1 <= number <= len(found):
        raise InvalidInput(f"There is no {noun} {number}: it has {counted(len(found), noun)}.")
    return found[number - 1]


def first_draft(sample: Sample, actor: Actor) -> TableDraft:
    """Its largest table with whom and when it is for, or else its labelled values."""
    found = samples.contents(sample)
    draft = TableDraft(email=sample.mail.pk, file=sample.file_id)
    draft = draft.reading(day_first=found.day_first, decimal_mark=found.decimal_mark)
    table = max(found.tables, key=lambda each: each.rows * len(each.columns), default=None)
    if table and (table.rows > 1 or len(_own_values(found, sample)) < FEWEST_VALUES):
        draft = take_table(draft, sample, table)
    else:
        draft, table = take_values(draft, sample), None
    return named_for(draft, sample, table, actor)


def named_for(draft: TableDraft, sample: Sample, table: Table | None, actor: Actor) -> TableDraft:
    """Never after an existing table, which is fed only when that is asked for."""
    title = table.title if table and pattern_for([table.title]) == table.title else ""
    subject = re.split(r"\s[-–—|]\s|:", steady_text([without_codes(sample.mail.subject)]))[0]
    name = next((each for each in (title, subject) if 1 < len(each) < 60), "New table")
    taken = DataObject.objects.visible_to(actor).values_list("name", flat=True)
    return draft.but(name=unused(re.sub("[{}]", "", name), taken))


def _own_values(found: Contents, sample: Sample) -> list[Value]:
    within = "document" if sample.file else "body"
    return [each for each in found.values if each.spec.within == within]


def take_table(draft: TableDraft, sample: Sample, table: Table) -> TableDraft:
    """Values that were picked beside another table stay."""
    fields = draft.read.fields if draft.is_table else []
    names = {each.name for each in fields}
    kept = [each for each in draft.columns if each.reads in names]
    draft = draft.but(rows_from="table", columns=kept).reading(
        sheet=table.sheet, table=table.table, fields=fields
    )
    for spec in fields:  # The new table may have such a column itself.
        if header_key(spec.name) in map(header_key, table.columns):
            draft = without_field(draft, spec)
    if not fields:
        for value in _whom_and_when(samples.contents(sample, draft.read), sample, table):
            draft = with_field(draft, value.spec, table.columns)
    return fitted(draft, sample)


def _whom_and_when(found: Contents, sample: Sample, table: Table) -> list[Value]:
    own = _own_values(found, sample)
    owners = [] if any(map(OWNER.match, table.columns)) else own
    picked = [each for each in owners if OWNER.match(each.spec.name)][:1]
    has_date = any(re.search(r"(?i)dat(e|um)|as (of|at)", name) for name in table.columns)
    # A date in the subject or the name may be that of sending, so it is the last resort.
    named = [each for each in found.values[::-1] if each.spec.within in ("file_name", "subject")]
    dates = {
        each.spec.name: each
        for each in [*own, *named * (not has_date)][::-1]
        if each.spec.type == "date" and each.is_single
    }
    date = report_date(each.spec.name for each in own if dates.get(each.spec.name) is each)
    date = date or report_date(dates)
    return picked + ([dates[date]] if date and date not in table.columns else [])


def take_values(draft: TableDraft, sample: Sample) -> TableDraft:
    """One row for each document."""
    draft = draft.but(rows_from="values", columns=[]).reading(sheet="", table="", fields=[])
    found = samples.contents(sample, draft.read)
    own = [each for each in _own_values(found, sample) if each.is_single]
    if own and not any(EVENT.search(each.spec.name) for each in own):
        for value in _references(found, sample.mail.subject)[:1]:
            draft = with_field(draft, value.spec, [])
    labelled = [v for v in own if v.is_labelled and not INCIDENTAL.search(v.spec.name)]
    currencies = [each for each in labelled if each.is_inner and each.spec.type == "currency"]
    in_sentences = [each for each in own if not each.is_labelled]
    for value in labelled + in_sentences * (len(labelled) < FEWEST_VALUES):
        if not any(value is each for each in currencies[:-1]):
            draft = with_field(draft, value.spec, [])
    return draft


def _references(found: Contents, subject: str) -> list[Value]:
    """Only those that the subject calls so. Another code may be the account's."""
    words = r"(?i)\b(confirmation|trade|order|invoice|notice|ref(erence)?)\W+"
    codes = (v for v in found.values if (v.spec.within, v.spec.name) == ("subject", "Reference"))
    return [each for each in codes if re.search(words + re.escape(each.text), subject)]


def field_for(draft: TableDraft, value: Value) -> FieldSpec | None:
    def sought(spec: FieldSpec) -> object:
        return spec.within, header_key(spec.sought), spec.pattern, spec.type

    return next((each for each in draft.read.fields if sought(each) == sought(value.spec)), None)


def toggle_value(draft: TableDraft, sample: Sample, value: Value) -> TableDraft:
    if spec := field_for(draft, value):
        return without_field(draft, spec)
    taken = [each["name"] for each in samples.read(sample, draft).columns]
    return with_field(draft, value.spec, taken)


def with_field(draft: TableDraft, spec: FieldSpec, taken: Sequence[str]) -> TableDraft:
    """Its column follows those of the other fields, which stand first."""
    names = [each.name for each in draft.read.fields]
    name = unused(spec.name, [*taken, *names, SECTION])
    column = _column(unused(name, (each.name for each in draft.kept)), name, spec.column_type)
    at = max((n for n, each in enumerate(draft.columns, 1) if each.reads in names), default=0)
    fields = [*draft.read.fields, spec.model_copy(update={"name": name})]
    return draft.but(columns=[*draft.columns[:at], column, *draft.columns[at:]]).reading(
        fields=fields
    )


def without_field(draft: TableDraft, spec: FieldSpec) -> TableDraft:
    columns = [each for each in draft.columns if each.reads != spec.name]
    return draft.but(columns=columns).reading(fields=[f for f in draft.read.fields if f != spec])


def _column(name: str, heading: str, type: str, **more: Any) -> Mapped:
    given = {"name": name, "header": "" if heading == name else heading, "type": type, **more}
    return Mapped.model_validate(given)


def of_every_sheet(draft: TableDraft, table: Table, wanted: bool) -> TableDraft:
    """The tables with the same columns, each row with the name of its sheet."""
    columns = [each for each in draft.columns if each.email_field != "sheet"]
    if not wanted:
        return draft.but(columns=columns).reading(sheet=table.sheet, table=table.table)
    sheet = SHEET.model_copy(update={"name": unused(SHEET.name, (c.name for c in draft.kept))})
    return draft.but(columns=[sheet, *columns]).reading(sheet="all", table=table.of_every_sheet)


def is_taken(draft: TableDraft, table: Table) -> bool:
    chosen = draft.read.sheet, draft.read.table
    is_one_of_all = bool(table.alike) and chosen == ("all", table.of_every_sheet)
    return draft.is_table and (is_one_of_all or chosen == (table.sheet, table.table))


def fitted(draft: TableDraft, sample: Sample, keeps_absent: bool = False) -> TableDraft:
    """With a column for each that is read. If the table's columns are settled, new ones are
    dropped, and those that this file lacks stay."""
    found = samples.read(sample, draft)
    if not found.columns:
        return draft
    there = {header_key(each["name"]) for each in found.columns}
    used = {header_key(heading) for each in draft.kept for heading in each.headers}
    columns = [
        each
        for each in draft.columns
        if not (each.drop and header_key(each.reads) in used)
        and (keeps_absent or not each.reads or there & {*map(header_key, each.headers)})
    ]
    known = {header_key(heading) for each in columns for heading in each.headers}
    fields = {each.name for each in draft.read.fields}
    place = sum(1 for _ in takewhile(lambda each: each.reads in {"", *fields}, columns))
    for at, read in enumerate(found.columns):
        if header_key(heading := read["name"]) in known:
            place = next(n for n, each in enumerate(columns, 1) if heading_in(each, [read]))
        else:  # It follows the one that it follows in the file.
            is_empty = not any(cells[at] for *_, cells in found.rows)
            type = "as_read" if is_empty or read["type"] == "list" else read["type"]
            name = heading if keeps_absent else unused(heading, (c.name for c in columns))
            more = {"drop": keeps_absent, "required": heading != SECTION}
            place = len(columns) if keeps_absent else place
            columns.insert(place, _column(name[:200], heading, type, **more))
            place += 1
    return draft.but(columns=columns)


def changed(draft: TableDraft, at: int, **changes: Any) -> TableDraft:
    """One column's name, type and so on. It goes on reading the same heading."""
    column = numbered(draft.columns, at + 1, "column")
    given = {**dict(column), "header": column.reads, **changes}
    given["header"] = "" if given["header"] == given["name"] else given["header"]
    columns = [*draft.columns[:at], Mapped.model_validate(given), *draft.columns[at + 1 :]]
    return draft.but(columns=columns)


def heading_in(column: Mapped, given: Sequence[Column]) -> str:
    """The file's column that it reads, if there is one."""
    keys = set(map(header_key, column.headers))
    return next((each["name"] for each in given if header_key(each["name"]) in keys), "")


def read_from(draft: TableDraft, sample: Sample, at: int, heading: str) -> TableDraft:
    """Headings that only other files have stay. With no heading, the column may be empty."""
    there = {header_key(each["name"]) for each in samples.read(sample, draft).columns}
    former = draft.columns[at].headers if draft.workflow and at < len(draft.columns) else []
    elsewhere = [each for each in former if header_key(each) not in there]
    first, *others = [*filter(None, [*elsewhere, heading])] or [""]
    return changed(draft, at, header=first, other_headers=others, required=bool(heading))


def feeding(draft: TableDraft, sample: Sample, table: DataObject) -> TableDraft:
    """With the table's columns, each read from the file's that seems to mean the same."""
    given = samples.read(sample, draft).columns
    draft = draft.but(name=table.name, load=None, checks=[])
    # What was renamed on the page says more than the heading does.
    called = {each.name: each.reads for each in draft.kept if heading_in(each, given)}
    found = {c["name"]: called[c["name"]] for c in table.columns if c["name"] in called}
    found |= matches(
        [each for each in table.columns if each["name"] not in found],
        [each for each in given if each["name"] not in found.values()],
        targets.known_headings(draft, table),
    )
    added = {each.name: each for each in draft.kept if not each.reads}
    columns = [
        added.get(name)
        or _column(name, found.get(name, ""), type, required=name in found and name != SECTION)
        for name, type in ((each["name"], each["type"]) for each in table.columns)
    ]
    return fitted(draft.but(columns=columns), sample, keeps_absent=True)


def matched_if_it_can(draft: TableDraft, sample: Sample, spec: FieldSpec) -> TableDraft:
    """A value that was just picked fills a column that this file lacks, or else is a new one."""
    given = samples.read(sample, draft).columns
    lacking = [each for each in draft.kept if each.reads and not heading_in(each, given)]
    wanted: list[Any] = [{"name": each.name, "type": each.type} for each in lacking]
    own: list[Any] = [{"name": spec.name, "type": spec.column_type}]
    same_type = [each["name"] for each in wanted if each["type"] == spec.column_type]
    name = next(iter(matches(wanted, own)), same_type[0] if len(same_type) == 1 else None)
    if not name or not given:
        return draft
    others = [each for each in draft.columns if each.reads != spec.name or each.name == name]
    at = next(n for n, each in enumerate(others) if each.name == name and not each.drop)
    return read_from(draft.but(columns=others), sample, at, spec.name)
