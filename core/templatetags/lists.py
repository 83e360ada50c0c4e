from typing import Any

from django import template

register = template.Library()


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
