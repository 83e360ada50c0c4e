"""Built into every template."""

from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from django import forms, template
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString
from lucide.templatetags.lucide import lucide

from core.web.controls import Control

register = template.Library()

TONE_ICONS = {
    "good": "circle-check",
    "bad": "circle-x",
    "warn": "triangle-alert",
    "busy": "loader-circle",
    "idle": "circle-dashed",
}
TONES = {
    **dict.fromkeys(["succeeded", "active", "working", "saved", "on", "done"], "good"),
    **dict.fromkeys(["failed", "failing"], "bad"),
    **dict.fromkeys(["paused", "needs_sign_in", "partly_failed", "ignored", "waiting"], "warn"),
    **{"sent": "good", "refused": "bad", "uncertain": "warn", "sending": "busy"},
    **{"passed": "good", "broken": "bad", "accepted": "good", "corrected": "good"},
    **{"kept_rows_back": "warn", "rejected": "warn", "expired": "bad"},
    "running": "busy",
}


@register.simple_tag
@lru_cache(512)  # A page has hundreds, and each would be built as XML.
def icon(name: str, size: int = 16) -> str:
    return lucide(name, size=size, **{"class": "icon", "aria-hidden": "true"})


@register.simple_tag
def status(state: str, label: str = "", tone: str = "") -> SafeString:
    """Always an icon and a word, never colour alone."""
    tone = tone or TONES.get(state, "idle")
    word = label or state.replace("sign_in", "sign-in").replace("_", " ").capitalize()
    return format_html(
        '<span class="status {}">{}{}</span>', tone, icon(TONE_ICONS[tone], 14), word
    )


@register.filter
def when(moment: datetime | str | None) -> str:
    """Short for what is near, in the workspace's time zone, with the whole time on hover."""
    if not moment:
        return ""
    local = timezone.localtime(
        datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    )
    today = timezone.localdate()
    near = {0: "Today", -1: "Yesterday", 1: "Tomorrow"}.get((local.date() - today).days)
    day = near or f"{local.day} {local:%b}" + (f" {local.year}" if local.year != today.year else "")
    return format_html(
        '<time datetime="{}" title="{}">{} {}</time>',
        local.isoformat(),
        f"{local:%Y-%m-%d %H:%M:%S %Z}",
        day,
        f"{local:%H:%M}",
    )


@register.filter
def duration(length: timedelta | None) -> str:
    if length is None:
        return ""
    minutes, seconds = divmod(length.total_seconds(), 60)
    if minutes >= 60:
        return "{:.0f} h {:.0f} min".format(*divmod(minutes, 60))
    return f"{minutes:.0f} min {int(seconds)} s" if minutes else f"{seconds:.1f} s"


@register.filter
def control(field: Any) -> str:
    """A form field's widget, styled, and tied to its help and errors."""
    widget = field.field.widget
    if isinstance(widget, forms.CheckboxInput | forms.CheckboxSelectMultiple | forms.RadioSelect):
        style = "form-check-input" if isinstance(widget, forms.CheckboxInput) else "choices"
    else:
        style = "form-select" if isinstance(widget, forms.Select) else "form-control"
    return field.as_widget(attrs={"class": style + " is-invalid" * bool(field.errors)})


@register.inclusion_tag("core/field.html")
def field(bound: Any) -> dict[str, Any]:
    """Of a Django form, or of a `SchemaForm`."""
    return {"control" if isinstance(bound, Control) else "field": bound}


@register.inclusion_tag("core/nav_link.html", takes_context=True)
def nav_link(
    context: template.Context, name: str, label: str, symbol: str, count: int = 0
) -> dict[str, Any]:
    path = context["request"].path
    return {"name": name, "label": label, "symbol": symbol, "count": count, "path": path}


@register.filter
def starts_with(text: str, start: str) -> bool:
    return text.startswith(start)


@register.inclusion_tag("core/sort_heading.html", takes_context=True)
def sort_heading(
    context: template.Context, label: str, first: str, classes: str = ""
) -> dict[str, Any]:
    """A column's heading. `first` is the sort that a first click asks for; it needs `sort`."""
    name, current = first.removeprefix("-"), context["sort"]
    direction = {name: "ascending", f"-{name}": "descending"}.get(current)
    asked = context["request"].GET.copy()
    asked["sort"] = {name: f"-{name}", f"-{name}": name}.get(current, first)
    asked.pop("page", None)
    return {"label": label, "direction": direction, "query": asked.urlencode(), "classes": classes}
