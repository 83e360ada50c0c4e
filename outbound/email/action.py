from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any
from zoneinfo import ZoneInfo

from common.errors import SparkError
from common.text import counted
from core.accounts.actor import Actor
from core.models import Workspace
from outbound.email import repeats
from outbound.email.addresses import AddressTemplate
from outbound.email.attachments import check_source, read_attachments
from outbound.email.compose import (
    FIELDS,
    Letter,
    Letters,
    Wording,
    is_per_row,
    keep_plan,
    kept_plan,
    new_plan,
    people_of,
    require_few_enough,
)
from outbound.email.connections import sender_for, sending_settings
from outbound.email.delivery import Prepared, deliver
from outbound.email.delivery_log import close_with_run
from outbound.email.panel import PANEL
from outbound.email.sent import already_sent, sent_link
from outbound.email.settings import SendEmailSettings
from outbound.email.transport import TransportKind
from vaults.models import Connection
from vaults.registry import Use
from workflows.actions.support import entrust, has_nothing_to_say, report_nothing_sent
from workflows.engine.step import Step
from workflows.references import usable_connection
from workflows.registry import Action

MESSAGES_SHOWN = 20
CHARACTERS_SHOWN = 20_000
LEFT_OUT_NAMED = 100
# For a connection that sets no limit, as an email is built in memory.
LARGEST_MB = 1000
# More emails than this wait on the queue for long runs.
QUICK_MESSAGES = 200


def check(settings: SendEmailSettings, actor: Actor) -> Connection:
    connection = usable_connection(
        sender_for(settings.connection, actor).name, TransportKind.capability, actor
    )
    if settings.folder:
        TransportKind.of(connection.kind).check(connection, True)
    wording = Wording.of(settings, sending_settings(connection))
    AddressTemplate(settings.sender, "from")
    for name in FIELDS:
        AddressTemplate(getattr(wording, name), name)
    if not any(getattr(wording, name) or any(people_of(settings, name)) for name in FIELDS):
        raise SparkError("Give at least one recipient.", field="to")
    if not wording.subject:
        raise SparkError("Give a subject.", field="subject")
    for source in settings.attachments:
        check_source(source)
    return connection


def send_email(settings: SendEmailSettings, step: Step) -> None:
    connection = check(settings, step.run.actor)
    entrust(step, connection)
    step.pass_on(step.input)
    defaults = sending_settings(connection)
    sender = settings.sender or defaults.from_address
    is_empty = has_nothing_to_say(step, sender, *Wording.of(settings, defaults).templates)
    if settings.folder and (step.dry_run or not is_empty):
        _check_folder(step, connection, settings.folder)
    if is_empty:
        report_nothing_sent(step)
        return
    zone = ZoneInfo(settings.time_zone or Workspace.current().time_zone)
    tags = replace(step.tags, now=step.now.astimezone(zone))
    plan = kept_plan(step) or new_plan(step, settings, defaults, tags)
    limit = (defaults.size_limit_mb or LARGEST_MB) << 20
    over = partial(TransportKind.of(connection.kind).too_large, connection)
    tags = replace(tags, now=plan.now)
    if per_row := is_per_row(tags, sender, plan):
        require_few_enough(len(step.input))
        if len(step.input) > QUICK_MESSAGES and not step.dry_run:
            step.make_way()
    shares, batches = repeats.shares_of(step, per_row), []
    for share in shares:
        attachments = read_attachments(share.step, plan.attachments, limit)
        batches.append(letters := Letters(share, tags, plan, sender, attachments, limit, over))
        letters.check()
        _log_left_out(step, letters)
    in_doubt = repeats.in_doubt(step, shares)
    if step.dry_run:
        _show(step, batches)
        return
    keep_plan(step, plan)
    repeats.record(step, shares)
    deliver(step, connection, _Together(batches), settings.folder, in_doubt)
    repeats.set_refused_aside(step, shares)


@dataclass(frozen=True)
class _Together:
    """Unlike a chain, it can be gone through twice."""

    batches: list[Letters]

    def __iter__(self) -> Iterator[Prepared]:
        return chain.from_iterable(self.batches)


def _check_folder(step: Step, connection: Connection, folder: str) -> None:
    use = Use(step.deadline, dry_run=step.dry_run)
    with TransportKind.of(connection.kind).open(connection, use) as transport:
        transport.find_folder(folder)


def _log_left_out(step: Step, letters: Letters) -> None:
    if numbers := letters.without_to:
        where = f" The first is row {numbers[0]:,}." if letters.per_row else ""
        step.warn(f"To is empty in {counted(len(numbers), 'email')}, for Cc and Bcc only.{where}")
    times = Counter(pair for reasons in letters.left_out.values() for pair in reasons.items())
    for (address, reason), count in islice(times.items(), LEFT_OUT_NAMED):
        step.warn(f"{address} was left out of {counted(count, 'email')}. {reason}")
    if len(times) > LEFT_OUT_NAMED:
        step.warn(f"{len(times) - LEFT_OUT_NAMED:,} more were left out, to prevent a loop.")


def _show(step: Step, batches: list[Letters]) -> None:
    each = ((letters, letter) for letters in batches for letter in letters.each())
    shown = [_described(*pair) for pair in islice(each, MESSAGES_SHOWN)]
    count = len(shown) + sum(1 for _ in each)
    step.log(f"It would send {counted(count, 'email')}.")
    step.report({"would_send": count, "messages": shown})


def _described(letters: Letters, letter: Letter) -> dict[str, Any]:
    text, html = letters.bodies(letter)
    fields = dict(zip(FIELDS, letter.fields, strict=True))
    return {
        "from": letter.sender.address,
        **{name: [each.address for each in field] for name, field in fields.items()},
        "subject": letter.subject,
        "text": text[:CHARACTERS_SHOWN],
        "html": html[:CHARACTERS_SHOWN],
        "cut": max(len(text), len(html)) > CHARACTERS_SHOWN,
        "attachments": [{"name": one.name, "size": len(one.data)} for one in letters.attachments],
    }


SEND_EMAIL = Action(
    name="send_email",
    label="Send Email",
    group="Data",
    description="Send one email for the whole input, or one for each row.",
    settings=SendEmailSettings,
    perform=send_email,
    check=check,
    sends=True,
    # These go by the run's delivery log, so they serve Post Message too.
    repeats=already_sent,
    link=sent_link,
    on_stop=close_with_run,
    icon="send",
    passes_on=True,
    panel=PANEL,
)
