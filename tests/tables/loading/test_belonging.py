"""Which files a table takes, and how those of one email add up."""

import hashlib
import json
from importlib import import_module

import pytest
from django.apps import apps

from records.models import SavedEmail
from tables.loading import loader
from tables.models import Load
from tests.handling.support import LOAD, READ, nav, save, step
from tests.support import workflows
from tests.support.saving import save_emails
from tests.tables.loading.support import BY_FUND, arrive, lines, load, table, told
from tests.tables.mail import (
    csv,
    hand_over,
    load_by_file,
    load_mail,
    output,
    set_aside,
    xlsx,
)

pytestmark = pytest.mark.django_db
MODES = ["mode: append", "mode: replace", "mode: replace, scope: Date", BY_FUND]
A, B = csv("Fund,Date,NAV A,2026-03-02,1.50"), csv("Fund,Date,NAV B,2026-03-02,2.5")
BOTH = "A,2026-03-02,1.50 B,2026-03-02,2.5"


def types():
    return [column["type"] for column in table().columns]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Invoice,Date,Amount 7,2026-03-03,2", "as it lacks Fund, NAV"),
        ("Fund,Date,NAV A,2026-03-03,2 B,2026-03-03,TBC", "has 'TBC' there, in row 3"),
        ("Fund,Date,NAV A,TBC,2", "Date holds dates"),
        ("Fund,Date,NAV A,46085,2", "Date holds dates"),
    ],
)
@pytest.mark.parametrize("dry_run", [False, True])
def test_a_file_that_does_not_belong_is_refused(text, cause, dry_run):
    load(arrive("Fund,Date,NAV A,2026-03-02,1"), "mode: replace")

    run = load(arrive(text, 1), "mode: replace", dry_run=dry_run)

    assert (lines(), types()) == ("A,2026-03-02,1", ["text", "date", "number"])
    assert cause in run.error
    assert "set When the layout changes to accept" in run.error


def test_a_change_of_layout_need_only_be_accepted_once():
    load(arrive("Fund,Date,NAV A,2026-03-02,1"), "mode: replace")
    load(arrive("ISIN,Price X,2", 1), "mode: replace, when_layout_changes: accept")

    run = load(arrive("ISIN,Price X,3", 2), "mode: replace")

    assert (run.error, lines()) == ("", ",,,X,3")


def test_no_value_and_a_time_of_day_leave_columns_typed():
    load(arrive("Fund,Date,NAV A,2026-03-02,1"))

    run = load(arrive("Fund,Date,NAV B,2026-03-02T17:30:00,n/a"))

    assert (run.error, types()) == ("", ["text", "datetime", "number"])
    assert lines() == "A,2026-03-02,1 B,2026-03-02T17:30:00,"


def test_days_of_dashes_leave_a_new_column_to_be_typed_by_its_first_values():
    first = arrive("Fund,Date,Fee A,2026-03-02,- B,2026-03-02,n/a")
    load(first)
    load(arrive("Fund,Date,Fee C,2026-03-03,-", 1))
    load(arrive("Fund,Date,Fee D,2026-03-04,9.5", 2))

    assert types() == ["text", "date", "number"]
    assert lines() == "A,2026-03-02, B,2026-03-02, C,2026-03-03, D,2026-03-04,9.5"
    assert "differ" not in told(load(first))


def test_a_broken_formula_in_the_first_file_does_not_make_its_column_text():
    file = arrive("Fund,NAV A,1.5 B,#REF!")

    assert "NAV has '#REF!' in row 3" in load(file).error
    assert not load(file, "mode: append, when_layout_changes: accept").error


def test_combined_files_are_each_judged_by_the_table(inbox):
    load(arrive("Fund,NAV A,1"))
    inbox.receive(attachments={"odd.csv": csv("Fund,NAV B,TBC")})
    inbox.receive(attachments={"nav.csv": csv("Fund,NAV C,1.234")})

    run = load_mail("mode: append", "different_columns: combine")

    assert (set_aside(run), lines(), types()) == (["odd.csv"], "A,1 C,1.234", ["text", "number"])


@pytest.mark.parametrize("how", MODES)
def test_the_files_of_one_email_add_up_and_a_later_email_supersedes_them(inbox, how):
    inbox.receive(attachments={"a.csv": A, "b.csv": B})
    assert (output(load_mail(how)), lines()) == (BOTH, BOTH)

    inbox.receive(attachments={"a.csv": csv("Fund,Date,NAV A,2026-03-02,3 B,2026-03-02,4")})
    load_mail(how)

    assert lines(archived=True) == ("" if how == "mode: append" else BOTH)


@pytest.mark.parametrize("how", MODES)
def test_they_add_up_in_runs_of_their_own_and_each_report_loads_once(inbox, how):
    again = xlsx(["NAV", "Fund", "Date"], [1.5, "A", "2026-03-02"])

    runs = load_by_file(inbox, {"a.csv": A, "b.csv": B, "a.xlsx": again}, how)

    assert ([run.error for run in runs], lines()) == ([""] * 3, BOTH)
    assert "Skipped a.xlsx: it has the same rows as a.csv." in told(runs[2])


def test_the_same_report_in_two_formats_is_read_once(inbox):
    again = xlsx(["Fund", "Date", "NAV"], ["A", "2026-03-02", 1.5])
    inbox.receive(attachments={"a.csv": A, "a.xlsx": again})

    assert output(load_mail(""), "read_table") == "A,2026-03-02,1.50"


def test_the_same_report_rounded_otherwise_is_not_added(inbox):
    finer = xlsx(["Fund", "Date", "NAV"], ["A", "2026-03-02", 1.5012])
    inbox.receive(attachments={"a.csv": A, "a.xlsx": finer})

    assert (set_aside(load_mail("mode: append")), lines()) == (["a.xlsx"], "A,2026-03-02,1.50")


def test_keys_that_clash_between_an_emails_files_need_attention(inbox):
    inbox.receive(attachments={"a.csv": A, "b.csv": csv("Fund,Date,NAV A,2026-03-02,9")})
    save_emails()

    runs = [hand_over(["a.csv", "b.csv"], BY_FUND, dry_run=dry) for dry in (True, False)]
    runs.append(hand_over(["b.csv"], BY_FUND))

    assert [set_aside(run) for run in runs] == [["b.csv"]] * 3
    assert "The key Fund 'A' in row 2 is also in a.csv" in runs[2].error
    assert lines() == "A,2026-03-02,1.50"


def test_a_file_that_another_run_publishes_meanwhile_still_counts(inbox, monkeypatch):
    inbox.receive(attachments={"a.csv": A, "b.tsv": A.replace(b",", b"\t")})
    save_emails()
    publish = loader.Loader._publish

    def overtaken(*given):
        monkeypatch.setattr(loader.Loader, "_publish", publish)
        hand_over(["b.tsv"], "mode: append")
        return publish(*given)

    monkeypatch.setattr(loader.Loader, "_publish", overtaken)
    hand_over(["a.csv"], "mode: append")

    assert [each.name for each in Load.objects.all()] == ["b.tsv"]


def test_a_file_adds_to_one_of_its_email_that_an_earlier_version_loaded(inbox):
    inbox.receive(attachments={"a.csv": A, "b.csv": B})
    load_mail(read="attachment: b.csv")
    old = Load.objects.get()
    Load.objects.update(rank=f"{old.claim}{old.file_id:012}{old.pk:012}")
    import_module("tables.migrations.0003_load_claim").claim_by_rank(apps)

    hand_over(["a.csv"])

    assert lines() == BOTH


def test_a_body_that_was_loaded_under_its_emails_number_is_not_loaded_again(inbox):
    inbox.receive(body="Fund,NAV\nA,1")
    load_mail("mode: append")
    former = f"email {SavedEmail.objects.get().pk}"
    Load.objects.update(identity=hashlib.sha256(former.encode()).hexdigest())

    assert "was loaded before" in told(hand_over([], "mode: append"))
    assert lines() == "A,1"


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize(("how", "rows"), [(BY_FUND, "B,1"), ("mode: replace", "")])
def test_rows_that_a_correction_has_superseded_are_not_passed_on(how, rows, dry_run):
    late = arrive("Fund,NAV A,1 B,1")
    load(arrive("Fund,NAV A,2", 1), how)

    assert output(load(late, how, dry_run=dry_run)) == rows


def test_of_a_batch_only_the_rows_in_force_are_passed_on(inbox):
    inbox.receive(attachments={"nav.csv": csv("Fund,NAV A,1 B,1")})
    inbox.receive(attachments={"nav.csv": csv("Fund,NAV A,2")})

    assert output(load_mail(BY_FUND)) == "B,1 A,2"


@pytest.mark.parametrize(
    ("key", "how"),
    [
        ("Fund", "mode: replace"),
        ("Client_ID", "mode: replace"),
        ("Book", "mode: upsert, key: Book"),
    ],
)
def test_a_report_that_shares_only_the_keys_is_refused(key, how):
    load(arrive(f"{key},Date,NAV 7,2026-03-02,1"), how)

    run = load(arrive(f"{key},Date,Fee 7,2026-03-02,9", 1), how)

    assert ("as it lacks NAV" in run.error, lines()) == (True, "7,2026-03-02,1")


def test_such_a_report_is_no_yardstick_for_a_batch(inbox):
    load(arrive("Fund,Date,NAV A,2026-03-02,1"))
    fees = {"fees.csv": csv("Fund,Date,Fee A,2026-03-02,9")}
    inbox.receive(attachments=fees)
    load_mail()
    for files in (fees, fees, {"nav.csv": csv("Fund,Date,NAV,Note B,2026-03-02,2,x")}):
        inbox.receive(attachments=files)

    assert (set_aside(load_mail()), lines()) == (["fees.csv"] * 2, "B,2026-03-02,2,x")


def test_two_files_of_one_format_with_equal_rows_add_up(inbox):
    inbox.receive(attachments={"a.csv": B, "b.csv": B})

    assert (load_mail("mode: append").error, lines()) == ("", "B,2026-03-02,2.5 B,2026-03-02,2.5")


def only(fund):
    return step("filter_rows", column="Fund", operator="equals", compare_to=fund) | {"input": "r"}


def test_the_same_rows_load_once_in_a_run_and_in_its_retry(inbox):
    inbox.receive(attachments=nav("A", "B"))
    steps = [save(), READ | {"name": "r"}, only("A"), LOAD, LOAD | {"input": "r"}]

    first = workflows.run(json.dumps({"name": "Split", "steps": steps}))
    (again,) = workflows.retry_all()

    assert all("a row loads once" in run.error for run in (first, again))
    assert (lines(), workflows.stuck()) == ("A,1.5", ["nav.csv"])
    assert "nav.csv was loaded before, as load" in told(again)
    assert "Loaded 1 row" not in told(again)
