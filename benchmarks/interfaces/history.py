"""Gives the marker tests' small workspace a year of history, by copying its rows in SQL."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any
from uuid import uuid4

from django.db import transaction
from django.db.models import Max

from benchmarks.interfaces.copying import repeat
from common.deadline import Deadline
from common.iterables import batched
from core.models import AuditEntry, Event, Token
from files.models import File
from files.search import index_files
from ingestion.models import Listed, Outcome
from ingestion.search import index_emails
from outbound.models import Notification, SentEmail
from records.models import DataObject, Mailbox
from tables.models import TableState
from tables.storage.compaction import compact
from tables.storage.state import refresh, take_row_ids
from tests.access.markers.world import DAWN, World
from tests.support.workflows import activate
from vaults.models import Vault
from workflows.definitions.yaml_files import read_workflows
from workflows.models import Handling, Run, Workflow

WORKFLOWS, RUNS, STUCK, EMAILS, TABLES, EXPECTATIONS = 200, 50_000, 2_000, 20_000, 100, 100
FEED = """
name: Feed {n}
trigger: {{type: email_received, mailbox: {mailbox}, subject_contains: Report {n}.}}
steps:
- {{action: read_table, with: {{attachment: "*.csv"}}}}
- {{action: map_columns, with: {{columns: [Pay]}}}}
- {{action: save_rows, with: {{data_object: Table {table}, mode: append}}}}
"""


def _year(times: int) -> list[datetime]:
    return [DAWN - timedelta(seconds=365 * 86_400 * (times - n) // times) for n in range(times)]


def _hash(n: int) -> str:
    return f"{n:064x}"


def _link(ids: Sequence[int], relation: Any, vaults: list[int]) -> None:
    owner = relation.field.m2m_field_name()
    repeat(relation.through.objects.first(), len(ids), **{owner: list(ids)}, vault=vaults)


class History:
    """Every second email, load and run is in the limited vault, at which the requests aim."""

    def __init__(self, world: World) -> None:
        self.world, self.held = world, world.limited
        self.vaults = [self.held.vault.pk, Vault.default().pk]

    def add(self) -> None:
        with transaction.atomic():
            self._people_and_connections()
            self._emails()
            self._tables()
            self._workflows()
            self._runs()
            self._loads()
            self._expectations()
            self._logs()
        for table in DataObject.objects.filter(pk__in=self.tables):
            compact(table, Deadline())

    def _people_and_connections(self) -> None:
        users = repeat(self.world.ann, 50, username="user{}".format, email="u{}@x.example".format)
        repeat(Token.objects.first(), 50, user=users, secret_hash=_hash)
        vaults = repeat(self.held.vault, 20, name="Desk {}".format)
        repeat(Vault.members.through.objects.first(), 50, user=users, vault=vaults)
        own = self.held.connection
        made = repeat(own, 40, name="mail-{}".format, vault=self.vaults[1:] * 20 + vaults)
        repeat(Mailbox.objects.get(connection=own), 20, connection=made)

    def _emails(self) -> None:
        held, arrivals, opened = self.held, _year(EMAILS), DataObject.objects.get(name="Open")
        # Each expectation's report has come today, a Monday, and on the two working days before.
        lately = [DAWN - timedelta(days) for days in (4, 3, 0) for _ in range(EXPECTATIONS)]
        arrivals[-len(lately) :] = lately
        keys = dict.fromkeys(["key", "digest", "fingerprint", "header_key"], _hash)
        self.emails = repeat(
            held.email,
            EMAILS,
            object=[held.object.pk, opened.pk],
            vault=self.vaults,
            mailbox=[held.email.mailbox_id, opened.emails.get().mailbox_id],
            subject=lambda n: f"Report {n % EXPECTATIONS}. Figures [REF{n}]",
            from_address=lambda n: f"ops@sender{n % 50}.example",
            received=arrivals,
            saved_at=arrivals,
            run_id=lambda n: -n,
            **keys,
        )
        keys = dict.fromkeys(keys, lambda n: _hash(EMAILS + n))
        doubtful = repeat(held.held, 100, received=_year(100), **keys)
        self.files = repeat(
            held.file,
            EMAILS,
            name="report {}.csv".format,
            vault=self.vaults,
            event_key=_hash,
            identity=_hash,
            created_at=arrivals,
        )
        repeat(held.file.attachment, EMAILS, email=self.emails, file=self.files)
        repeat(File.labels.through.objects.first(), EMAILS // 2, file=self.files[::2])
        for some in batched(self.emails + doubtful, 500):
            index_emails(list(some))
        for some in batched(self.files, 500):
            index_files(list(File.objects.filter(pk__in=some)))
        saved, ids = Outcome.objects.filter(email=held.email).first(), "old:{}".format
        listed = Listed.objects.filter(folder=saved.ledger.folder).first()
        repeat(listed, EMAILS // 2, provider_id=ids, gone=True, received=arrivals[::2])
        repeat(saved, EMAILS // 2, provider_id=ids, email=self.emails[::2])
        repeat(held.failure, 100, provider_id="failed:{}".format)

    def _tables(self) -> None:
        table = self.held.table
        made = repeat(table, TABLES, name="Table {}".format, vault=self.vaults[1])
        repeat(TableState.objects.get(table=table), TABLES, table=made, serial=0, removals=0)
        self.tables = [table.pk, *made]

    def _workflows(self) -> None:
        texts = [
            FEED.format(n=n, mailbox=f"mail-{n // 2 % 20}", table=n // 2)
            if n % 2
            else FEED.format(n=n, mailbox=self.held.mailbox, table="of the board")
            for n in range(WORKFLOWS)
        ]
        one = activate(texts[0].replace("Feed 0", "Feed"), self.world.bob)
        made = repeat(one, WORKFLOWS, name="Feed {}".format, hook_token=_hash)
        definitions = [read_workflows(text.encode())[0].as_data() for text in texts]
        repeat(
            one.version,
            5 * WORKFLOWS,
            workflow=made,
            definition=definitions,
            number=lambda n: 1 + n // WORKFLOWS,
        )
        repeat(one.schedules.get(), WORKFLOWS, workflow=made)
        self.workflows = list(Workflow.objects.filter(pk__in=made).order_by("pk"))
        # One busy workflow has a tenth of the history.
        self.workflows[::10] = [self.held.workflow] * (WORKFLOWS // 10)

    def _runs(self) -> None:
        self.runs = self._runs_like(self.held.loading, RUNS - STUCK, "done")
        self._runs_like(self.held.failing, STUCK, "attention")
        repeat(self.held.review, 100, identity=_hash, email=self.emails[::2], file=self.files[::2])

    def _runs_like(self, run: Run, count: int, state: str) -> list[int]:
        times, workflows = _year(count), [each.pk for each in self.workflows]
        runs = repeat(
            run,
            count,
            workflow=workflows,
            version=[each.version.pk for each in self.workflows],
            name=[each.name for each in self.workflows],
            trigger="email_received",
            status="succeeded" if state == "done" else "failed",
            **dict.fromkeys(["created_at", "woken_at", "started_at", "finished_at"], times),
        )
        _link(runs, Run.vaults, self.vaults)
        first, *others = run.steps.filter(passes_on=None)[:3]
        steps = repeat(first, count, run=runs)
        about = dict.fromkeys(["least_record", "most_record"], self.emails)
        about |= dict.fromkeys(["least_file", "most_file"], self.files)
        repeat(first.chunks.first(), count, step=steps, **about)
        for step in others:
            repeat(step, count, run=runs)
        items = [_hash(n) for n in range(EMAILS)]
        repeat(
            Handling.objects.filter(run=run).first(),
            count,
            workflow=workflows,
            step=lambda n: f"{state} {n // EMAILS}",
            item=items,
            fingerprint=items,
            state=state,
            run=runs,
            email=self.emails,
            updated_at=times,
        )
        if state == "done":
            sent = SentEmail.objects.filter(state="sent").first()
            repeat(sent, count, run=runs, step=steps, updated_at=times, vault=self.vaults)
        return runs

    def _loads(self) -> None:
        """Half go into one table. Every second one of the others has a key."""
        load, times = self.held.load, _year(EMAILS)
        tables = [self.tables[n % 2 and 1 + n // 2 % TABLES] for n in range(EMAILS)]
        last = dict(TableState.objects.values_list("table", "serial"))
        serials = []
        for table in tables:
            last[table] += 1
            serials.append(last[table])
        first_id, ranks = take_row_ids(EMAILS * load.row_count), f"{load.rank}{{:06}}".format
        keyed, key = set(self.tables[1::2]), self.held.table.cell_order[:1]
        loads = repeat(
            load,
            EMAILS,
            object=tables,
            serial=serials,
            mode=["upsert" if each in keyed else "append" for each in tables],
            matched_on=[key if each in keyed else [] for each in tables],
            identity=_hash,
            name="report {}.csv".format,
            email=self.emails,
            file=self.files,
            run=self.runs,
            first_id=lambda n: first_id + n * load.row_count,
            rank=ranks,
            claim=ranks,
            **dict.fromkeys(["arrived", "loaded_at", "new_at"], times),
        )
        repeat(load.chunks.get(), EMAILS, load=loads)
        _link(loads, type(load).vaults, self.vaults)
        for table in DataObject.objects.filter(pk__in=self.tables):
            TableState.objects.filter(table=table).update(serial=last[table.pk])
            refresh(table)

    def _expectations(self) -> None:
        one, days = self.held.expectation, _year(365)
        made = repeat(
            one,
            EXPECTATIONS,
            name="Report {}".format,
            terms=lambda n: (
                one.terms | {"subject_contains": f"Report {n}.", "allow_identical": True}
            ),
            mailbox=[one.mailbox_id, Mailbox.objects.get(connection__name="open-mail").pk],
            created_at=days[0],
        )
        today = one.days.get(day=DAWN.date())
        came = {"state": "arrived", "email": self.emails[-EXPECTATIONS:], "arrived_at": DAWN}
        repeat(today, EXPECTATIONS, expectation=made, **came)
        days = [day for day in days for _ in made]
        past = {"day": [each.date() for each in days], "due_at": days, "arrived_at": days}
        repeat(today, len(days), expectation=made, state="arrived", email=self.emails, **past)

    def _logs(self) -> None:
        repeat(AuditEntry.objects.last(), 30_000, at=_year(30_000))
        event = Event.objects.filter(kind="email.saved").first()
        last = Event.objects.aggregate(last=Max("position", default=0))["last"]
        repeat(event, RUNS, key=_hash, position=lambda n: last + 1 + n, created_at=_year(RUNS))
        told = repeat(
            Notification.objects.filter(state="sent", user=self.world.bob).first(),
            5_000,
            occasion=_hash,
            uid=lambda n: uuid4(),
            created_at=_year(5_000),
        )
        _link(told, Notification.vaults, self.vaults)
        reports = repeat(self.held.report, 365, created_at=_year(365), run=lambda n: self.runs[n])
        _link(reports, type(self.held.report).vaults, self.vaults[:1])
