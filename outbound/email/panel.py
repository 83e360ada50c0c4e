"""What the side panel adds for Send Email."""

import html
from collections.abc import Sequence
from typing import Any

from django.utils.safestring import mark_safe

from common.text import header_key
from core.models import Role, User
from core.web.controls import Choice
from files.models import Label
from workflows.models import StepRun
from workflows.panels import Panel, Picker, Situation
from workflows.tags import SYSTEM_TAGS, tags_in
from workflows.web.pickers import named, recent_files

_TEMPLATES = ("from", "to", "cc", "bcc", "subject", "header", "body")
# The preview is part of the app's page, so it has no image, link, style, class or id.
_SHOWN_TAGS = "a b blockquote br div em h1 h2 h3 hr i li ol p pre strong table td th tr u ul"


def _users(situation: Situation, *_: Any) -> list[Choice]:
    reachable = User.objects.filter(is_active=True).exclude(email="").order_by("username")
    return named(reachable.values_list("username", flat=True))


def _attachments(situation: Situation, *_: Any) -> list[Choice]:
    return [
        *(Choice(name, "Table") for name in ("rows.xlsx", "rows.csv")),
        *(Choice(name, "Step") for name in situation.inputs),
        *(Choice(name, "Variable") for name in situation.variables),
        *(Choice(name, "Label") for name in Label.objects.values_list("name", flat=True)),
        *(Choice(name, "File") for name in dict.fromkeys(map(str, recent_files(situation)))),
    ]


def how_many(situation: Situation, templates: Sequence[str], noun: str) -> dict[str, Any]:
    used = map(html.unescape, tags_in([situation.settings.get(name) for name in templates]))
    others = [name for name in used if name == "$row" or not name.startswith("$")]
    columns = {*situation.columns, "$row"}
    alike = set(map(header_key, columns))
    per_row = (
        name
        for name in others
        if name in columns or (name not in situation.variables and header_key(name) in alike)
    )
    return {
        "noun": noun,
        "per_row": next(per_row, ""),
        "unsure": next((name for name in others if name not in situation.variables), ""),
        "tags": [
            "{{" + name + "}}" for name in (*situation.columns, *situation.variables, *SYSTEM_TAGS)
        ],
    }


def _previews(record: StepRun) -> dict[str, Any]:
    import nh3

    def cleaned(markup: str) -> str:
        plain = nh3.clean(markup, tags=set(_SHOWN_TAGS.split()), attributes={"*": set()})
        return mark_safe(plain)

    messages = record.result.get("messages", [])
    return {"messages": [each | {"html": cleaned(each["html"])} for each in messages]}


PICKERS = {
    "attachment": Picker(_attachments, free=True),
    "role": Picker(lambda *_: named(Role.values)),
    "user": Picker(_users),
}
PANEL = Panel(
    initial=lambda: {"format": "html"},
    section="outbound/section_sending.html",
    section_context=lambda situation: how_many(situation, _TEMPLATES, "email"),
    result="outbound/result_send_email.html",
    result_context=_previews,
)
