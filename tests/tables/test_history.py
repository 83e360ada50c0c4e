"""What became of superseded rows, and tables at other times and in other zones."""

import json
from datetime import timedelta
from urllib.parse import urlencode

import duckdb
import pytest
from django.core.files.storage import storages

from common.deadline import Deadline
from common.errors import InvalidInput
from core.models import Workspace
from files.store import blobs
from tables.data_objects import export
from tables.filters import Query, find_records
from tables.kinds import Records
from tables.loading.loads import undo
from tables.models import Load, Snapshot
from tables.storage import compaction
from tables.storage.session import session
from tests.support.actors import SYSTEM
from tests.support.api_client import api_client
from tests.support.saving import MONDAY
from tests.tables.loading.support import (
    BY_FUND,
    arrive,
    exported,
    keep_in_files,
    lines,
    load,
    run_steps,
    stored_text,
    table,
)
from upkeep.backup.verify import Verification
from upkeep.retention import set_retention
from upkeep.tasks import enforce_retention

pytestmark = pytest.mark.django_db
BY_SCOPE = "mode: replace, scope: [Fund]"


def changes():
    rows = find_records(table(), Query(archived=True), SYSTEM)[:50]
    return [each.difference.changes for each in rows]


@pytest.mark.parametrize("how", [BY_SCOPE, "mode: replace"])
@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (
            "Fund,Class,NAV,Status M,A,1.5,Estimate M,B,2.5,Estimate",
            "M,B,2.50,Estimate M,A,1.75,Final",
            [{"NAV": "1.75", "Status": "Final"}, {}],
        ),
        ("Fund,Class,NAV M,A,100 M,B,100", "M,B,100", [None, {}]),
        ("Fund,Class,NAV M,A,100", "M,B,100", [None]),
        ("Fund,Status,NAV M,Estimate,1", "M,Final,2", [{"Status": "Final", "NAV": "2"}]),
        (
            "Date,Fund,Class,NAV 2026-03-02,M,A,1 2026-03-02,M,B,2",
            "2026-03-03,M,A,3",
            [{"Date": "2026-03-03", "NAV": "3"}, None],
        ),
    ],
)
def test_a_row_is_compared_with_the_one_that_took_its_place(how, before, after, expected):
    load(arrive(before), how)
    load(arrive(f"{before.split()[0]} {after}", 1), how)

    assert changes() == expected


def test_it_is_the_next_arrival_that_superseded_it():
    for minute, nav in (0, 1), (2, 3), (1, 2):
        load(arrive(f"Fund,NAV A,{nav}", minute), BY_FUND)

    assert changes() == [{"NAV": "2"}, {"NAV": "3"}]


def test_a_superseded_loads_count_opens_its_rows(admin_client):
    load(arrive("Fund,NAV A,111 B,222"), BY_FUND)
    load(arrive("Fund,NAV A,333", 1), BY_FUND)
    link = f"/data/{table().pk}/?_load={Load.objects.earliest('pk').pk}&archived=all"

    assert link.replace("&", "&amp;") in admin_client.get(f"/data/{table().pk}/loads/").text
    page = admin_client.get(link).text
    assert ("<del>111</del>" in page, "it is current" in page) == (True, True)


def test_loads_are_filtered_by_sender_and_day(admin_client, inbox):
    for day, name in enumerate(["fabrikam", "contoso"]):
        files = {f"{name}.csv": b"Fund,NAV\nA,1"}
        inbox.receive(sender=f"a@{name}.example", at=MONDAY + timedelta(day), attachments=files)
    run_steps("{action: save_emails, with: {mailbox: ops}}", "{action: read_table}", how=BY_FUND)
    api, pk = api_client("read"), table().pk

    for asked, name in ("sender=CONTOSO", "contoso.csv"), ("until=2026-03-02", "fabrikam.csv"):
        page = admin_client.get(f"/data/{pk}/loads/?{asked}").context["page"]
        listed = api.every(f"data-objects/{pk}/loads/?{asked}")
        assert [each.name for each in page] == [each["name"] for each in listed] == [name]


def test_a_filter_that_does_not_apply_is_refused_and_null_is_no_word(admin_client):
    load(arrive("Fund,NAV,Note A,1, B,2,x"))

    reply = admin_client.get(f"/data/{table().pk}/?Fund__gte=A")

    assert (reply.status_code, "There is no filter" in reply.text) == (400, True)
    assert exported(search="null") == []


@pytest.mark.parametrize("in_files", [False, True])
def test_times_sort_and_filter_as_moments(monkeypatch, in_files):
    if in_files:
        keep_in_files(monkeypatch)
    Workspace.current()
    Workspace.objects.update(time_zone="America/New_York")
    load(arrive("Fund,At A,2026-03-03T01:00:00+09:00 B,2026-03-02T22:00:00-08:00"))
    load(arrive("Fund,At C,2026-03-02T23:30:00 D,2026-03-02T10:00:00", 1))

    def funds(**query):
        return "".join(row["Fund"] for row in exported(**query))

    assert funds(sort="At") == "DACB"
    assert funds(filters={"At__date": "2026-03-02"}) == "ACD"
    assert funds(filters={"At__gte": "2026-03-02T16:00:00Z"}) == "ABC"


def test_parquet_has_exact_types_and_the_lineage(tmp_path):
    rows = [{"Code": "007", "NAV": 1.25, "Day": "2026-03-02", "Final": True, "id": "x"}] * 2
    load(arrive(json.dumps(rows), name="nav.json"))
    (tmp_path / "t").write_bytes(b"".join(export(table(), "parquet", SYSTEM)))

    found = duckdb.read_parquet(str(tmp_path / "t")).select("* EXCLUDE (_arrived)").fetchall()

    assert list(map(str, found[0][:5])) == ["007", "1.25", "2026-03-02", "True", "x"]
    assert [row[5:7] for row in found] == [(row["_id"], "nav.json") for row in exported()]


def test_a_lost_snapshot_loses_no_row_and_is_made_again(monkeypatch):
    monkeypatch.setattr(compaction, "DUE_LOADS", 2)
    load(arrive("Fund,NAV A,1 B,2"), BY_FUND)
    load(arrive("Fund,NAV A,3", 1), BY_FUND)
    storages["default"].delete(blobs.name_of(Snapshot.objects.get().blob_id))

    assert (lines(), list(Verification())) == ("A,3 B,2", [])
    compaction.compact(table(), Deadline())
    assert (Snapshot.objects.count(), lines()) == (1, "A,3 B,2")


def test_verify_names_the_load_whose_file_is_lost(monkeypatch):
    keep_in_files(monkeypatch)
    load(arrive("Fund,NAV A,1"))
    storages["default"].delete(blobs.name_of(Load.objects.get().blob_id))

    assert [each["loads"] for each in Verification()] == [[Load.objects.get().pk]]


def test_a_tables_csv_is_what_any_other_rows_would_give(inbox):
    texts = ["=1", "\u00a0@3", "-5", "é", 'a,"[b', "a\nb", "a\rb", "#a", "b\\", None]
    rows = [{"Text": each, "=N": -1.5, "Final": each == "é"} for each in texts]
    load(arrive(json.dumps(rows, separators=",:"), name="=t.json"))
    inbox.receive("-x", attachments={"a b.txt": b"1"}, body=" =2")
    inbox.receive("")
    mail = "{action: save_emails, with: {mailbox: ops, data_object: Mail}}"
    emails = "{action: read_records, with: {data_object: Mail}}"
    run_steps(mail, emails, how="mode: append, when_layout_changes: accept")
    records = find_records(table(), Query(), SYSTEM)

    written = b"".join(export(table(), "csv", SYSTEM))

    expected = b"".join(Records.written(records, "csv", None))
    assert written.replace(b'"#a"', b"#a") == expected
    assert (records.count(), b"'=1,-1.5,False" in written) == (12, True)


def test_any_machine_reads_a_table_and_keeps_no_copy_past_retention(
    either_store, monkeypatch, settings, tmp_path
):
    keep_in_files(monkeypatch)
    load(arrive("Fund,NAV A,old B,old"), BY_FUND)
    load(arrive("Fund,NAV A,older", 1), BY_FUND)
    settings.HOME = tmp_path / "another machine"

    assert (lines(), lines(archived=True)) == ("A,older B,old", "A,old")
    set_retention(table(), 1, False, SYSTEM, confirmed=True)
    enforce_retention()

    assert (lines(), "old" in stored_text()) == ("", False)
    assert not [each for each in (settings.HOME / "cache").rglob("*") if each.is_file()]


def test_tables_get_over_a_store_whose_link_led_elsewhere(monkeypatch, settings, file_store):
    keep_in_files(monkeypatch)
    (link := file_store / "link").symlink_to(real := file_store / "real")
    real.mkdir()
    settings.STORAGES = settings.STORAGES | {
        "default": settings.STORAGES["default"] | {"OPTIONS": {"location": str(link)}}
    }
    link.unlink()
    link.symlink_to(__file__)
    with session() as sql:
        link.unlink()
        link.symlink_to(real)
        with pytest.raises(blobs.StorageDown):  # For which an unattended run waits.
            sql.run(f"FROM read_text('{link}/any')")

    load(arrive("Fund,NAV A,1"))

    assert lines() == "A,1"


def test_an_earlier_moment_is_filtered_by_the_columns_that_it_had(admin_client):
    accept = f"{BY_FUND}, when_layout_changes: accept"
    load(arrive("Fund,NAV,Fee A,9,1 B,10,2"), accept)
    then = {"_as_of": Load.objects.get().loaded_at.isoformat()}
    load(arrive("Fund,NAV,Charge A,TBC,1 B,11,2", 1), accept)
    undo(Load.objects.earliest("pk"), SYSTEM)
    api, pk = api_client("read"), table().pk

    for asked in then | {"NAV__gte": "10"}, then | {"Fee": "2.0"}:
        page = admin_client.get(f"/data/{pk}/", asked)
        listed = list(api.every(f"data-objects/{pk}/records/?{urlencode(asked)}"))
        assert [row["NAV"] for row in exported(filters=asked) + listed] == ["10", "10"]
        assert set(asked) <= set(page.context["filters"].fields)
    with pytest.raises(InvalidInput, match="At that time NAV had no such column as Charge"):
        exported(filters=then | {"Charge": "1"})
