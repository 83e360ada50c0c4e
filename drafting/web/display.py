"""What the screen's templates are given."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

from django.http import HttpRequest
from django.urls import reverse

from common.text import counted
from core import background
from core.accounts.actor import Actor
from drafting import history, picking, proposals, samples, targets, trials, wording
from drafting.documents.contents import Table
from drafting.documents.reading import MOST_PAGES
from drafting.documents.values import Value, as_matched
from drafting.samples import Sample
from drafting.web.screen import Screen
from files.viewer import Document, Outline, Place, Viewer, viewer_for
from monitoring.expectations.settings import Weekday
from records.bodies import body_document
from tables.mapping.cells import text_of
from tables.mapping.settings import Mapped
from workflows.models import Queue

ROWS_SHOWN = 12
TYPES = {
    "text": "Text",
    "number": "Number",
    "date": "Date",
    "datetime": "Date and time",
    "boolean": "Yes or no",
    "as_read": "As read",
}
REPEATS = {
    "business_days": "Each business day",
    "weekly": "Each week",
    "nth_business_day": "On a business day of each month",
    "last_business_day": "On each month's last business day",
}
VERDICTS = {
    "trying": ("Trying", "busy"),
    "loads": ("Would load", "good"),
    "loaded": ("Loaded already", "good"),
    "waits": ("Would wait for review", "warn"),
    "fails": ("Would not load", "bad"),
    "nothing": ("Nothing to load", "idle"),
}
QUESTIONS = {
    "day_first": {"day": "The day comes first", "month": "The month comes first"},
    "decimal_mark": {"point": "Decimals follow a point", "comma": "Decimals follow a comma"},
    "skip_footer": {"row": "It is a row", "total": "It is a total"},
    "check_totals": {"total": "It is not meant to be their sum"},
}


def address_of(sample: Sample, request: HttpRequest, file: object = None) -> str:
    query = {"email": sample.mail.pk, "file": file or (sample.file.pk if sample.file else "body")}
    if workflow := request.GET.get("workflow"):
        query["workflow"] = workflow
    return reverse("table-draft", query=query)


def viewer_of(request: HttpRequest, sample: Sample, actor: Actor, **options: Any) -> Viewer:
    file = sample.file
    document = Document.of_file(file, actor) if file else body_document(sample.mail, actor)
    return viewer_for(
        request, document, address=address_of(sample, request), post="#bench", **options
    )


@dataclass
class Offer:
    """A value that can be clicked, or the text between two."""

    text: str
    number: int = 0
    name: str = ""
    is_taken: bool = False


@dataclass
class Heading:
    at: int
    column: Mapped
    cells: list[str]
    source: str  # The file's column that fills it.
    example: str = ""  # Of that column, even while the rows cannot be mapped.


def pointing(screen: Screen) -> dict[str, Any]:
    draft, sample, found = screen.draft, screen.sample, screen.contents
    shown, taken = samples.preview(sample, draft), screen.taken_table
    rows = shown.rows[:ROWS_SHOWN]
    offers = [
        (value, Offer(value.text, at, value.spec.name, bool(picking.field_for(draft, value))))
        for at, value in enumerate(found.values, 1)
    ]
    headings = [
        Heading(
            at,
            column,
            [text_of(row.get(column.name)) for row in rows],
            picking.heading_in(column, shown.read.columns),
        )
        for at, column in enumerate(draft.columns)
    ]
    for at, column in enumerate(shown.read.columns):
        cells = (cells[at] for *_, cells in shown.read.rows[:ROWS_SHOWN])
        example = text_of(next(filter(None, cells), None))
        for heading in (each for each in headings if each.source == column["name"]):
            heading.example = example
    kept = [each for each in headings if not each.column.drop]
    places = taken.places if taken else [value.place for value, _ in offers if value.place]
    first = Place(**places[0]) if places else None
    outlines = list(_outlines(screen, offers, taken))
    problem = shown.problem or ("" if draft.kept else found.problem)
    answers = QUESTIONS.get(shown.read.setting, {})
    existing = [] if screen.is_mending else targets.tables_for(sample, screen.actor)
    return {
        "viewer": viewer_of(
            screen.request, sample, screen.actor, at=first, outlines=outlines, jump=screen.jumps
        ),
        "contents": found,
        "tables": [(at, each, each == taken) for at, each in enumerate(found.tables, 1)],
        "taken": taken,
        "subject": _in_text(sample.mail.subject, offers, "subject"),
        "file_name": _in_text(sample.file.name, offers, "file_name") if sample.file else [],
        "values": [o for value, o in offers if value.spec.within in ("document", "body")],
        "preview": shown,
        # Buttons take the place of the advice to change a setting.
        "problem": problem.partition(" Set ")[0] if answers else problem,
        "answers": answers,
        "kept": kept,
        "dropped": [each for each in headings if each.column.drop and each.source],
        "rows": [[(each, each.cells[at]) for each in kept] for at in range(len(rows))],
        "more": max(shown.read.count - len(rows), 0),
        "types": TYPES,
        "existing": existing,
        "likely": None if screen.feeds else targets.likely_table(existing, shown.columns),
        "most_pages": MOST_PAGES,
    }


def _outlines(
    screen: Screen, offers: list[tuple[Value, Offer]], taken: Table | None
) -> Iterator[Outline]:
    for number, table in enumerate(screen.contents.tables, 1):
        is_taken = table == taken or picking.is_taken(screen.draft, table)
        for at, place in enumerate(table.places):
            button = _button(f"table-{number}-{at}", f"table:{number}", is_taken)
            yield Outline(Place(**place), f"Table: {table.label}", _style(is_taken), button)
    for value, offer in (each for each in offers if each[0].place):
        button = _button(f"at-{offer.number}", f"value:{offer.number}", offer.is_taken)
        label = f"{offer.name}: {offer.text}"
        yield Outline(Place(**value.place), label, _style(offer.is_taken), button)
    if taken and screen.shows_edges:
        yield from _edges(taken, screen.draft.read.edges or taken.edges)


def _style(is_taken: bool) -> str:
    return "chosen" if is_taken else "found"


def _button(id: str, command: str, is_taken: bool) -> dict[str, str]:
    return {"id": id, "data-do": command, "aria-pressed": str(is_taken).lower()}


def _edges(table: Table, edges: list[float]) -> Iterator[Outline]:
    for place in table.places:
        left, top, right, bottom = place["box"]
        for number, x in enumerate(edges, 1):
            slider = {
                "role": "slider",
                "aria-valuemin": f"{left:.0f}",
                "aria-valuemax": f"{right:.0f}",
            }
            attrs = {"id": f"edge-{number}", "data-edge": str(x), "aria-valuenow": str(x), **slider}
            box = x - 2, top - 6, x + 2, bottom + 6
            yield Outline(Place(place["page"], box), f"Column edge {number}", "edge", attrs)


def _in_text(text: str, offers: list[tuple[Value, Offer]], within: str) -> list[Offer]:
    text, pieces, at = as_matched(text), [], 0
    for value, offer in offers:
        if value.spec.within == within and value.start >= at:
            pieces += [Offer(text[at : value.start]), offer]
            at = value.start + len(value.text)
    return [*pieces, Offer(text[at:])]


def confirming(screen: Screen) -> dict[str, Any]:
    draft, sample, actor = screen.draft, screen.sample, screen.actor
    context = trial(screen.runs, actor)
    if not (draft.mail and draft.load and draft.due):
        return context
    load = draft.load
    return context | {
        "said": {
            "mail": wording.of_mail(draft),
            "load": wording.of_load(load),
            "due": wording.of_due(draft.due),
        },
        "checks": [(wording.of_rule(each.rule), each.on) for each in draft.checks],
        "cautions": wording.cautions(draft, sample, actor),
        "series": proposals.other_series(draft, sample, screen.earlier).items(),
        "mode": "all" if load.mode == "replace" and not load.scope else load.mode,
        "by": load.key or load.scope,
        "repeats": REPEATS,
        "weekdays": get_args(Weekday),
        "others": max(sum(each.passes(draft.mail) for each in screen.earlier) - 1, 0),
        "known": len(screen.earlier),
        "can_look": history.is_watchable(sample.mail),
        "opened": screen.posted.getlist("opened"),
        "with_history": "history" in screen.posted or "had_history" not in screen.posted,
    }


def trial(ids: list[int], actor: Actor) -> dict[str, Any]:
    outcomes = trials.outcomes_of(trials.runs_numbered(ids, actor), actor)
    counts = Counter(each.verdict for each in outcomes)
    noun = "file" if any(each.file for each in outcomes) else "email"
    return {
        "outcomes": [(each, *VERDICTS[each.verdict]) for each in outcomes],
        "is_trying": bool(counts["trying"]),
        "no_worker": counts["trying"] and f"worker:{Queue.DRY_RUNS}" not in background.alive(),
        "headline": f"{counts['loads']} of {counted(len(outcomes), noun)} would load"
        + f", and {counts['loaded']} did already" * bool(counts["loaded"]),
        "runs": ",".join(map(str, ids)),
    }
