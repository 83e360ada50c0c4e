"""Keeps a retry or a later digest from writing to anyone twice about an email, file or row."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import starmap

from django.db.models import QuerySet

from common.errors import SparkError
from common.text import counted, fingerprint
from outbound.email.delivery_log import MAY_HAVE_GONE
from outbound.models import SentEmail, SentState
from tables.actions.news import News
from workflows.engine.step import Step
from workflows.handling import effects
from workflows.models import Carries, Effect, Sending, StepRun
from workflows.table import Row

Had = frozenset[str]  # The addresses that an earlier pass wrote to, in lower case.


@dataclass
class Share:
    """A part of a step's input, and the messages that are made from it."""

    step: Step
    prefix: str = ""  # Of its messages' keys.
    # By the number of the message: the parts of the input that it is for, and who has had them.
    parts: dict[int, dict[str, Row | None]] = field(default_factory=dict)
    had: dict[int, Had] = field(default_factory=dict)
    doubtful: set[int] = field(default_factory=set)


def shares_of(step: Step, per_row: bool) -> list[Share]:
    """In a first pass, the whole input. In a retry, one for each set of people who have had it."""
    again = step.run.sending == Sending.AGAIN
    sent = {} if again else _sent_by(step.earlier_passes)
    news = None if again else News.behind(step)
    told = _sent_by(news.earlier) if news else {}

    def had_by(part: str, row: Row | None) -> Had:
        """An edit can turn a summary into a message for each row, or the other way round."""
        whole = effects.part_of(row) if row and step.input.carries == Carries.ITEMS else part
        # One that is kept waits on the Sent page, and need not hold up newer records.
        kept = {each.recipient.lower() for each in told.get(part, []) if each.kept_id}
        rest = [each for each in told.get(part, []) if not each.kept_id]
        return _had([*sent.get(part, []), *sent.get(whole, []), *rest]) | kept

    if per_row:
        share = Share(step)
        for number, (key, row) in enumerate(effects.keyed(step.rows()), 1):
            own = effects.keys_of(key, row)
            if news and not news.has(row):
                own = {f"{news.piece_of(row)} {number}": row}
            share.parts[number] = dict(own.items())
            share.had[number] = frozenset.intersection(*starmap(had_by, own.items()))
            if news and news.is_doubtful(row):
                share.doubtful.add(number)
        return [share]
    if news and len(step.input):
        whole = _had(sent.get(effects.WHOLE_RUN, []))
        return _digests(step, news, lambda piece: had_by(piece, None) | whole)
    parts, groups = effects.parts_in(step, sent), defaultdict[Had, dict[str, Row | None]](dict)
    for part, first in parts.items():
        groups[had_by(part, first)][part] = first
    return [
        Share(effects.only(step, own, parts), _prefix(own) * (len(groups) > 1), {1: own}, {1: had})
        for had, own in groups.items()
    ]


def _digests(step: Step, news: News, had_by: Callable[[str], Had]) -> list[Share]:
    pieces = {news.piece_of(row): row for row in step.rows()}
    groups = defaultdict[tuple[Had, bool], dict[str, Row | None]](dict)
    for piece, row in pieces.items():
        groups[had_by(piece), news.is_doubtful(row)][piece] = row
    shares = []
    for (had, is_doubtful), own in groups.items():
        share = Share(step, "", {1: own}, {1: had}, {1} if is_doubtful else set())
        if len(groups) == 1:
            own[effects.WHOLE_RUN] = None  # So that a retry knows it after any edit.
        else:
            share.prefix = _prefix(own)
            rows = (row for row in step.rows() if news.piece_of(row) in own)
            table = step.stored_table(share.prefix.rstrip("."), step.input.columns, rows)
            share.step = step.with_input(table)
        shares.append(share)
    return shares


def _prefix(parts: Iterable[str]) -> str:
    return f"{fingerprint(sorted(parts))[:8]}."


def _sent_by(steps: QuerySet[StepRun]) -> Mapping[str, list[SentEmail]]:
    """By the part of their input that it was for."""
    by_message, by_part = defaultdict(list), defaultdict[str, list[SentEmail]](list)
    for entry in SentEmail.objects.filter(step__in=steps, state__in=MAY_HAVE_GONE):
        by_message[entry.step_id, entry.key].append(entry)
    for each in Effect.objects.filter(step__in={pk for pk, _ in by_message}).order_by("pk"):
        by_part[each.part] += by_message[each.step_id, each.result]
    return dict(by_part)


def _had(entries: list[SentEmail]) -> Had:
    for entry in entries:
        if entry.state != SentState.SENT:
            raise SparkError(
                f"Run {entry.run_id} may have sent this to {entry.recipient}. "
                "Decide about that uncertain message on the Sent page, then retry."
            )
    return frozenset(entry.recipient.lower() for entry in entries)


def in_doubt(step: Step, shares: list[Share]) -> set[str]:
    """The keys of the messages that may have gone out between a backup and its restore."""
    if new := sum(not each.had[number] for each in shares for number in each.doubtful):
        step.warn(
            f"SPARK was restored, and may have sent {counted(new, 'message')} of these "
            "after the backup was made. Each waits for a decision on the Sent page."
        )
    return {f"{each.prefix}{number}" for each in shares for number in each.doubtful}


def _messages(shares: list[Share]) -> Iterator[tuple[str, dict[str, Row | None]]]:
    return ((f"{each.prefix}{n}", parts) for each in shares for n, parts in each.parts.items())


def record(step: Step, shares: list[Share]) -> None:
    effects.record(step, {part: key for key, parts in _messages(shares) for part in parts})


def set_refused_aside(step: Step, shares: list[Share]) -> None:
    """The emails and files behind a message that someone did not get need attention."""
    if not step.record.error or step.input.carries != Carries.ITEMS:
        return
    refused = SentEmail.objects.filter(step=step.record, state=SentState.REFUSED)
    keys = set(refused.values_list("key", flat=True))
    rows = (row for key, parts in _messages(shares) if key in keys for row in parts.values())
    with step.transaction():
        for row in {effects.part_of(row): row for row in rows if row}.values():
            files = [] if row.is_email else row.all_files
            step.record.set_aside.create(
                title=row.title, record=row.record, files=files, reason=step.record.error
            )
