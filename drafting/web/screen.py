"""The Turn into a table screen: what it was posted, and what each of its controls does."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from django.http import HttpRequest
from pydantic import ValidationError

from common.errors import InvalidInput, SparkError, invalid
from core.web.requests import actor_of
from drafting import history, mending, picking, proposals, samples, targets, trials
from drafting.definitions import draft_of, workflow_numbered
from drafting.documents.contents import Contents, Table
from drafting.draft import Check, Due, TableDraft, plain
from drafting.names import unused
from drafting.samples import Sample
from ingestion.saving.settings import Choice
from tables.loading.modes import ModeSettings
from workflows.models import Run
from workflows.runs import dry_runs
from workflows.web.editor import ids_in
from workflows.web.runs import number_in

POINTING, CONFIRMING = "point", "confirm"
_ANSWERS: dict[str, dict[str, Any]] = {
    "day": {"day_first": True},
    "month": {"day_first": False},
    "point": {"decimal_mark": "."},
    "comma": {"decimal_mark": ","},
    "row": {"skip_footer": 0},
    "total": {"check_totals": False},
}


def sample_asked(request: HttpRequest) -> Sample:
    actor, file = actor_of(request), request.GET.get("file", "")
    email = number_in(request.GET.get("email", ""))
    if file == "body":
        sample = samples.sample_of(actor, email)
    elif not file and (number := number_in(request.GET.get("workflow", ""))):
        sample = mending.failed_sample(workflow_numbered(number, actor), email, actor)
    else:
        sample = samples.likeliest_sample(actor, email, number_in(file))
    samples.require_usable(sample)
    return sample


class Screen:
    def __init__(self, request: HttpRequest) -> None:
        self.request, self.actor, self.posted = request, actor_of(request), request.POST
        self.sample = sample_asked(request)
        self.stage = CONFIRMING if self.posted.get("stage") == CONFIRMING else POINTING
        self.feeds = self.posted.get("feeds", "")  # The table whose columns have been matched.
        self.shows_edges = "edges" in self.posted
        self.changes = list(map(mending.Change, *map(self.posted.getlist, ["moved", "change"])))
        self.runs = ids_in(self.posted.get("runs", ""))
        self.looking: Run | None = None
        self.refusal, self.jumps = "", False
        if "draft" not in self.posted:
            self._open()
            return
        try:
            self.draft = TableDraft.model_validate_json(self.posted["draft"])
        except ValidationError:
            raise InvalidInput("This page is out of date. Reload it.") from None
        # The address says which sample it is, and access was checked for that one.
        self.draft = self.draft.but(email=self.sample.mail.pk, file=self.sample.file_id)

    def _open(self) -> None:
        self.jumps = True
        if not (number := number_in(self.request.GET.get("workflow", ""))):
            self.draft = picking.first_draft(self.sample, self.actor)
            return
        found = mending.Mending(workflow_numbered(number, self.actor), self.sample, self.actor)
        self.draft, self.changes = found.draft, found.changes
        if targets.table_named(self.draft.name, self.sample, self.actor, self.draft.workflow):
            self.feeds = self.draft.name
        if self.draft.mail and not self.changes:  # Someone's draft, to be checked and activated.
            self.carry_out("next")

    @property
    def contents(self) -> Contents:
        return samples.contents(self.sample, self.draft.read)

    @property
    def is_mending(self) -> bool:
        return bool(self.draft.workflow and not self.draft.mail)

    @property
    def outcome(self) -> list[str]:
        workflow = workflow_numbered(self.draft.workflow or 0, self.actor)
        before = draft_of(workflow, self.sample, self.actor)
        return list(mending.outcome(self.changes, before, self.draft))

    @property
    def is_matching(self) -> bool:
        """Whether the table's columns are settled, so that the file's are matched to them."""
        return bool(self.feeds) or self.is_mending

    @property
    def taken_table(self) -> Table | None:
        tables = self.contents.tables if self.draft.is_table else []
        read = {each["name"] for each in samples.read(self.sample, self.draft).columns}
        by_settings = (each for each in tables if picking.is_taken(self.draft, each))
        return next(by_settings, None) or next((t for t in tables if read >= {*t.columns}), None)

    @cached_property
    def earlier(self) -> list[history.Earlier]:
        return history.earlier_mail(self.sample, self.actor)

    def carry_out(self, command: str, with_inputs: bool = False) -> bool:
        """What is refused changes nothing, and is shown with what was typed."""
        name, _, argument = command.partition(":")
        before, stage = self.draft, self.stage
        try:
            if with_inputs:
                self._take_pointing() if stage == POINTING else self._take_confirming()
            if stage == POINTING and self.draft != before and name in ("next", "feed"):
                self._forget_proposals()
            if name in COMMANDS:
                COMMANDS[name](self, argument)
            if stage == self.stage == POINTING and self.draft != before:
                self._forget_proposals()
            if stage == self.stage == CONFIRMING and self._differs(before):
                self._try()
        except ValidationError as error:
            self.refusal = str(invalid(error)).rpartition(": ")[2]
        except SparkError as error:
            self.refusal = str(error)
        return not self.refusal

    def _forget_proposals(self) -> None:
        """They name columns, which may have changed."""
        own: dict[str, Any] = {} if self.draft.workflow else {"mail": None, "attachment": []}
        self.draft = self.draft.but(load=None, checks=[], **own)

    def _differs(self, before: TableDraft) -> bool:
        return self.draft.but(due=None) != before.but(due=None)

    def _take_pointing(self) -> None:
        posted = self.posted
        if not self.is_mending and not self.feeds:
            self.draft = self.draft.but(name=posted.get("name", self.draft.name))
        for at, column in enumerate(self.draft.columns):
            given = {
                key: posted.get(f"{key}.{at}", getattr(column, key)) for key in ("name", "type")
            }
            given["name"] = given["name"].strip() or column.name
            if given != {"name": column.name, "type": column.type}:
                self.draft = picking.changed(self.draft, at, **given)

    def _take_confirming(self) -> None:
        draft, posted = self.draft, self.posted
        if not (draft.mail and draft.load and "mode" in posted):
            return
        typed = {name: posted.get(name, "") for name in ("from", "subject_contains", "folder")}
        attachment = draft.but(attachment=posted.get("attachment", "")).attachment
        names = {"file_name": attachment} if draft.mail.file_name else {}
        mode, by = posted["mode"], posted.getlist("by")
        load: dict[str, Any] = {"mode": "replace" if mode == "all" else mode}
        if mode in ("replace", "upsert"):
            by = by or draft.load.key or draft.load.scope or [each.name for each in draft.kept[:1]]
            load["key" if mode == "upsert" else "scope"] = by
        ticked, times = posted.getlist("check"), ("due_time", "repeat", "weekday", "business_day")
        due = {name: posted[name] for name in times if posted.get(name)}
        self.draft = draft.but(
            mail=Choice.model_validate(plain(draft.mail) | typed | names),
            attachment=attachment,
            load=ModeSettings.model_validate(load),
            checks=[Check(rule=c.rule, on=str(at) in ticked) for at, c in enumerate(draft.checks)],
            due=Due.model_validate(due | {"on": "due" in posted}),
        )

    def _refit(self, draft: TableDraft) -> None:
        self.draft = picking.fitted(draft, self.sample, keeps_absent=self.is_matching)

    def take_table(self, argument: str) -> None:
        number, _, from_list = argument.partition(":")
        table = picking.numbered(self.contents.tables, number_in(number) or 0, "table")
        self.jumps = bool(from_list)
        if self.is_mending:
            self._refit(
                self.draft.but(rows_from="table").reading(sheet=table.sheet, table=table.table)
            )
        elif not picking.is_taken(self.draft, table):
            self._start_over(picking.take_table(self.draft, self.sample, table), table)

    def take_values(self, _: str) -> None:
        self._start_over(picking.take_values(self.draft, self.sample), None)

    def _start_over(self, draft: TableDraft, table: Table | None) -> None:
        proposed = picking.named_for(draft, self.sample, self.taken_table, self.actor).name
        self.draft = draft
        if self.feeds:
            self.feed(self.feeds)
        elif draft.name == proposed:  # Nobody has typed one.
            self.draft = picking.named_for(draft, self.sample, table, self.actor)

    def take_every_sheet(self, _: str) -> None:
        if table := self.taken_table:
            self._refit(picking.of_every_sheet(self.draft, table, self.draft.read.sheet != "all"))

    def toggle_value(self, number: str) -> None:
        value = picking.numbered(self.contents.values, number_in(number) or 0, "value")
        is_new = not picking.field_for(self.draft, value)
        if is_new and self.is_mending and (lost := mending.lost_field(self.draft, self.sample)):
            self._refit(mending.relabelled(self.draft, lost, value.spec))
        elif not is_new and self.is_matching:
            raise InvalidInput("It is taken already. Choose which column it fills, on the right.")
        else:
            self.draft = picking.toggle_value(self.draft, self.sample, value)
            if is_new and self.is_matching:
                spec = self.draft.read.fields[-1]
                self.draft = picking.matched_if_it_can(self.draft, self.sample, spec)
            self._refit(self.draft)

    def drop(self, at: str) -> None:
        column = picking.numbered(self.draft.columns, (number_in(at) or 0) + 1, "column")
        spec = next((each for each in self.draft.read.fields if each.name == column.reads), None)
        if spec or not column.reads:
            others = self.draft.but(columns=[c for c in self.draft.columns if c is not column])
            self._refit(picking.without_field(others, spec) if spec else others)
        else:
            self.draft = picking.changed(self.draft, number_in(at) or 0, drop=True)

    def keep(self, at: str) -> None:
        column = picking.numbered(self.draft.columns, (number_in(at) or 0) + 1, "column")
        name = unused(column.name, (each.name for each in self.draft.kept))
        # Files of the old layout lack it.
        own = {"required": False} if self.is_mending else {}
        self.draft = picking.changed(self.draft, number_in(at) or 0, drop=False, name=name, **own)

    def match(self, at: str) -> None:
        heading = self.posted.get(f"from.{at}", "")
        self._refit(picking.read_from(self.draft, self.sample, number_in(at) or 0, heading))

    def answer(self, which: str) -> None:
        self._refit(self.draft.reading(**_ANSWERS.get(self.posted.get(which) or which, {})))

    def toggle_edges(self, _: str) -> None:
        self.shows_edges = not self.shows_edges

    def set_edges(self, listed: str) -> None:
        tables, table = self.contents.tables, self.taken_table
        draft = self.draft.reading(column_edges=listed)
        # Its columns may have other names now, and the table is chosen by one of them.
        now = samples.contents(self.sample, draft.read).tables
        if table and len(now) == len(tables):
            draft = draft.reading(table=now[tables.index(table)].table)
        self._refit(draft)

    def feed(self, name: str) -> None:
        name = name or self.posted.get("existing", "")
        if table := targets.table_named(name, self.sample, self.actor, self.draft.workflow):
            self.draft, self.feeds = picking.feeding(self.draft, self.sample, table), name
        elif self.feeds:
            self.feeds, draft = "", self.draft.but(columns=[])
            self._refit(picking.named_for(draft, self.sample, self.taken_table, self.actor))

    def go_on(self, _: str) -> None:
        if not self.is_matching and targets.table_named(self.draft.name, self.sample, self.actor):
            self.feed(self.draft.name)
            raise InvalidInput("That table exists. Check how its columns are matched, and go on.")
        if self.is_mending:
            proposals.require_readable(self.draft.but(name="-"), self.sample)
        else:
            self.draft = proposals.propose(self.draft, self.sample, self.actor)
        self._try()
        self.stage = CONFIRMING

    def go_back(self, _: str) -> None:
        self._abandon()
        self.stage, self.jumps = POINTING, True

    def take_series(self, number: str) -> None:
        offered = [*proposals.other_series(self.draft, self.sample, self.earlier)]
        pattern = picking.numbered(offered, number_in(number) or 0, "such file")
        self._propose_again(attachment=[*self.draft.attachment, pattern])

    def look_in_mailbox(self, _: str) -> None:
        self.looking = history.save_earlier_mail(self.sample, self.actor)

    def propose_again(self, _: str) -> None:
        before = self.draft
        self._propose_again()
        if not self._differs(before):  # There is more mail to try it on, all the same.
            self._try()

    def _propose_again(self, **changes: Any) -> None:
        blank = self.draft.but(mail=None, load=None, checks=[], due=None, **changes)
        self.draft = proposals.propose(blank, self.sample, self.actor)

    def _try(self) -> None:
        self._abandon()
        self.runs = [each.pk for each in trials.start(self.draft, self.actor)]

    def _abandon(self) -> None:
        for run in self.runs[:50]:
            with suppress(SparkError):
                dry_runs.abandon(run, self.actor)
        self.runs = []


COMMANDS: dict[str, Callable[[Screen, str], None]] = {
    "table": Screen.take_table,
    "values": Screen.take_values,
    "sheets": Screen.take_every_sheet,
    "value": Screen.toggle_value,
    "drop": Screen.drop,
    "keep": Screen.keep,
    "match": Screen.match,
    "answer": Screen.answer,
    "adjust": Screen.toggle_edges,
    "edges": Screen.set_edges,
    "feed": Screen.feed,
    "next": Screen.go_on,
    "back": Screen.go_back,
    "series": Screen.take_series,
    "look": Screen.look_in_mailbox,
    "looked": Screen.propose_again,
}
