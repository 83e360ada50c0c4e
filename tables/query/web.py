"""The Query page."""

import re
from collections import Counter
from typing import Any

from django.http import HttpRequest, HttpResponseBase, QueryDict
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_http_methods

from common.errors import SparkError
from common.text import as_text
from core.accounts.actor import Actor
from core.web.access import for_viewers
from core.web.requests import actor_of
from core.web.responses import as_export
from records.models import DataObject
from tables.kinds import KINDS, all_as_seen_by
from tables.query.protocol import LONGEST_QUERY, PLACES
from tables.query.service import QueryOutput, Question, answer, download
from tables.query.statements import statement_of
from tables.storage.session import quoted
from workflows.api.base import validated

ROWS_SHOWN = 500
_LINE_END = re.compile(r"\r\n?")


def _offered(actor: Actor) -> list[dict[str, Any]]:
    visible = DataObject.objects.visible_to(actor).select_related("vault")
    sources = sorted(all_as_seen_by(visible, actor), key=lambda each: each.name.casefold())
    uses = Counter(each.name for each in sources)
    return [
        {
            "source": each,
            "icon": KINDS[each.kind].icon,
            "sql": f"{quoted(each.vault.name)}." * (uses[each.name] > 1) + quoted(each.name),
            "columns": [{**column, "sql": quoted(column["name"])} for column in each.columns],
        }
        for each in sources
    ]


def _shown(found: QueryOutput) -> list[list[tuple[str, str]]]:
    return [[(c.type, as_text(row[c.name])) for c in found.columns] for row in found.rows]


def _first_query(request: HttpRequest, offered: list[dict[str, Any]]) -> str:
    """A data object's page links here with its id."""
    chosen = (each for each in offered if str(each["source"].pk) == request.GET.get("from"))
    return next((f"select *\nfrom {each['sql']}\nlimit 100" for each in chosen), "")


def question_in(given: QueryDict) -> Question:
    query = _LINE_END.sub("\n", given.get("query", ""))
    names = statement_of(query).parameters
    values = {name: given[f":{name}"] for name in names if given.get(f":{name}")}
    asked = {"query": query, "parameters": values, "as_of": given.get("as_of", "")}
    return validated(Question, asked)


@for_viewers
@require_http_methods(["GET", "HEAD", "POST"])
def query_page(request: HttpRequest) -> HttpResponseBase:
    """The query is posted, so that its values stay out of addresses and logs."""
    actor, given = actor_of(request), request.POST
    offered, as_of = _offered(actor), given.get("as_of", request.GET.get("as_of", ""))
    query = _LINE_END.sub("\n", given.get("query", _first_query(request, offered)))
    context: dict[str, Any] = {
        "offered": offered,
        "query": query,
        "as_of": as_of,
        "longest": LONGEST_QUERY,
        "places": PLACES,
    }
    try:
        if request.method == "POST":
            names = statement_of(query).parameters
            context["parameters"] = {name: given.get(f":{name}", "") for name in names}
            asked = question_in(given)
            if form := given.get("format"):
                return as_export(download(asked, form, actor), f"query.{form}")
            found = answer(asked, actor, ROWS_SHOWN)
            context |= {"found": found, "rows": _shown(found)}
    except SparkError as error:
        context["error"] = error
    return render(request, "tables/query.html", context)


urlpatterns = [path("data/query/", query_page, name="data-query")]
