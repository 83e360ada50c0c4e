"""Reports that would replace each other, and that only a subject or a file's name tells apart."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations

from common.errors import InvalidInput
from drafting import picking, samples
from drafting.documents.values import LONGEST_VALUE, Value
from drafting.draft import TableDraft
from drafting.history import Earlier
from drafting.names import OF_ENTRIES, STAGE
from drafting.rules import Reports, Values, keys_of
from drafting.samples import Sample
from formats.fields import only_value, rows_of_text
from formats.fields.spec import FieldSpec

MOST_NAMES = 100
# Of a list of trades, it numbers the batch. Of a NAV, it may be the version.
_COUNT_OR_TIME = re.compile(r"\d\d?|([01]\d|2[0-3])[0-5][05](00)?")


def with_series(
    draft: TableDraft,
    sample: Sample,
    studied: Sequence[Sample],
    reports: Reports,
    scope: Sequence[str],
    mail: Sequence[Earlier],
) -> TableDraft | None:
    """With that part as a column, if there is one. `studied` are in the order of `reports`."""
    alike = [
        (one, other)
        for one, other in combinations(range(len(studied)), 2)
        if studied[one].email != studied[other].email
        and keys_of(reports.each[one], scope) & keys_of(reports.each[other], scope)
    ]
    for value in samples.contents(sample).values[::-1] if alike else ():
        spec = value.spec
        if spec.within not in ("file_name", "subject") or picking.field_for(draft, value):
            continue
        parts = [_part_of(each, spec, draft) for each in studied]
        pairs = [(one, other) for one, other in alike if parts[one] != parts[other]]
        corrections = sum(_repeats(reports.each[one], reports.each[other]) for one, other in pairs)
        if not all(parts) or 2 * corrections >= len(pairs):
            continue
        of_entries = bool(reports.date and OF_ENTRIES.search(reports.date))
        if spec.type == "date":  # A late entry must not replace the rest of its day.
            is_apart = of_entries and not reports.is_constant(reports.date or "")
        else:
            names = {parts[at] for pair in pairs for at in pair}
            # A word that stands in them all was only pushed along, as by "Please note:".
            words = (each for each in names if len(each) > 2)
            is_pushed = any(all(w in _text_of(each, spec) for each in studied) for w in words)
            is_apart = not is_pushed and _name_series(
                names, _recurring(spec, draft, mail), value, of_entries
            )
        if is_apart:
            name = "Report date" if spec.type == "date" else "Series"
            taken = [each["name"] for each in samples.read(sample, draft).columns]
            return picking.with_field(draft, spec.model_copy(update={"name": name}), taken)
    return None


def _text_of(sample: Sample, spec: FieldSpec) -> str:
    text = sample.file.name if sample.file and spec.within == "file_name" else sample.mail.subject
    return text[:LONGEST_VALUE]


def _part_of(sample: Sample, spec: FieldSpec, draft: TableDraft) -> str:
    try:
        return only_value(spec, rows_of_text(_text_of(sample, spec)), draft.read.day_first)
    except InvalidInput:
        return ""


def _repeats(one: list[Values], other: list[Values]) -> bool:
    """As a correction does most rows."""
    common = keys_of(one, [*one[0]]) & keys_of(other, [*one[0]])
    return 2 * len(common) >= min(len(one), len(other))


def _recurring(spec: FieldSpec, draft: TableDraft, mail: Sequence[Earlier]) -> set[str]:
    """The parts that came on several days, as an account's number does and a run's does not."""
    seen = {
        (_part_of(Sample(each.email, file), spec, draft), each.email.received.date())
        for each in mail[:MOST_NAMES]
        for file in [next(iter(each.named(draft.attachment)), None)]
    }
    return {part for part, days in Counter(part for part, _ in seen).items() if days > 1}


def _name_series(parts: set[str], recurring: set[str], value: Value, of_entries: bool) -> bool:
    if any(map(STAGE.search, parts)):
        return False
    if not recurring:  # A number may be the run's, and first words may only call for attention.
        return value.start > 0 and not any(re.search(r"\d", each) for each in parts)
    may_be_versions = not of_entries and all(map(_COUNT_OR_TIME.fullmatch, parts))
    return len(parts & recurring) > 1 and not may_be_versions
