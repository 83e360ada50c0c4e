"""Trying a draft on earlier mail. Each email gets a dry run, as it would get a run."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, Literal

from django.db import transaction
from pydantic import Field

from common.errors import InvalidInput
from common.text import header_key
from core.accounts.actor import Actor
from core.models import Scope
from core.output import Output, UtcTime
from drafting import samples
from drafting.definitions import READERS, TRIGGER, definition_for, workflow_of
from drafting.draft import TableDraft
from drafting.history import Earlier, earlier_mail
from drafting.samples import Sample
from records.models import SavedEmail
from tables.loading.modes import key_or_scope
from tables.models import Load
from workflows.definitions.schema import Definition
from workflows.definitions.validation import problems_of
from workflows.definitions.variables import values_for
from workflows.models import TRIGGER_PATH, Run, SetAside, Status, StepRun
from workflows.registry import TRIGGERS, Start
from workflows.runs.dry_runs import dry_runs_of
from workflows.runs.starting import TRIAL, days_for, start_trial, start_workflow
from workflows.table import Table

MOST_TRIED = 10
MOST_FILES = 4  # Of one email, where each has a run of its own.
ROWS_COMPARED = 500
Verdict = Literal["trying", "loads", "loaded", "waits", "fails", "nothing"]


class TrialOutcomeOutput(Output):
    run: int = Field(description="The dry run, which has each step's log and rows.")
    email: int
    subject: str
    received: UtcTime
    file: str = Field("", description="Its name. Empty for a body, or for the email as a whole.")
    verdict: Verdict = Field(
        description="`waits`: for a review. `loaded`: already. `nothing`: it would add no row."
    )
    rows: int = 0
    reason: str = ""


def taken_mail(draft: TableDraft, sample: Sample, actor: Actor) -> list[Earlier]:
    """What the draft would have taken, newest first."""
    mail = earlier_mail(sample, actor)
    if draft.mail:
        return [each for each in mail if each.passes(draft.mail)]
    known = {sample.mail.fingerprint}
    if workflow := workflow_of(draft, actor):
        had = workflow.handlings.filter(fingerprint__in=[each.email.fingerprint for each in mail])
        known.update(had.values_list("fingerprint", flat=True))
    return [each for each in mail if each.email.fingerprint in known]


@transaction.atomic
def start(draft: TableDraft, actor: Actor) -> list[Run]:
    """On the latest emails, and the sample."""
    actor.require(Scope.RUN)
    sample = samples.sample_of(actor, draft.email, draft.file)
    samples.require_usable(sample)
    workflow = workflow_of(draft, actor)
    definition = _for_one_email(definition_for(draft, workflow))
    # A stand-in for the trigger names a mailbox that may be off.
    if problems := [p for p in problems_of(definition, actor) if draft.mail or p.path != "trigger"]:
        raise InvalidInput(" ".join(map(str, problems)), field=problems[0].field)
    taken = taken_mail(draft, sample, actor)
    if not any(each.email == sample.email for each in taken):
        raise InvalidInput("These filters would leave out the sample itself. Widen them.")
    chosen = [e.email for at, e in enumerate(taken) if at < MOST_TRIED or e.email == sample.email]
    runs = []
    for given in (each for email in chosen for each in _starts(definition, email, actor)):
        if workflow:
            given.variables.update(values_for(definition.variables, {}, days_for(workflow), actor))
            fields: dict[str, Any] = {"trigger": TRIAL, "dry_run": True, "unsaved": definition}
            runs.append(start_workflow(workflow, start=given, actor=actor, **fields))
        else:
            runs.append(start_trial(definition, given, actor))
    return runs


def _starts(definition: Definition, email: SavedEmail, actor: Actor) -> Iterator[Start]:
    """What its trigger hands over: the email, or each of its files."""
    trigger, ids = TRIGGERS[definition.trigger_type], [email.pk]
    assert trigger.by_hand
    if trigger.items_in:
        settings = trigger.settings.model_validate(definition.trigger_settings)
        ids = [each.file for each in trigger.items_in(settings, email) if each.file]
    for each in ids[:MOST_FILES][::-1]:
        start = trigger.by_hand(str(each), definition.trigger_settings, actor)
        start.variables["email"] = str(email.pk)
        yield start


def _for_one_email(definition: Definition) -> Definition:
    """From its reading step on, whatever brings it the mail."""
    if TRIGGERS[definition.trigger_type].by_hand:
        return definition
    data = definition.as_data()
    at = next(n for n, each in enumerate(definition.steps) if each.action in READERS.values())
    steps = [data["steps"][at] | {"input": ""}, *data["steps"][at + 1 :]]
    trigger = {"type": TRIGGER, "mailbox": "workspace"}
    return Definition.model_validate(data | {"steps": steps, "trigger": trigger, "notify": []})


def runs_numbered(ids: Sequence[int], actor: Actor) -> list[Run]:
    return list(dry_runs_of(actor).filter(pk__in=ids[:50], trigger=TRIAL).order_by("pk"))


def outcomes_of(runs: Sequence[Run], actor: Actor) -> list[TrialOutcomeOutput]:
    """File by file, newest first."""
    emails = SavedEmail.objects.visible_to(actor).defer("body")
    emails_of = emails.in_bulk([int(run.variables["email"]) for run in runs])
    found, covered = [], dict[tuple[object, ...], str]()
    for run in runs[::-1]:
        if not (email := emails_of.get(int(run.variables["email"]))):
            continue
        about = {"run": run.pk, "email": email.pk, "subject": email.subject}
        for each in _of_run(run, covered):
            found.append(
                TrialOutcomeOutput.model_validate(about | {"received": email.received} | each)
            )
    return found[::-1]


def _of_run(run: Run, covered: dict[tuple[object, ...], str]) -> Iterator[dict[str, object]]:
    if not run.finished:
        yield {"verdict": "trying"}
        return
    steps = list(run.steps.exclude(path=TRIGGER_PATH).order_by("pk"))
    saving = next((each for each in steps if each.action == "save_rows"), None)
    read = _counts(steps[0]) if steps else Counter[str]()
    saved = _counts(saving) if saving else read
    aside = list(SetAside.objects.filter(step__run=run).order_by("pk"))
    for each in aside:
        name = each.title if each.title in read or each.reason.startswith(each.title) else ""
        reason = each.reason.removeprefix(f"{name}: ").removeprefix(f"{name}, ")
        reason = reason[:1].upper() + reason[1:] if name else reason
        verdict = "waits" if each.waits else "fails"
        yield {"file": _file(name), "verdict": verdict, "rows": read[name], "reason": reason}
    failure = "" if run.partial or aside or run.status == Status.SUCCEEDED else run.error
    failure = failure or ("It was cancelled." if run.status == Status.CANCELLED else "")
    warnings = [line.message for step in steps for line in step.log.filter(level="warning")[:5]]
    warnings = [each for each in warnings if not any(one.reason in each for one in aside)]
    names = [name for name in read if not any(each.title == name for each in aside)]
    for name in names or [""] * (not aside):
        if failure:
            yield {"file": _file(name), "verdict": "fails", "rows": read[name], "reason": failure}
        elif saved[name]:
            notes = [*_replaced(run, saving, name, covered), *warnings]
            own = {"rows": saved[name], "reason": " ".join(notes)}
            yield {"file": _file(name), "verdict": "loads", **own}
        elif saving and name and _is_loaded(run, name):
            yield {"file": _file(name), "verdict": "loaded", "reason": " ".join(warnings)}
        else:
            said = saving.log.values_list("message", flat=True)[:3] if saving and name else []
            reason = " ".join([*said] or warnings) or "It has no rows."
            yield {"file": _file(name), "verdict": "nothing", "reason": reason}


def _is_loaded(run: Run, name: str) -> bool:
    tables = [s.settings.get("data_object") for s in run.parsed.steps if s.action == "save_rows"]
    loads = Load.objects.in_force().filter(email=run.variables["email"], object__name__in=tables)
    return loads.filter(name=name).exists()


def _file(title: str) -> str:
    return "" if title.startswith("The body of ") else title


def _counts(step: StepRun) -> Counter[str]:
    table, counts = Table(step), Counter[str]()
    firsts = [(at, row.title) for at, row in table.first_rows()]
    for (at, title), (stop, _) in pairwise([*firsts, (len(table), "")]):
        counts[title] += stop - at
    return counts


def _replaced(
    run: Run, saving: StepRun | None, name: str, covered: dict[tuple[object, ...], str]
) -> list[str]:
    """A dry run loads nothing, so it cannot know of the files that were tried before it."""
    settings = next((s.settings for s in run.parsed.steps if s.action == "save_rows"), {})
    if not saving or settings.get("mode") == "append":
        return []
    table, wanted = Table(saving), key_or_scope(settings)
    names = [each for each in table.names if header_key(each) in map(header_key, wanted)]
    rows = (row for row in table[:ROWS_COMPARED] if row.title == name)
    keys = {tuple(row.values.get(each) for each in names) for row in rows}
    earlier = list(dict.fromkeys(covered[key] for key in keys if key in covered))
    covered.update(dict.fromkeys(keys, _file(name) or f"“{run.variables['subject']}”"))
    return [f"It replaces rows of {', '.join(sorted(earlier)[:3])}."] if earlier else []
