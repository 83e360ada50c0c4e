from django import template

from ingestion.attention import CAUSES, UNSAVED, count_for
from workflows.handling.claims import Cause

register = template.Library()
register.simple_tag(count_for, name="attention_count")


@register.filter
def cause_label(cause: str) -> str:
    return CAUSES.get(cause, "Needs attention")


@register.filter
def cause_tone(cause: str) -> str:
    return "bad" if cause in (Cause.FAILED, UNSAVED) else "warn"
