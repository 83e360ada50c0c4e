"""What people do daily costs no more when there is much else in the workspace.

`make bench-interfaces` times it all. These count queries, and the steps that SQLite takes.
"""

import json
from typing import NamedTuple

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from benchmarks.interfaces.copying import repeat
from core.accounts.actor import Actor
from ingestion.attention import AttentionList
from monitoring.expectations.editing import save_expectation
from monitoring.expectations.settings import ExpectationSettings
from outbound.models import SentEmail, Subscription
from records.models import DataObject, SavedEmail
from spark.cli import base
from spark.notices import nobody_alerted
from tables.filters import Query, count_records, find_records
from tables.kinds import all_as_seen_by
from tables.loading.loads import undo
from tables.models import Load, TableState
from tests.handling.conftest import clock  # noqa: F401
from tests.handling.support import READ, apply, run, save, step
from tests.support.actors import SYSTEM
from tests.support.workflows import activate
from tests.tables.combining.support import fill, keep, mail
from vaults.models import Vault
from workflows.access import vaults_of
from workflows.models import Handling, Reprocess, Run, Workflow

MANY = 1000


class Cost(NamedTuple):
    answer: object
    queries: int
    steps: int  # In hundreds. PostgreSQL does not tell them.


def cost(work):
    steps = []
    watch = getattr(connection.connection, "set_progress_handler", lambda *_: None)
    watch(lambda: steps.append(1), 100)
    try:
        with CaptureQueriesContext(connection) as queries:
            answer = work()
    finally:
        watch(None, 0)
    return Cost(answer, len(queries), len(steps))


def assert_no_dearer(work, grow):
    work()  # It may fill a cache.
    before = cost(work)
    grow()
    after = cost(work)
    assert (after.answer, after.queries) == (before.answer, before.queries)
    assert after.steps < before.steps + MANY / 100  # Less than one for each new row.
    return after.answer


@pytest.fixture
def done(inbox):
    apply(save(), READ, keep("NAV"))
    mail(inbox, first="Fund,N A,1")
    return run()


def test_the_delivery_log_reads_only_what_it_shows(done, editor):
    entry = SentEmail.objects.create(run=done, vault=Vault.default(), state="uncertain")
    log = SentEmail.objects.visible_to(Actor.of(editor))

    def look():
        return len(log.order_by("-pk")[:1]), log.filter(state="uncertain").count()

    def grow():
        repeat(entry, MANY, run=repeat(done, MANY, name="Old"), key=str, state="sent")

    assert assert_no_dearer(look, grow) == (1, 1)


def test_a_reprocess_is_found_without_reading_every_run(done, editor):
    Reprocess.objects.create(run=done, workflow=done.workflow, choice={})
    found = Reprocess.objects.visible_to(Actor.of(editor)).filter(workflow=done.workflow)

    assert assert_no_dearer(found.count, lambda: repeat(done, MANY, name="Old")) == 1


def test_the_count_on_every_page_reads_no_mail_that_is_not_held(done, editor):
    email = SavedEmail.objects.get()
    repeat(email, 1, fingerprint="held", held=True, demand="verified", verdict="failed")

    def grow():
        repeat(email, MANY, fingerprint=str)

    assert assert_no_dearer(lambda: AttentionList(Actor.of(editor)).count, grow) == 1


def test_dismissing_reads_nothing_that_the_workflow_has_done(done):
    item = Handling.objects.get()

    def dismiss():
        Handling.objects.filter(pk=item.pk).update(state="attention", cause="failed")
        return AttentionList(SYSTEM).dismiss().count

    assert assert_no_dearer(dismiss, lambda: repeat(item, MANY, item=str)) == 1


def test_home_asks_no_more_of_many_workflows_and_expected_deliveries(done, editor, client):
    trigger = {"type": "file_received", "mailbox": "ops"}
    activate(json.dumps({"name": "Files", "trigger": trigger, "steps": [READ]}))

    def add(*names):
        for name in names:
            activate(json.dumps({"name": name, "steps": [save()]}))
            wanted = ExpectationSettings(name=name, mailbox="ops", subject_contains="Never")
            save_expectation(wanted, SYSTEM)

    add("A")
    client.get("/")
    before = cost(lambda: client.get("/").status_code)
    add("B", "C")

    assert cost(lambda: client.get("/").status_code)[:2] == (200, before.queries)


def test_a_workflows_vaults_take_one_query_however_many_are_limited(done):
    board = Vault.objects.create(name="Board", limited=True)
    Run.objects.update(trigger="file_received")
    done.vaults.add(board)

    found = assert_no_dearer(lambda: vaults_of(done.workflow), lambda: repeat(board, 5, name=str))

    assert found == {Vault.default().pk, board.pk}


def test_reading_a_table_asks_once_which_vaults_its_rows_are_from(done):
    board = Vault.objects.create(name="Board", limited=True)
    Load.objects.get().vaults.add(board)
    repeat(board, 1, name="Unused")
    apply(step("read_records", data_object="NAV"), name="Read")

    def read():
        with CaptureQueriesContext(connection) as queries:
            vaults = {each.name for each in run("Read").used_vaults()}
        return vaults, sum("tables_load_vaults" in each["sql"] for each in queries)

    before = read()
    repeat(board, 5, name=str)

    assert read() == before
    assert before[0] == {"Shared", "Board"}


@pytest.mark.parametrize("address", ["/data/", "/data/query/"])
def test_a_list_of_tables_asks_nothing_for_each(done, editor, client, address):
    Vault.objects.create(name="Board", limited=True)
    table = DataObject.objects.get(name="NAV")

    def grow():
        repeat(TableState.objects.get(), 5, table=repeat(table, 5, name=str))

    assert assert_no_dearer(lambda: client.get(address).status_code, grow) == 200


def test_workflows_that_alert_alike_are_asked_about_once(done, editor):
    Subscription.objects.create(user=editor, kind="run.failed", webhook="hook")
    Workflow.objects.update(state="active")

    def grow():
        made = repeat(Workflow.objects.get(), 5, name=str, hook_token=str)
        repeat(done.version, 5, workflow=made)

    assert assert_no_dearer(lambda: list(nobody_alerted(SYSTEM)), grow) == []


def test_tables_are_counted_together_as_they_are_one_by_one(editor):
    for name, how in {"Added": {}, "Keyed": {"mode": "upsert", "key": ["Fund"]}}.items():
        fill(name, "Fund,N A,1 B,2", **how)
        fill(name, "Fund,N A,3", **how)
    fill("Replaced", "Fund,N A,1 B,2", mode="replace")
    fill("Replaced", "Fund,N A,3", mode="replace")
    fill("Undone", "Fund,N A,1")
    undo(Load.objects.latest("pk"), SYSTEM)
    fill("Added", "Fund,N,Secret C,4,x")
    Load.objects.latest("pk").vaults.add(Vault.objects.create(name="Board", limited=True))

    for actor, added, columns in (SYSTEM, 4, 3), (Actor.of(editor), 3, 2):
        tables = all_as_seen_by(DataObject.objects.order_by("name"), actor)
        counts = count_records(tables, actor)

        assert [counts[each.pk] for each in tables] == [added, 2, 1, 0]
        assert counts == {each.pk: find_records(each, Query(), actor).count() for each in tables}
        assert len(tables[0].columns) == columns


def test_a_table_that_fits_is_printed_as_rich_would_without_it(capsys, monkeypatch):
    headings, rows = ["Fund", "Note", "N"], [["基金", "Two\nlines", "1"], ["A [b]", "", "22"]]
    base._print_folded(headings, rows, 1000)
    expected = capsys.readouterr().out
    monkeypatch.delattr(base, "_print_folded")

    base.print_table(headings, rows)

    assert capsys.readouterr().out == expected
