"""The Post Message step."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from itertools import islice
from typing import Any

from django.urls import reverse
from pydantic import Field, field_validator

from common.errors import SparkError
from common.schema import Schema
from common.text import TAG, as_text, counted
from core.workspace import site_url
from outbound.chat.message import (
    LONGEST_CELL,
    LONGEST_TEXT,
    MOST_COLUMNS,
    MOST_ROWS,
    ChatKind,
    ChatMessage,
    ChatTable,
    defused,
    shortened,
)
from outbound.email import repeats
from outbound.email.delivery import deliver
from outbound.email.message import one_line
from outbound.email.panel import how_many
from workflows.actions.support import connection_for, has_nothing_to_say, report_nothing_sent
from workflows.definitions.notify import require_may_hear
from workflows.engine.step import Step
from workflows.panels import Panel
from workflows.references import ConnectionRef
from workflows.registry import Action
from workflows.table import Row, Table
from workflows.tags import Tags, Template, tags_in

MOST_POSTS = 200
POSTS_SHOWN = 20
TABLE = "$table"


class PostMessageSettings(Schema):
    connection: ConnectionRef = Field(
        title="Connection",
        description="A Slack or Teams channel.",
        json_schema_extra={"capability": ChatKind.capability},
    )
    title: Template = Field("", max_length=1000, title="Title")
    text: Template = Field(
        min_length=1,
        max_length=20_000,
        title="Text",
        description="Plain text. {{$table}} shows the input's first rows as a table.",
        json_schema_extra={"multiline": True},
    )

    @field_validator("title")
    @classmethod
    def _no_table(cls, title: str) -> str:
        if TABLE in tags_in(title):
            raise ValueError("{{$table}} can be used only in the text")
        return title

    @field_validator("text")
    @classmethod
    def _one_table(cls, text: str) -> str:
        if list(tags_in(text)).count(TABLE) > 1:
            raise ValueError("A message can show one table. Use {{$table}} once")
        return text


def _top_of(table: Table) -> ChatTable | None:
    def cell(value: Any) -> str:
        return defused(shortened(one_line(as_text(value)), LONGEST_CELL))

    if not (columns := table.columns[:MOST_COLUMNS]):
        return None
    names = [each["name"] for each in columns]
    rows = [[cell(row.values.get(name)) for name in names] for row in islice(table, MOST_ROWS)]
    numbers = [each["type"] == "number" for each in columns]
    return ChatTable([*map(cell, names)], numbers, rows, len(table), len(table.columns))


@dataclass(frozen=True)
class _Wording:
    settings: PostMessageSettings
    tags: Tags
    link: str

    def messages(self, rows: list[Row | None]) -> Iterator[ChatMessage]:
        text = self.settings.text
        tag = next((each for each in TAG.finditer(text) if each[1].strip() == TABLE), None)
        above, below = (text[: tag.start()], text[tag.end() :]) if tag else (text, "")
        table = _top_of(self.tags.table) if tag else None
        for number, row in enumerate(rows, 1):
            title, *texts = (
                self._filled(e, row, number) for e in (self.settings.title, above, below)
            )
            if not (title or any(texts) or table):
                where = f" That is row {number:,}." if row else ""
                raise SparkError(
                    f"The message is empty. Put some words in Text.{where}", field="text"
                )
            yield ChatMessage(title, texts[0], table, texts[1], self.link)

    def _filled(self, template: str, row: Row | None, number: int) -> str:
        def value(tag: str) -> str:
            return defused(shortened(self.tags.render(tag, row, number), 2 * LONGEST_TEXT))

        return TAG.sub(lambda tag: value(tag[0]), template).strip()


def _post_message(settings: PostMessageSettings, step: Step) -> None:
    connection = connection_for(step, settings.connection, ChatKind)
    require_may_hear(connection, step.run.vaults.all())
    step.pass_on(step.input)
    if has_nothing_to_say(step, settings.title, settings.text):
        report_nothing_sent(step)
        return
    per_row = bool(step.input.columns) and step.tags.needs_rows(settings.title, settings.text)
    if per_row and len(step.input) > MOST_POSTS:
        raise SparkError(
            f"The input has {len(step.input):,} rows, and a step posts at most {MOST_POSTS} "
            "messages. Filter the rows, or use {{$table}} to post one message for all of them."
        )
    shares = repeats.shares_of(step, per_row)
    messages = dict(_not_yet_posted(settings, step, shares, per_row, connection.name))
    fitted = [each.fitted(connection.kind) for each in messages.values()]
    _log_cuts(step, list(messages.values()), fitted)
    in_doubt = repeats.in_doubt(step, shares)
    if step.dry_run:
        step.log(f"It would post {counted(len(fitted), 'message')} to {connection}.")
        step.report({"would_send": len(fitted), "messages": [*map(_shown, fitted[:POSTS_SHOWN])]})
        return
    repeats.record(step, shares)
    prepared = [each.prepared(key, connection) for key, each in zip(messages, fitted, strict=True)]
    deliver(step, connection, prepared, in_doubt=in_doubt)
    repeats.set_refused_aside(step, shares)


def _not_yet_posted(
    settings: PostMessageSettings, step: Step, shares: list[repeats.Share], per_row: bool, to: str
) -> Iterator[tuple[str, ChatMessage]]:
    link, repeated = site_url() + reverse("run-detail", args=[step.run.pk]), 0
    for share in shares:
        wording = _Wording(settings, replace(step.tags, table=share.step.input), link)
        rows: list[Row | None] = [*share.step.rows()] if per_row else [None]
        for number, message in enumerate(wording.messages(rows), 1):
            if to.lower() in share.had.get(number, ()):
                repeated += 1
            else:
                yield f"{share.prefix}{number}", message
    if repeated:
        step.log(f"An earlier run has posted {counted(repeated, 'message')} of these already.")


def _log_cuts(step: Step, whole: list[ChatMessage], fitted: list[ChatMessage]) -> None:
    if note := next((each.table.note for each in fitted if each.table and each.table.note), ""):
        step.log(f"The table is larger than a message holds. {note}")
    if cut := sum(
        (a.text, a.below) != (b.text, b.below) for a, b in zip(whole, fitted, strict=True)
    ):
        step.warn(f"The text of {counted(cut, 'message')} was too long, and is cut short.")


def _shown(message: ChatMessage) -> dict[str, Any]:
    note = message.table.note if message.table else ""
    return asdict(message) | {"subject": message.subject, "note": note}


POST_MESSAGE = Action(
    name="post_message",
    label="Post Message",
    group="Data",
    description="Post to Slack or Teams: one message for the whole input, or one for each row.",
    settings=PostMessageSettings,
    perform=_post_message,
    sends=True,
    icon="message-square",
    passes_on=True,
    panel=Panel(
        section="outbound/section_sending.html",
        section_context=lambda situation: how_many(situation, ("title", "text"), "message"),
        result="outbound/result_post_message.html",
    ),
)
