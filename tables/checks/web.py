"""A review's page: what broke and its rows, beside the document that they were read from."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from common.errors import SparkError
from common.text import as_text
from core.accounts.actor import Actor
from core.web.access import for_editors, for_viewers
from core.web.requests import Page, actor_of
from files.models import File
from files.outlines import PAGE
from files.viewer import Document, Outline, Place, Viewer, viewer_for
from formats.viewing.finding import Sought, find_on_pages
from formats.viewing.likeness import Value
from records.bodies import body_document
from tables.checks.output import findings_of
from tables.checks.results import decisions_on, earlier_decisions, results_for, results_of
from tables.models import Load
from workflows.models import Review
from workflows.reviews import deciding
from workflows.reviews.standing import outcome_of
from workflows.table import Row, Table

ROWS_A_PAGE = 50
CELLS_A_FORM = 900  # Django takes 1,000 fields.
LONGEST_EDITED = 200
_CELL = re.compile(r"cell-([0-9]{1,15})-([0-9]{1,5})")
OUTLINED_A_PAGE = 3  # Each takes a reading of the page.
ROWS_OF_A_PAGE = 200
SAID = {
    "accepted": "Accepted. The run goes on.",
    "approved": "Approved. The run goes on.",
    "corrected": "Corrected. The run goes on, and waits again if a rule is still broken.",
    "rejected": "Rejected. It goes no further.",
}


@dataclass(frozen=True)
class ShownRow:
    number: int
    row: Row
    problems: list[str]
    cells: list[dict[str, Any]]


def _review(request: HttpRequest, pk: int) -> Review:
    return get_object_or_404(Review.objects.visible_to(actor_of(request)), pk=pk)


def _shown(
    request: HttpRequest, review: Review, numbers: Sequence[int], findings: list[dict[str, Any]]
) -> Iterator[ShownRow]:
    table, problems = Table(review.rows), defaultdict(list)
    for each in findings:
        problems[each["row"]].append(each)
    mended = {(each.place + 1, each.column): each for each in review.corrections.all()}
    together = isinstance(numbers, range) and table[numbers.start - 1 : numbers.stop - 1]
    for at, number in enumerate(numbers):
        row = together[at] if together else table[number - 1 : number][0]
        cells = []
        for place, column in enumerate(table.columns):
            text, key = as_text(row.values.get(column["name"])), f"cell-{number}-{place}"
            is_plain = text.isprintable() and len(text) <= LONGEST_EDITED
            cells.append(
                {
                    **column,
                    "key": key if is_plain and column["type"] != "list" else "",
                    "text": text,
                    "typed": request.POST.get(key, text),
                    "is_broken": any(e["column"] == column["name"] for e in problems[number]),
                    "correction": mended.get((number, column["name"])),
                }
            )
        yield ShownRow(number, row, [each["problem"] for each in problems[number]], cells)


def _file_of(review: Review, rows: Sequence[ShownRow], actor: Actor) -> File | None:
    """Of several that wait together, the first that something is wrong with."""
    if review.file or review.email:
        return review.file
    wrong = [each.row for each in rows if each.problems] or Table(review.findings)[:1]
    ids = [pk for row in wrong[:1] for pk in row.files]
    return File.objects.visible_to(actor).filter(pk__in=ids).first()


def _document(review: Review, file: File | None, actor: Actor) -> Document | None:
    try:
        if file:
            return Document.of_file(file, actor)
        return body_document(review.email, actor) if review.email else None
    except SparkError:
        return None


def _viewer(request: HttpRequest, review: Review, rows: Sequence[ShownRow]) -> Viewer | None:
    file = _file_of(review, rows, actor_of(request))
    if not (document := _document(review, file, actor_of(request))):
        return None
    own = [each for each in rows if review.file or (file and file.pk in each.row.files)]
    sources = [(e, e.row.source) for e in own if e.row.source and e.row.source.file]
    on_pages = [
        (e, int(page[1])) for e, source in sources if (page := PAGE.fullmatch(source.sheet))
    ]
    if on_pages:

        def on_page(shown: Place) -> Iterator[Outline]:
            broken = [each for each, page in on_pages if each.problems and page == shown.page]
            for each in broken[:OUTLINED_A_PAGE]:
                yield from _found_on_page(document, Table(review.rows), each, shown.page)

        return viewer_for(request, document, Place(page=on_pages[0][1]), on_page)
    outlines = [
        Outline(Place(sheet=source.sheet, line=source.line), each.problems[0], "problem")
        for each, source in sources
        if each.problems and (source.sheet or source.line > 1)
    ]
    return viewer_for(request, document, outlines[0].place if outlines else None, outlines)


def _found_on_page(document: Document, table: Table, shown: ShownRow, page: int) -> list[Outline]:
    """A row is found by its values, among those of its page."""
    source = shown.row.source
    assert source
    near = table[max(shown.number - ROWS_OF_A_PAGE, 0) : shown.number + ROWS_OF_A_PAGE]
    rows = [row for row in near if row.source and row.source[:3] == source[:3]]
    cells = [
        [Value(c["type"], as_text(r.values.get(c["name"]))) for c in table.columns] for r in rows
    ]
    sought = Sought(None, page=page, line=source.line, rows=cells, nth=rows.index(shown.row))
    try:
        found = document.read(find_on_pages, sought)
    except SparkError:  # The viewer says what is wrong with the document.
        return []
    return [Outline(place, shown.problems[0], "problem") for place in found.rows]


def _page(request: HttpRequest, review: Review, error: str = "") -> HttpResponse:
    actor, table, findings = actor_of(request), Table(review.rows), list(findings_of(review))
    marked = {each["row"] for each in findings if each["row"]}
    marked |= {each.place + 1 for each in review.corrections.all()}
    shows_all = "all" in request.GET or not marked
    size = max(1, min(ROWS_A_PAGE, CELLS_A_FORM // max(len(table.columns), 1)))
    page: Page[int] = Page(request, range(1, len(table) + 1) if shows_all else sorted(marked), size)
    numbers = range(page.first, page.last + 1) if shows_all else page.rows
    rows = list(_shown(request, review, numbers, findings))
    waits = review.state == Review.State.WAITING
    refusal = deciding.refusal(review, actor)
    others = deciding.waiting_for(actor).exclude(pk=review.pk)
    context = {
        "review": review,
        "error": error,
        "note": request.POST.get("note", ""),
        "waits": waits,
        "outcome": "" if waits else outcome_of(review),
        "refusal": refusal,
        "may_edit": waits and not (refusal or review.is_approval),
        "may_reject": waits and not deciding.refusal(review, actor, rejecting=True),
        "approvers": deciding.approvers_of(review).order_by("username") if waits else (),
        "results": results_for(review),
        "decisions": earlier_decisions(review),
        "of_file": [each for each in findings if not each["row"]],
        "table": table,
        "marked": len(marked),
        "shows_all": shows_all,
        "page": page,
        "rows": rows,
        "viewer": _viewer(request, review, rows),
        "next": None
        if waits
        else others.filter(run__workflow=review.workflow_id).first() or others.first(),
    }
    return render(request, "tables/review.html", context, status=400 if error else 200)


def _edited(request: HttpRequest, review: Review) -> list[deciding.NewCell]:
    """The form posts every cell that it showed."""
    table, typed = Table(review.rows), defaultdict[int, dict[str, str]](dict)
    for name, text in request.POST.items():
        if (found := _CELL.fullmatch(name)) and int(found[2]) < len(table.columns):
            typed[int(found[1])][table.names[int(found[2])]] = str(text).strip()
    return [
        deciding.NewCell(row=number, column=name, value=text[:10_000].replace("\0", ""))
        for number, own in typed.items()
        for row in (table[number - 1 : number] if number else ())
        for name, text in own.items()
        if text != as_text(row.values.get(name)).strip()
    ]


@for_viewers
def review_detail(request: HttpRequest, pk: int) -> HttpResponse:
    review = _review(request, pk)
    if request.method != "POST":
        return _page(request, review)
    actor, note = actor_of(request), request.POST.get("note", "")
    try:
        if request.POST.get("decision") == "reject":
            deciding.reject(review, actor, note)
        elif request.POST.get("decision") != "accept":
            raise SparkError("Press Accept or Reject.")
        elif cells := _edited(request, review):
            deciding.correct(review, actor, cells, note)
        else:
            deciding.accept(review, actor, note)
    except SparkError as error:  # What was typed stays in the form.
        return _page(request, _review(request, pk), str(error))
    messages.success(request, SAID[review.verb])
    return redirect("review-detail", pk)


@for_editors
@require_POST
def check_again(request: HttpRequest, pk: int) -> HttpResponse:
    first, *_ = deciding.check_again(_review(request, pk), actor_of(request))
    return redirect("run-detail", first.pk)


@for_viewers
def load_checks(request: HttpRequest, pk: int) -> HttpResponse:
    actor = actor_of(request)
    load = get_object_or_404(Load.objects.visible_to(actor), pk=pk)
    context: dict[str, Any] = {"load": load, "results": results_of(load)}
    context["decisions"] = decisions_on(load).visible_to(actor)
    return render(request, "tables/load_checks.html", context)


urlpatterns = [
    path("reviews/<id:pk>/", review_detail, name="review-detail"),
    path("reviews/<id:pk>/again/", check_again, name="review-again"),
    path("loads/<id:pk>/checks/", load_checks, name="load-checks"),
]
