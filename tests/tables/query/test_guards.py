"""A query reads the caller's data objects and nothing else, within its limits."""

import os
import socket
import threading
import time
from dataclasses import replace

import duckdb
import pytest

from common.deadline import Deadline
from common.errors import RetryableError
from core.models import AuditEntry
from tables.models import Load
from tables.query import processes, sandbox, service
from tables.query.protocol import HIDDEN, Request
from tables.query.service import ANSWER, Question, download
from tests.support.actors import SYSTEM, acting
from tests.tables.loading.support import keep_in_files
from tests.tables.query.support import ask, fill, refusal, rows
from vaults.vaults import save_shared_vault

pytestmark = pytest.mark.django_db


@pytest.fixture
def secret(tmp_path):
    (path := tmp_path / "secret.csv").write_text("word\nhush\n")
    return path


@pytest.fixture
def port():
    """It fails the test if anything has connected."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(
    ("query", "told"),
    [
        ("", "Write a query"),
        ("-- nothing", "Give one SELECT"),
        ("select 1; select 2", "Give one SELECT"),
        ("drop table NAV", "Give one SELECT"),
        ("set threads = 9", "Give one SELECT"),
        ("copy (select 1) to '{file}'", "Give one SELECT"),
        ("attach '{file}.db'", "Give one SELECT"),
        ("with d as (delete from NAV returning *) select * from d", "Give one SELECT"),
        ("describe select 1", "cannot use SHOW or DESCRIBE"),
        ("select * from read_csv('{file}')", "cannot use read_csv()"),
        ("select (select 1 from read_text('{file}'))", "cannot use read_text()"),
        ("select * from read_csv('http://127.0.0.1:{port}/a.csv')", "cannot use read_csv()"),
        ("select * from '{file}'", "no data object named"),
        ("select * from 'http://127.0.0.1:{port}/a.csv'", "no data object named"),
        ("select * from query('select 1')", "cannot use query()"),
        ("select current_setting('temp_directory')", "cannot use the function current_setting()"),
        ("select * from information_schema.tables", "no data object named"),
        ("select * from duckdb_views", "no data object named"),
        ("with duckdb_views as (from duckdb_views) from duckdb_views", "no data object named"),
        ("with a as (from duckdb_views), duckdb_views as (select 1) from a", "no data object"),
        ("with recursive pg_views as (from pg_views union from pg_views) select 1", "no data obj"),
        ("from (with duckdb_views as (select 1) select 1), duckdb_views", "no data object named"),
        ("select 1::json", "cannot use the type"),
        (f'select * from "{HIDDEN}table0"', "Remove this character"),
        ("select " + "1 + " * 900 + "1", "nested too deeply"),
        ("select 1" + " " * 20_000, "20,000 characters at most"),
    ],
    ids=lambda text: text[:40],
)
def test_anything_but_a_select_on_data_objects_is_refused(query, told, secret, port):
    assert told in refusal(query.format(file=secret, port=port))
    assert [each.read_text() for each in secret.parent.glob("secret*")] == ["word\nhush\n"]


def test_its_database_opens_only_the_files_that_it_is_given(secret, port, tmp_path):
    (own := tmp_path / "own.csv").write_text("word\nmine\n")
    request = Request("", {}, {}, [str(own)], "UTC", ANSWER, tmp_path / "answer")

    with sandbox.locked_database(request) as database:
        assert database.execute(f"from read_csv('{own}', header = true)").fetchall() == [("mine",)]
        for statement in (
            f"from read_csv('{secret}')",
            f"from read_csv('http://127.0.0.1:{port}/a.csv')",
            f"copy (select 1) to '{tmp_path}/new.csv'",
            "set enable_external_access = true",
            "set memory_limit = '9GB'",
        ):
            with pytest.raises(duckdb.Error, match=r"Permission|locked|requires the extension"):
                database.execute(statement)


@pytest.mark.parametrize("in_files", [False, True])
def test_no_row_of_a_closed_vault_reaches_a_result_or_an_error(ann, monkeypatch, in_files):
    if in_files:
        keep_in_files(monkeypatch)
    fill("Fund,Note A,2026-03-02x B,open")
    fill("Fund,Note,Bonus C,hush,9", 1)
    Load.objects.latest("pk").vaults.add(save_shared_vault("Board", [], SYSTEM))
    given, ask_process = [], processes.ask
    monkeypatch.setattr(processes, "ask", lambda *a: given.append(a[0]) or ask_process(*a))

    assert rows("select * from NAV where Fund > 'A'", actor=acting(ann)) == [("B", "open")]
    assert rows("select count(*) from NAV", actor=acting(ann)) == [("2",)]
    assert rows("select Fund from NAV where Fund = 'C' and Note::int = 1", actor=acting(ann)) == []
    assert "not found" in refusal("select Bonus from NAV", actor=acting(ann))
    assert {(len(each.files), each.files[0][-8:]) for each in given} == {(1, ".parquet")}
    assert rows("select Note from NAV where Bonus = 9") == [("hush",)]


@pytest.mark.parametrize(
    ("query", "told"),
    [
        ("select 'é',\n  frm NAV where", "Line 2, column 11: Syntax error"),
        ("select 'é', A / 2,\n\tnope from NAV", 'Line 2, column 2: Referenced column "nope"'),
        ("\nselect 'é', A / 3 / 7, Fund::date from NAV", "Line 2, column 24: Invalid date"),
        ("select 1 from NAV join Nope using (A)", "Line 1, column 24: There is no data object"),
        ("select Fund, avg(A) from NAV", 'Line 1, column 8: Column "Fund" must appear'),
        ("select avg(Fund) from NAV", "Line 1, column 8: No function matches"),
        ("select NAV from NAV", "A table's name is no column"),
    ],
)
def test_an_error_names_its_place_and_nothing_of_sparks(query, told, settings):
    fill("Fund,A x,1.5")

    found = refusal(query)

    assert found.startswith(told)
    for own in HIDDEN, str(settings.HOME), "HUGEINT", "read_json", "SELECT", "source column":
        assert own not in found


@pytest.mark.parametrize(
    "query",
    [
        "select sum(a.range + b.range) from range(1000000) a, range(1000000) b",
        "with recursive r(n) as (select 1 union all select n from r) select count(*) from r",
    ],
)
def test_a_query_is_stopped_when_its_time_runs_out(query, monkeypatch):
    ask("select 1")
    monkeypatch.setattr(service, "ANSWER", replace(ANSWER, seconds=1))
    worker, started = processes._idle[-1].process, time.monotonic()

    assert "time limit of 1 second ran out" in refusal(query)
    assert time.monotonic() - started < 5
    assert worker.poll() is not None


@pytest.mark.parametrize(
    ("query", "told"),
    [
        ("select length(repeat('x', 2000000000 + range)) from range(9)", "more memory"),
        ("select repeat('x', 17000000)", "over 16 MB"),
    ],
)
def test_a_huge_text_harms_only_its_query(query, told):
    assert told in refusal(query)
    assert rows("select 1") == [("1",)]


def test_a_process_that_has_died_is_replaced():
    ask("select 1")
    worker = processes._idle[-1].process
    threading.Timer(0.5, worker.kill).start()

    assert "was stopped" in refusal("select sum(a.range * b.range) from range(1e6) a, range(1e6) b")
    assert rows("select 1") == [("1",)]


def test_a_process_ends_with_the_one_that_started_it():
    worker = processes.Sandbox()
    worker.exchange("select 1", Deadline(30))

    worker.process.stdin.close()

    assert worker.process.wait(5) == os.EX_OK
    worker.end()


def test_a_capped_result_says_so(monkeypatch):
    for name in "ANSWER", "DOWNLOAD":
        monkeypatch.setattr(service, name, replace(ANSWER, rows=3, megabytes=1))

    found = [ask(f"from range({count})") for count in (3, 4, 10**15)]

    assert [(len(each.rows), each.truncated) for each in found] == [(3, False), *[(3, True)] * 2]
    assert ask("select repeat('x', 2000000)").truncated
    with pytest.raises(Exception, match="has over 3 rows"):
        download(Question(query="from range(4)"), "csv", SYSTEM)


def test_only_a_few_run_at_once(monkeypatch):
    monkeypatch.setattr(processes, "_turns", threading.BoundedSemaphore(1))

    with processes.turn(Deadline()), pytest.raises(RetryableError), processes.turn(Deadline(0.1)):
        pass


def test_a_query_is_audited():
    fill("A 1")

    ask("select A from nav where A = :a", a="1")

    entry = AuditEntry.objects.latest("pk")
    assert (entry.action, entry.target) == (
        "Ran a query",
        "NAV; a = 1: select A from nav where A = :a",
    )
