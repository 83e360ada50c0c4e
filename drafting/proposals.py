"""Proposing the rest of a draft from the sender's earlier mail."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from common.errors import InvalidInput
from common.text import SENDER, folded
from core.accounts.actor import Actor
from drafting import samples, targets
from drafting.documents.values import without_codes
from drafting.draft import Check, TableDraft
from drafting.due_times import due_for
from drafting.history import Earlier, earlier_mail, folder_of, is_watchable
from drafting.rules import Reports, checks_for, load_for
from drafting.samples import Preview, Sample
from drafting.series import with_series
from formats.name_patterns import file_pattern, steady_text
from ingestion.mailboxes import mail_connections
from ingestion.saving.settings import Choice
from tables.loading.modes import ModeSettings
from vaults.models import RESERVED_NAME

MOST_STUDIED = 8
SECONDS = 20
MOST_SERIES = 5


def propose(draft: TableDraft, sample: Sample, actor: Actor) -> TableDraft:
    """Whatever it has already stays, so clear a part to have it proposed again."""
    samples.require_usable(sample)
    own = require_readable(draft, sample)
    mail = earlier_mail(sample, actor)
    if sample.file and not draft.attachment:
        name = _without_values(sample.file.name, draft, own, "file_name")
        draft = draft.but(attachment=[file_pattern([name])])
    studied = _studied(draft, sample, mail)
    if sample.file:
        series = [each for each in mail if each.named(draft.attachment)]
    else:
        series = [each for each in mail if any(one.email == each.email for one, _ in studied)]
    reports = Reports(own.columns, [found.rows for _, found in studied][::-1], _named(draft))
    if not draft.load:
        load = _as_others_load(draft, sample, actor) or load_for(reports)
        is_settled = draft.workflow or targets.table_named(draft.name, sample, actor)
        if load.mode == "replace" and not is_settled:
            read = [each for each, _ in studied][::-1]
            if wider := with_series(draft, sample, read, reports, load.scope, series):
                return propose(wider, sample, actor)
        draft = draft.but(load=load)
    if not draft.mail:
        draft = draft.but(mail=_mail_for(draft, sample, studied, series, mail, actor))
    assert draft.load and draft.mail
    taken = series if sample.file else [each for each in mail if each.passes(draft.mail)]
    if not draft.checks:
        is_whole = not any(f.read.is_cut or f.read.count > len(f.rows) for _, f in studied)
        rules = checks_for(reports, draft.load, draft.name, is_whole)
        draft = draft.but(checks=[Check(rule=each) for each in rules])
    return draft.but(due=draft.due or due_for([each.email for each in taken], sample.mail))


def require_readable(draft: TableDraft, sample: Sample) -> Preview:
    if not draft.name:
        raise InvalidInput("Give the table a name.", field="name")
    if not draft.kept:
        raise InvalidInput("It has no column yet. Take a table or a value.", field="columns")
    found = samples.preview(sample, draft)
    if found.problem:
        raise InvalidInput(f"The sample cannot be read this way. {found.problem}")
    return found


def _named(draft: TableDraft) -> list[str]:
    """The columns that are parts of the subject or the file's name."""
    parts = {each.name for each in draft.read.fields if each.within in ("subject", "file_name")}
    return [each.name for each in draft.kept if each.reads in parts]


def _without_values(text: str, draft: TableDraft, found: Preview, within: str) -> str:
    """What becomes a cell will differ next time, as a number does."""
    wanted = {f.name for f in draft.read.fields if f.within == within or not draft.is_table}
    read = found.read
    for column, cell in zip(read.columns, read.rows[0][2] if read.rows else (), strict=False):
        if column["name"] in wanted and column["type"] == "text" and cell:
            text = re.sub(rf"(?i)(?<![^\W_]){re.escape(cell)}(?![^\W_])", "0", text)
    return text


def _studied(
    draft: TableDraft, sample: Sample, mail: list[Earlier]
) -> list[tuple[Sample, Preview]]:
    """The latest documents that the draft reads, and the sample. Newest first."""
    if sample.file:
        found = [Sample(e.email, file) for e in mail for file in e.named(draft.attachment)]
    else:
        found = [Sample(each.email, None) for each in mail]
    most = MOST_STUDIED * (1 if sample.file else 3)
    chosen = [each for at, each in enumerate(found) if at < most or each == sample]
    reads = samples.read_all(chosen, draft, SECONDS)
    shown = [
        (each, samples.preview(each, draft, read))
        for each, read in zip(chosen, reads, strict=False)
    ]
    good = [(each, found) for each, found in shown if found.rows and not found.problem]
    is_in = any(each == sample for each, _ in good)
    return good if is_in else [*good, (sample, samples.preview(sample, draft))]


def _mail_for(
    draft: TableDraft,
    sample: Sample,
    studied: list[tuple[Sample, Preview]],
    series: list[Earlier],
    mail: list[Earlier],
    actor: Actor,
) -> Choice:
    """In doubt it is wide: mail that it takes by mistake needs attention, where mail that it
    leaves out by mistake is only missed."""
    email = sample.mail
    if not ("@" in email.from_address and SENDER.fullmatch(email.from_address)):
        raise InvalidInput("This email has no sender's address to know the next one by.")
    read = {one.email: _without_values(one.mail.subject, draft, f, "subject") for one, f in studied}
    subjects = [*read.values(), *(each.email.subject for each in series[:50])]
    steady = steady_text(map(without_codes, subjects))
    opening = re.split(r"\s[-–—|]\s|:", steady)[0].strip()
    others = [each for each in mail if each not in series and (each.files or not sample.file)]
    given: dict[str, Any] = {
        "mailbox": email.mailbox.name if email.mailbox and is_watchable(email) else _mailbox(actor),
        "folder": folder_of(email),
        "from": [email.from_address],
        "only_emails_with_attachments": bool(sample.file),
    }
    for words in (opening, steady):
        words = words if len(words) > 2 else ""
        if words and not any(folded(words) in folded(each.email.subject) for each in others):
            return Choice.model_validate(given | {"subject_contains": words})
    given["subject_contains"] = steady if len(steady) > 2 else ""
    if sample.file:
        return Choice.model_validate(given | {"file_name": draft.attachment})
    label = next((each.label for each in draft.read.fields if each.within == "body"), "")
    return Choice.model_validate(
        given | {"body_contains": "" if given["subject_contains"] else label}
    )


def _mailbox(actor: Actor) -> str:
    shared = mail_connections(actor).filter(vault__owner=None).order_by("pk")
    return shared.values_list("name", flat=True).first() or RESERVED_NAME


def _as_others_load(draft: TableDraft, sample: Sample, actor: Actor) -> ModeSettings | None:
    for _, step in (
        targets.feeders_of(draft) if targets.table_named(draft.name, sample, actor) else ()
    ):
        with suppress(ValueError):  # It has a tag.
            given = {name: step.settings.get(name) for name in ("mode", "key", "scope")}
            return ModeSettings.model_validate(given)
    return None


def other_series(draft: TableDraft, sample: Sample, mail: Sequence[Earlier]) -> dict[str, int]:
    """Patterns for the sender's other files of this kind, such as another fund's, with counts."""
    ending = sample.file.name.rpartition(".")[2].lower() if sample.file else None
    names = (f.name for each in mail for f in each.files if f not in each.named(draft.attachment))
    alike = (name for name in names if name.rpartition(".")[2].lower() == ending)
    return dict(Counter(file_pattern([name]) for name in alike).most_common(MOST_SERIES))
