"""A draft in plain words, for someone who knows the report and not the settings."""

from collections.abc import Sequence
from typing import Any

from django.contrib.humanize.templatetags.humanize import ordinal

from core.accounts.actor import Actor
from core.models import Workspace
from drafting import targets
from drafting.draft import Due, TableDraft
from drafting.history import is_watchable
from drafting.samples import Sample
from tables.checks.rules import formula_in_words
from tables.loading.modes import ModeSettings


def joined(names: Sequence[object], word: str = "and") -> str:
    *others, last = [*map(str, names)] or [""]
    return f"{', '.join(others)} {word} {last}" if others else last


def of_mail(draft: TableDraft) -> str:
    if not (mail := draft.mail):
        return ""
    has = {"subject": mail.subject_contains, "text": mail.body_contains}
    words = joined([f"“{text}” in the {place}" for place, text in has.items() if text])
    sender = f"from {joined(mail.sender, 'or')}" if mail.sender else "from anyone"
    sender += f" in the folder {mail.folder}" * bool(mail.folder)
    taken = f"Take each email {sender}{f' with {words}' * bool(words)}"
    if not draft.file:
        return f"{taken}, and read its text."
    return f"{taken}, and read the files named {joined(draft.attachment, 'or')}."


def of_load(load: ModeSettings) -> str:
    if load.key:
        return f"A row with the same {joined(load.key)} as an earlier one replaces it."
    if load.scope:
        return f"A later report for the same {joined(load.scope)} replaces the earlier one's rows."
    if load.mode == "replace":
        return "Each report replaces the whole table. Earlier rows are kept as superseded."
    return "Every row is added. A correction replaces nothing."


def of_rule(rule: dict[str, Any]) -> str:
    column, by = rule.get("column"), rule.get("by")
    same = f" for the same {joined(by)}" if isinstance(by, list) and by else ""
    match rule:
        case {"is": "currency"}:
            return f"{column} is a currency code."
        case {"is": str(kind)}:
            return f"{column} is a valid {kind.upper()}."
        case {"required": True}:
            return f"{column} is never empty."
        case {"unique": list(names)}:
            return f"No two rows of a report have the same {joined(names)}."
        case {"expression": str(text)} if words := formula_in_words(text):
            return f"{words}."
        case {"sum": name, "equals": total}:
            return f"{name} adds up to {total}."
        case {"rows": {"min": fewest, **rest}} if not rest:
            return f"A report has at least {fewest} rows."
        case {"change": name, "within": limit}:
            return f"{name} moves by no more than {limit} from the last one{same}."
        case {"same": name}:
            return f"{name} stays as it was{same}."
    return ", ".join(f"{name}: {value}" for name, value in rule.items())


def of_due(due: Due) -> str:
    if not due.on:
        return "It is not expected at a set time."
    days = {
        "business_days": "each business day",
        "weekly": f"each {due.weekday.title()}",
        "nth_business_day": f"on the {ordinal(due.business_day)} business day of each month",
        "last_business_day": "on the last business day of each month",
    }
    zone = Workspace.current().time_zone
    return f"It is due {days[due.repeat]} by {due.due_time} ({zone}). Today shows if it is late."


def sentences(draft: TableDraft) -> list[str]:
    said = [of_mail(draft), of_load(draft.load) if draft.load else ""]
    said += [f"Check: {of_rule(each.rule)}" for each in draft.checks if each.on]
    return [*filter(None, said), *([of_due(draft.due)] if draft.due else [])]


def cautions(draft: TableDraft, sample: Sample, actor: Actor) -> list[str]:
    found = []
    if draft.mail and not is_watchable(sample.mail):
        found.append(f"This email was imported. New ones are looked for in {draft.mail.mailbox}.")
    table = targets.table_named(draft.name, sample, actor)
    if not (table and draft.load):
        return found
    dates = {each["name"] for each in table.columns if each["type"].startswith("date")}
    loads = [step.settings for _, step in targets.feeders_of(draft)]
    loads += [draft.load.model_dump()] * bool(loads)
    scopes = (each.get("scope") or [] for each in loads if each.get("mode") == "replace")
    if any(isinstance(scope, list) and set(scope) <= dates for scope in scopes):
        found.append(
            f"Another workflow feeds {table}, and nothing but a date tells their reports apart. "
            "Each would replace the other's rows. Unless that is meant, have both replace by a "
            "column such as Fund or Account too."
        )
    return found
