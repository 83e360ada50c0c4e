"""When a layout has changed: what moved, and a draft that reads the file again."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from common.text import header_key, matches_wildcards
from core.accounts.actor import Actor
from drafting import picking, samples
from drafting.definitions import draft_of
from drafting.documents.contents import Table
from drafting.draft import TableDraft
from drafting.names import matches
from drafting.samples import Sample
from formats.fields.spec import FieldSpec
from formats.name_patterns import file_pattern
from workflows.models import SetAside, Workflow

HEADING = "heading"


class Change(NamedTuple):
    kind: str  # What has moved: the file's name, the table, a field or a heading.
    text: str


def failed_sample(workflow: Workflow, email: int | None, actor: Actor) -> Sample:
    """The part of this email that the workflow failed on, or reads."""
    body = samples.sample_of(actor, email)
    draft, files = draft_of(workflow, body, actor), samples.documents_in(body.mail)
    if not draft.is_table and all(f.within in ("body", "subject") for f in draft.read.fields):
        return body
    aside = SetAside.objects.filter(
        step__run__workflow=workflow, record=email, step__run__dry_run=False
    )
    failed = aside.values_list("files", flat=True).last() or []
    named = [f for f in files if any(matches_wildcards(f.name, p) for p in draft.attachment)]
    return Sample(
        body.email, next(iter([f for f in files if f.pk in failed] + named + files), None)
    )


class Mending:
    def __init__(self, workflow: Workflow, sample: Sample, actor: Actor) -> None:
        self._sample, self.draft = sample, draft_of(workflow, sample, actor)
        finders = {"name": self._name, "table": self._table, "field": self._fields}
        finders[HEADING] = self._headings
        self.changes = [Change(kind, text) for kind, find in finders.items() for text in find()]

    def _name(self) -> Iterator[str]:
        file, patterns = self._sample.file, self.draft.attachment
        if file and patterns and not any(matches_wildcards(file.name, each) for each in patterns):
            self.draft = self.draft.but(attachment=[*patterns, new := file_pattern([file.name])])
            yield f"The file is named {file.name}, and not {patterns[0]}. {new} will be read too."

    def _table(self) -> Iterator[str]:
        draft = self.draft
        if not draft.is_table:
            return
        fields = {each.name for each in draft.read.fields}
        known = {each.name: each.headers for each in draft.kept if each.reads not in {"", *fields}}

        def score(names: list[str]) -> int:
            return len(matches(_as_text(list(known)), _as_text(names), known))

        now = samples.read(self._sample, draft.reading(fields=[]))
        tables = samples.contents(self._sample, draft.read).tables
        best = max(tables, key=lambda each: score(each.columns), default=None)
        found = score([each["name"] for each in now.columns])
        is_lost = now.setting in ("sheet", "table", "header_row") or now.columns
        if not (best and is_lost and found < score(best.columns) >= len(known) / 2):
            return
        self.draft = draft.reading(header_row=None, **_for_both(best, tables, known))
        sheet = best.places[0].get("sheet") if best.places else ""
        where = f"on the sheet “{sheet}”" if sheet else f"the one with {best.label}"
        yield f"The table is now {where}."

    def _fields(self) -> Iterator[str]:
        for spec in self.draft.read.fields:
            if spec.title not in samples.read(self._sample, self.draft).problem:
                continue
            if not (new := self._successor(spec)):
                yield f"{spec.name} is no longer found. Click its value in the document."
                return
            self.draft = relabelled(self.draft, spec, new)
            yield f"The label “{spec.sought}” is now “{new.sought}”."

    def _successor(self, spec: FieldSpec) -> FieldSpec | None:
        values = samples.contents(self._sample, self.draft.read).values
        free = {
            each.spec.sought: each.spec
            for each in values
            if (each.spec.within, each.spec.type) == (spec.within, spec.type)
            and each.spec.sought
            and not picking.field_for(self.draft, each)
        }
        found = matches(_as_text([spec.name]), _as_text(list(free)), {spec.name: [spec.sought]})
        only = list(free) if len(free) == 1 and spec.type != "text" else []
        return (
            next((free[label] for label in [*found.values(), *only]), None) if spec.sought else None
        )

    def _headings(self) -> Iterator[str]:
        given, before = samples.read(self._sample, self.draft).columns, self.draft
        if not before.columns:  # It maps nothing yet.
            self.draft = picking.fitted(before, self._sample)
            return
        known = {header_key(heading) for each in before.columns for heading in each.headers}
        new = [each for each in given if header_key(each["name"]) not in known]
        lacking = {
            at: each
            for at, each in enumerate(before.columns)
            if given and each.reads and not each.drop and not picking.heading_in(each, given)
        }
        wanted: list[Any] = [
            {"name": c.name, "type": c.type} for c in lacking.values() if c.required
        ]
        found = matches(wanted, new, {each.name: each.headers for each in lacking.values()})
        rest = [
            [c for c in wanted if c["name"] not in found],
            [c for c in new if c["name"] not in found.values()],
        ]
        if [len(each) for each in rest] == [1, 1] and rest[0][0]["type"] == rest[1][0]["type"]:
            found[rest[0][0]["name"]] = rest[1][0]["name"]
        for at, column in lacking.items():
            if heading := found.get(column.name):
                self.draft = picking.read_from(self.draft, self._sample, at, heading)
                yield f"“{column.reads}” is gone, and “{heading}” seems to have taken its place."
            elif column.required:
                yield f"“{column.reads}” is gone. Choose its column below, or leave it empty."
        for name in (each["name"] for each in new if each["name"] not in found.values()):
            yield f"“{name}” is new. It is left out unless you add it."
        self.draft = picking.fitted(self.draft, self._sample, keeps_absent=True)


def outcome(changes: list[Change], before: TableDraft, after: TableDraft) -> Iterator[str]:
    """What saving will change. What was said of the headings gives way to what was chosen."""
    yield from (each.text for each in changes if each.kind != HEADING)
    old = {each.name: each for each in before.kept}
    for column in after.kept:
        was = old.get(column.name)
        if new := [each for each in column.headers if not was or each not in was.headers]:
            if was or new != [column.name]:
                yield f"{column.name} will be read from “{new[-1]}”."
            elif old:
                yield f"{column.name} is a new column."
        elif was and was.required and not column.required:
            yield f"{column.name} will be empty where a file lacks it."


def _as_text(names: list[str]) -> list[Any]:
    return [{"name": name, "type": "text"} for name in names]


def _for_both(table: Table, tables: list[Table], known: dict[str, list[str]]) -> dict[str, str]:
    """By a column that the old layout has too, in case the sender goes back to that."""
    old = {header_key(headings[0]) for headings in known.values()}
    others = {header_key(name) for each in tables if each is not table for name in each.columns}
    shared = (name for name in table.columns if header_key(name) in old - others)
    if column := next(shared, None):
        return {"sheet": "", "table": column}
    return {"sheet": table.sheet, "table": table.table}


def relabelled(draft: TableDraft, old: FieldSpec, new: FieldSpec) -> TableDraft:
    own = new.model_copy(update={"name": old.name, "required": old.required})
    return draft.reading(fields=[own if each == old else each for each in draft.read.fields])


def lost_field(draft: TableDraft, sample: Sample) -> FieldSpec | None:
    problem = samples.read(sample, draft).problem
    return next((each for each in draft.read.fields if each.title in problem), None)
