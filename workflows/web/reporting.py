"""Telling a person what came of a retry or a dismissal."""

from django.contrib import messages
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from core.text import counted
from workflows.handling.bulk import BulkResult

PROBLEMS_SHOWN = 5
LONGEST_PROBLEM = 400  # Messages travel in a cookie.


def report_retry(request: HttpRequest, result: BulkResult) -> None:
    if runs := result.runs:
        one = len(runs) == 1
        address = reverse("run-detail", args=[runs[0].pk]) if one else reverse("run-list")
        text = format_html(
            'Retrying {} in <a href="{}">{}</a>. Any that fail again come back to the list.',
            counted(result.count, "item"),
            address,
            f"run {runs[0].pk}" if one else counted(len(runs), "run"),
        )
        messages.success(request, text)
    if result.left:
        messages.warning(request, f"{result.left:,} more are left. Press Retry again for those.")
    _report_problems(request, result, "retried")


def report_dismissal(request: HttpRequest, result: BulkResult) -> None:
    if result.count:
        messages.success(request, f"Dismissed {result.count:,}. What was saved stays saved.")
    _report_problems(request, result, "dismissed")


def _report_problems(request: HttpRequest, result: BulkResult, verb: str) -> None:
    problems = result.problems(verb)
    for problem in problems[:PROBLEMS_SHOWN]:
        messages.error(request, problem[:LONGEST_PROBLEM])
    if others := sum(map(len, list(result.refused.values())[PROBLEMS_SHOWN:])):
        messages.error(request, f"{others:,} more could not be {verb}, for other reasons.")
    if not (result.count or problems):
        messages.info(request, "That needs no attention any more. Someone may have dealt with it.")
