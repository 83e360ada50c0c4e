import itertools
import json
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from unittest.mock import patch

import pytest

from common.errors import RetryableError
from common.text import fingerprint
from files.models import File
from files.uploads import upload
from outbound.databases import loading, write
from records.models import SavedEmail
from tables.loading.modes import Part
from tests.support.actors import SYSTEM
from tests.support.saving import MONDAY
from tests.support.workflows import run
from tests.tables.mail import csv, output, set_aside, xlsx
from vaults.models import Vault
from workflows.models import LogLine

NAV = 'SELECT "Fund", "NAV" FROM nav'
REPLACE = {"mode": "replace", "scope": ["Date"]}
UPSERT = {"mode": "upsert", "key": ["fund"]}


def arrives(*lines, minute=0, header="Fund,Date,NAV"):
    file = upload("nav.csv", "\n".join([header, *lines]).encode(), Vault.default(), SYSTEM)
    File.objects.filter(pk=file.pk).update(created_at=MONDAY + timedelta(minutes=minute))
    return file


def load(file, dry_run=False, **settings):
    steps = [
        {"action": "read_table", "with": {"file": file.pk}},
        {
            "action": "write_to_database",
            "with": {"connection": "books", "table": "nav", "mode": "append"} | settings,
        },
    ]
    return run(json.dumps({"name": "Load", "steps": steps}), dry_run)


@contextmanager
def a_batch_for_each_row():
    blocks = Part.blocks

    def single(part):
        return (block[at : at + 1] for block in blocks(part) for at in range(len(block)))

    with patch.object(loading, "BATCH_ROWS", 1), patch.object(Part, "blocks", single):
        yield


def test_amounts_and_identifiers_arrive_exactly_and_a_file_loads_once(books):
    file = arrives("007,2026-03-02,12345678901234567890.123456789", "008,2026-03-02,")

    assert [load(file).error for _ in range(2)] == ["", ""]
    assert books("SELECT * FROM nav") == [
        ("007", "2026-03-02", "12345678901234567890.123456789"),
        ("008", "2026-03-02", None),
    ]


def test_a_worker_that_dies_just_after_the_commit_doubles_nothing(books):
    file = arrives("A,2026-03-02,1.5")
    with patch.object(write, "_tell", side_effect=RetryableError("Died.")):
        assert load(file).status == "failed"

    assert books(NAV) == [("A", "1.5")]
    assert load(file).did_work
    assert books(NAV) == [("A", "1.5")]


@pytest.mark.parametrize("mode", [REPLACE, UPSERT, {"mode": "replace"}])
def test_the_later_arrival_wins_in_any_order(books, mode):
    files = [arrives(f"A,2026-03-02,{nav}", minute=at) for at, nav in enumerate(["1.5", "2.5"])]
    files.append(arrives("A,2026-03-02,1.5", minute=2))
    for number, order in enumerate(itertools.permutations(files[1:])):
        for file in [*order, files[0]][::-1]:
            assert load(file, table=f"nav{number}", **mode).error == ""
        assert books(f'SELECT "NAV" FROM nav{number}') == [("1.5",)]


@pytest.mark.parametrize("other", [REPLACE, {"mode": "replace"}, {"mode": "append"}])
def test_an_earlier_file_is_not_written_in_another_way_than_its_correction(books, other):
    load(arrives("A,2026-03-02,2.5", minute=1), **UPSERT)
    earlier = arrives("A,2026-03-02,1.5")

    for dry_run in (True, False):
        assert "with another mode, key or scope" in load(earlier, dry_run, **other).error
    assert load(earlier, **UPSERT).error == ""
    assert books(NAV) == [("A", "2.5")]
    assert load(arrives("B,2026-03-02,3.5", minute=2), **other).error == ""


def test_a_correction_retires_rows_in_its_scope_only(books):
    load(arrives("A,2026-03-02,1.5", "B,2026-03-02,2.5", "C,2026-03-03,3.5", "D,,4.5"), **REPLACE)
    with a_batch_for_each_row():
        load(arrives("A,2026-03-02,9.5", "E,2026-03-02,5.5", "F,,6.5", minute=2), **REPLACE)
    load(arrives("B,2026-03-02,7.5", "G,2026-03-04,8.5", minute=1), **REPLACE)

    assert books(NAV) == [("A", "9.5"), ("C", "3.5"), ("E", "5.5"), ("F", "6.5"), ("G", "8.5")]


def test_upsert_keeps_an_existing_row_s_other_columns(books):
    books("CREATE TABLE nav (fund varchar(9) PRIMARY KEY, date date, nav numeric(9,2), note text)")
    books("INSERT INTO nav VALUES ('A', '2026-03-01', 1, 'checked')")

    assert load(arrives("A,2026-03-02,1.25", "B,2026-03-02,2.25"), **UPSERT).error == ""
    assert books("SELECT * FROM nav") == [
        ("A", "2026-03-02", "1.25", "checked"),
        ("B", "2026-03-02", "2.25", None),
    ]


@pytest.mark.parametrize(
    ("last", "why"),
    [
        ("A,2026-03-02,3", "row 3, the key A is repeated"),
        (",2026-03-02,3", "row 3, the key is empty"),
        ("B,2026-03-02,3.5", "row 3, '3.5' does not fit the column 'NAV'"),
        ("B,2026-03-02,-3", "The database refused"),
    ],
)
@pytest.mark.parametrize("apart", [True, False])
def test_one_bad_row_fails_the_whole_file(books, last, why, apart):
    books('CREATE TABLE nav ("Fund" text, "Date" date, "NAV" integer CHECK ("NAV" > 0))')
    books("INSERT INTO nav VALUES ('A', '2026-03-01', 1)")
    with a_batch_for_each_row() if apart else nullcontext():
        failed = load(arrives("A,2026-03-02,2", last), **UPSERT)

    assert why in failed.error
    assert books(NAV) == [("A", "1")]


@pytest.mark.parametrize(
    ("line", "why"), [("A,1.255", "does not fit"), ("Too long,1.25", "value too long")]
)
def test_nothing_is_rounded_or_cut_short(postgres, line, why):
    postgres('CREATE TABLE nav ("Fund" varchar(3), "NAV" numeric(9,2))')

    assert why in load(arrives(line, header="Fund,NAV"), **UPSERT).error
    assert postgres(NAV) == []


def test_odd_names_and_values_stay_text(books):
    file = arrives("x'); --,1.5", header='"a"" b; %s :c",Rate (%)')

    assert load(file, table='it"s; %', mode="upsert", key=["Rate (%)"]).error == ""
    assert books('SELECT "a"" b; %s :c", "Rate (%)" FROM "it""s; %"') == [("x'); --", "1.5")]


def test_a_column_that_the_table_lacks_is_named(books):
    books('CREATE TABLE nav ("Fund" text, "NAV" text)')

    assert "has no column 'Date'" in load(arrives("A,2026-03-02,1.5")).error


def test_a_table_that_was_dropped_can_be_filled_again(books):
    file = arrives("A,2026-03-02,1.5")
    load(file)
    books("DROP TABLE nav")
    load(file)

    assert books(NAV) == [("A", "1.5")]


def test_a_dry_run_writes_nothing(books):
    load(arrives("A,2026-03-02,1.5"))
    dry = load(arrives("B,2026-03-02,2.5", minute=1), dry_run=True, mode="replace")

    said = LogLine.objects.get(step__run=dry, step__action="write_to_database").message
    assert said == "Would write 1 row of nav.csv to nav."
    assert books(NAV) == [("A", "1.5")]
    assert books("SELECT count(*) FROM spark_loads") == [("1",)]


def test_one_bad_file_of_several_is_set_aside(inbox, sqlite):
    inbox.receive(attachments={"bad.csv": b"Fund,NAV\nA,1.5\nA,2.5\n"})
    inbox.receive(attachments={"good.csv": b"Fund,NAV\nB,3.5\n"})
    steps = [
        {"action": "save_emails", "with": {"mailbox": "ops"}},
        {"action": "read_table"},
        {"action": "write_to_database", "with": {"connection": "books", "table": "nav"} | UPSERT},
    ]

    written = run(json.dumps({"name": "Load", "steps": steps})).steps.get(path="3")

    assert sqlite(NAV) == [("B", "3.5")]
    assert written.row_count == 1
    assert "bad.csv" in written.set_aside.get().reason


def write_mail(skip=True, **settings):
    steps = [
        {"action": "save_emails", "with": {"mailbox": "ops", "skip_emails_already_saved": skip}},
        {"action": "read_table", "with": {"attachment": settings.pop("attachment", "")}},
        {"action": "write_to_database", "with": {"connection": "books", "table": "nav"} | settings},
    ]
    return run(json.dumps({"name": "Load", "steps": steps}))


@pytest.mark.parametrize("mode", [REPLACE, UPSERT, {"mode": "replace"}, {"mode": "append"}])
def test_an_emails_files_add_up_in_any_order_and_each_report_is_written_once(books, inbox, mode):
    files = {name: csv(f"Fund,Date,NAV {name[0]},2026-03-02,1.5") for name in ("A.csv", "B.csv")}
    again = xlsx(["Fund", "Date", "NAV"], ["A", "2026-03-02", 1.5])
    inbox.receive(attachments=files | {"A.xlsx": again})

    for name in ("B.csv", "A.csv", "A.xlsx"):
        assert write_mail(False, attachment=name, **mode).error == ""

    assert books(NAV) == [("A", "1.5"), ("B", "1.5")]


def test_two_files_of_one_format_with_equal_rows_add_up(books, inbox):
    inbox.receive(attachments=dict.fromkeys(["a.csv", "b.csv"], csv("Fund,NAV A,1")))

    assert (write_mail(mode="append").error, books(NAV)) == ("", [("A", "1")] * 2)


def test_a_second_write_of_a_file_in_one_run_fails(books):
    file = arrives("A,2026-03-02,1.5")
    into = {"connection": "books", "table": "nav", "mode": "append"}
    writes = [{"action": "write_to_database", "with": into}] * 2
    steps = [{"action": "read_table", "with": {"file": file.pk}}, *writes]

    failed = run(json.dumps({"name": "Twice", "steps": steps}))

    assert "a file loads into a table once" in failed.error
    assert books(NAV) == [("A", "1.5")]


def test_keys_that_clash_between_an_emails_files_fail_the_second(books, inbox):
    inbox.receive(attachments={"a.csv": csv("Fund,NAV A,1"), "b.csv": csv("Fund,NAV A,2")})

    assert (set_aside(write_mail(**UPSERT)), books(NAV)) == (["b.csv"], [("A", "1")])


def test_a_file_that_does_not_belong_replaces_nothing_until_it_is_accepted(books):
    load(arrives("A,2026-03-02,1.5"), mode="replace")
    names = arrives("B", header="Fund", minute=2)

    assert "'TBC'" in load(arrives("B,2026-03-02,TBC", minute=1), mode="replace").error
    assert "lacks Date, NAV" in load(names, mode="replace").error
    assert books(NAV) == [("A", "1.5")]
    load(names, mode="replace", when_layout_changes="accept")
    load(arrives("C", header="Fund", minute=3), mode="replace")
    assert books(NAV) == [("C", None)]


def test_superseded_rows_are_not_passed_on(books):
    late = arrives("A,2026-03-02,1", "B,2026-03-02,1")
    load(arrives("A,2026-03-02,2", minute=1), **UPSERT)

    assert output(load(late, **UPSERT), "write_to_database") == "B,2026-03-02,1"


def test_a_body_that_was_written_under_its_emails_number_is_not_written_again(sqlite, inbox):
    inbox.receive(body="Fund,NAV\nA,1")
    write_mail(mode="append")
    former = fingerprint("nav", f"email {SavedEmail.objects.get().pk}")[:32]
    sqlite(f"UPDATE spark_loads SET id = '{former}'")

    assert (write_mail(False, mode="append").error, sqlite(NAV)) == ("", [("A", "1")])
