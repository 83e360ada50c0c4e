import gzip
import os
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from unittest.mock import patch

import pytest
from django.core.files.storage import storages
from django.db import connection
from django.utils import timezone

from common.errors import SparkError
from files.models import Label, RemovalPause
from files.store import blobs
from monitoring.health.alarms import all_alarms
from monitoring.models import HealthCheck
from records.models import SavedEmail
from tests.support.actors import SYSTEM
from tests.support.mail import make_email
from tests.support.saving import save_emails
from tests.upkeep.backup.sample import inside
from tests.upkeep.backup.test_round_trip import CHANGED
from upkeep import tasks
from upkeep.backup import folder, incremental, rows
from upkeep.backup.archive import Unusable
from upkeep.backup.create import back_up
from upkeep.deletion import delete_email

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def root(settings, tmp_path):
    settings.HOME = tmp_path / "home"
    (settings.HOME / "exchange").mkdir(parents=True)
    return tmp_path / "backups"


def add(root, keep=30, **options):
    return incremental.back_up_into(root, SYSTEM, keep=keep, **options)


def receive(inbox, subject, data):
    inbox.receive(subject, attachments={"a.bin": data})
    save_emails()
    return blobs.name_of(blobs.sha256_of(data))


def latest(root):
    return folder.backups_in(root)[-1]


def check_all(root):
    return [each.check_whole() for each in folder.backups_in(root)]


def test_a_second_backup_reads_and_writes_only_the_new_files(inbox, root, settings):
    receive(inbox, "Old", os.urandom(500_000))
    (settings.HOME / "exchange/out.bin").write_bytes(os.urandom(500_000))
    first = add(root)
    receive(inbox, "New", b"new")

    with (
        patch.object(incremental, "fault_of", wraps=blobs.fault_of) as read,
        patch.object(incremental, "_write_file", side_effect=AssertionError),
    ):
        second = add(root)

    assert (read.call_count, second.emails, second.stored_files) == (2, 2, 4)
    assert second.bytes_written < first.bytes_written / 50 and check_all(root) == [0, 0]
    assert {stat.S_IMODE(each.stat().st_mode) for each in root.rglob("*")} == {0o600, 0o700}


def test_a_changed_row_leaves_the_other_batches_as_they_were():
    Label.objects.bulk_create(Label(name=f"Label {number}") for number in range(3000))
    before = set(rows.batches_of(Label, 2000))

    Label.objects.filter(name="Label 10").delete()
    Label.objects.filter(name="Label 1500").update(name="Renamed at some length")

    assert len(before) > 15 and len(set(rows.batches_of(Label, 2000)) - before) <= 6


def backed_up_and_deleted(inbox, root, content):
    """Gives the folder's copy of the file. Another email stays."""
    gone = root / "files" / receive(inbox, "Zebra", content)
    receive(inbox, "Stays", b"stays")
    add(root)
    delete_email(SavedEmail.objects.get(subject="Zebra"), SYSTEM)
    tasks.tidy()
    return gone


def test_what_was_deleted_leaves_the_folder_with_the_last_backup_that_had_it(inbox, root):
    gone = backed_up_and_deleted(inbox, root, b"secret")

    def has_traces():
        batches = (gzip.decompress(each.read_bytes()) for each in root.glob("rows/??/*"))
        return gone.exists(), any(b"Zebra" in each for each in batches)

    assert (add(root, keep=2).backups_deleted, has_traces()) == (0, (True, True))
    assert check_all(root) == [0, 0]
    assert (add(root, keep=2).backups_deleted, has_traces()) == (1, (False, False))
    assert check_all(root) == [0, 0]


def test_an_altered_part_stops_a_restore_and_the_next_backup_mends_it(inbox, root):
    name = receive(inbox, "NAV", b"1,2")
    add(root)
    (root / "files" / name).write_bytes(b"1,3")
    with pytest.raises(Unusable, match=name):
        check_all(root)
    (root / "rows" / blobs.name_of(latest(root).contents.rows["files_blob"][0])).write_bytes(b"")

    assert (add(root).parts_mended, check_all(root)) == (2, [0, 0])


def test_parts_that_rot_without_a_sign_are_found_by_a_check_or_in_their_turn(
    inbox, root, monkeypatch
):
    def after_rot(names, **options):
        for name in names:
            (root / "files" / name).write_bytes(b"rot")
        os.utime(latest(root).path, (time.time() + 60,) * 2)  # As if none was touched since.
        return add(root, **options).parts_mended

    monkeypatch.setattr(incremental, "SHARES", 2)
    one_of_each_share = [receive(inbox, "NAV", b"1"), receive(inbox, "Fees", b"2")]
    add(root)

    assert after_rot(one_of_each_share, check=True) == 2
    assert (after_rot(one_of_each_share), after_rot([]), check_all(root)) == (1, 1, [0] * 4)


def test_on_a_full_disk_keeping_fewer_makes_room(inbox, root):
    gone = backed_up_and_deleted(inbox, root, b"large")
    add(root)

    with (
        patch.object(incremental, "_add", side_effect=OSError(28, "No space left")),
        pytest.raises(SparkError, match="keep fewer"),
    ):
        add(root, keep=1)

    assert (gone.exists(), latest(root).number, check_all(root)) == (False, 2, [0])


def test_a_damaged_backup_costs_no_other(inbox, root):
    receive(inbox, "NAV", b"1,2")
    add(root)
    add(root)
    first, second = folder.backups_in(root)
    second.path.write_bytes(second.path.read_bytes()[:-9])

    add(root)

    with pytest.raises(Unusable, match="is damaged"):
        second.manifest()
    assert first.check_whole() == folder.backups_in(root)[-1].check_whole() == 0


def test_a_backup_that_is_cut_short_leaves_none_and_the_next_goes_on(inbox, root):
    receive(inbox, "NAV", os.urandom(500_000))
    full = OSError(28, "No space left on device")
    add(root)
    receive(inbox, "More", os.urandom(500_000))
    with (
        patch.object(incremental, "appearing_whole", side_effect=full),
        pytest.raises(SparkError, match="No space left"),
    ):
        add(root, keep=1)

    assert check_all(root) == [0]
    assert add(root).bytes_written < 50_000 and check_all(root) == [0, 0]


def test_a_file_that_the_store_has_lost_is_reported_unless_the_folder_has_it(inbox, root):
    known = receive(inbox, "Old", b"old")
    add(root)
    for name in (known, receive(inbox, "New", b"new")):
        storages["default"].delete(name)

    assert (add(root).files_left_out, check_all(root)) == (1, [0, 1])


def test_only_a_folder_of_its_own_is_used(root, settings, tmp_path):
    add(root)
    (tmp_path / "other/files").mkdir(parents=True)
    for place, why in {
        settings.HOME / "exchange/backups": "Workflows can reach",
        tmp_path / "other": "holds other files",
        tmp_path / "unmounted/backups": "no folder",
    }.items():
        with pytest.raises(SparkError, match=why):
            add(place)
    with folder.reading(root), pytest.raises(SparkError, match="is using"):
        add(root)

    HealthCheck.objects.all().delete()  # As in an empty home, started with the same settings.
    with pytest.raises(SparkError, match="another installation"):
        add(root, keep=1)
    assert check_all(root) == [0]


def alarm():
    return next((f"{e.title}. {e.detail}" for e in all_alarms() if e.kind == "backup"), "")


def test_the_schedule_makes_one_a_day_and_an_alarm_tells_when_it_does_not(
    root, settings, time_machine, tmp_path
):
    def after(**passed):
        time_machine.shift(timedelta(**passed))
        tasks.back_up()
        return len(folder.backups_in(root))

    time_machine.move_to(timezone.now().replace(hour=9))
    assert alarm() == ""
    settings.BACKUP_FOLDER, settings.BACKUP_HOURS = root, 24
    assert "No backup has been made yet" in alarm()
    assert (after(hours=0), after(hours=10), after(hours=5), alarm()) == (1, 1, 2, "")

    time_machine.shift(timedelta(hours=31))
    back_up(tmp_path / "elsewhere.tar", SYSTEM)
    assert "The backup is overdue" in alarm()
    with patch.object(incremental, "_add", side_effect=OSError(28, "No space left")):
        assert after(hours=0) == 2 and "No space left" in alarm()

    assert (after(minutes=5), after(minutes=11), alarm()) == (2, 3, "")


def test_a_fault_amid_the_rows_of_a_busy_database_reaches_the_alarm(root, settings, monkeypatch):
    def work():
        Label.objects.create(name="Meanwhile")
        connection.close()

    def packed(batch):
        if b"Label 1" not in batch:
            return gzip.compress(batch)
        with ThreadPoolExecutor(1) as other:
            other.submit(work).result()
        raise OSError(28, "No space left")

    Label.objects.bulk_create(Label(name=f"Label {number}") for number in range(500))
    settings.BACKUP_FOLDER, settings.BACKUP_HOURS = root, 24
    monkeypatch.setattr(incremental, "BATCH_BYTES", 500)
    monkeypatch.setattr(rows, "packed", packed)

    tasks.back_up()

    assert "No space left" in alarm() and not RemovalPause.objects.exists()


def test_backups_by_cron_can_be_watched_too(root, settings, time_machine, tmp_path):
    settings.BACKUP_HOURS = 1
    back_up(tmp_path / "one.tar", SYSTEM)
    assert alarm() == ""

    time_machine.move_to(timezone.now() + timedelta(hours=2, minutes=1))

    assert "The backup is overdue" in alarm()


@pytest.mark.slow
def test_each_backup_in_a_folder_restores_whole_and_the_new_home_goes_on_there(
    old, spark, new_installation, tmp_path
):
    root, key = tmp_path / "backups", ("--vault-key-file", old.home / "vault-key")
    (old.home / "exchange").mkdir(exist_ok=True)
    (note := old.home / os.fsdecode(b"exchange/caf\xe9.txt")).write_text("first")
    first = old.json("backup", "--incremental", root)
    note.write_text("later")
    (tmp_path / "new.eml").write_bytes(make_email("New", attachments={"new.csv": b"1"}))
    old("import", tmp_path / "new.eml")
    old("backup", "--incremental", root)
    assert "another installation" in spark("backup", "--incremental", root, ok=[2]).stderr

    spark("restore", root, *key)

    before, after = inside(old, "every_row()"), inside(spark, "every_row()")
    for table in before.keys() - CHANGED:
        assert after[table] == before[table], table
    assert (spark.home / "exchange" / note.name).read_text() == "later"
    spark("verify")
    assert spark.json("backup", "--incremental", root)["emails"] == first["emails"] + 1
    earlier = new_installation()
    assert earlier.json("restore", first["backup"], *key)["emails"] == first["emails"]
    assert (earlier.home / "exchange" / note.name).read_text() == "first"


@pytest.mark.slow
def test_a_rotten_file_or_a_lost_mark_does_not_cost_the_whole_folder(old, spark, tmp_path):
    made = old.json("backup", "--incremental", root := tmp_path / "backups")
    ((sha256,),) = old.sql("SELECT blob_id FROM files_file WHERE name = 'nav.csv'")
    (root / "files" / blobs.name_of(sha256)).write_bytes(b"rot")
    (root / folder.MARK).unlink()
    assert "--without-damaged-files" in spark("restore", root, ok=[1]).stderr

    restored = spark.json("restore", root, "--without-damaged-files")

    assert (restored["emails"], restored["files_left_out"]) == (made["emails"], 1)
    (problem,) = spark.json("verify", ok=[1])["problems"]
    assert (problem["sha256"], problem["problem"]) == (sha256, "missing")


@pytest.mark.slow
def test_serve_makes_the_scheduled_backup(spark, tmp_path):
    spark.env["SPARK_BACKUP_FOLDER"] = str(root := tmp_path / "backups")
    long_ago = "'upkeep.back_up', '2020-01-01 00:00:00'"  # Or its first turn is in a minute.
    spark.sql(f"INSERT INTO core_periodictask (name, called_at) VALUES ({long_ago})")

    with spark.serve():
        spark.wait_for(lambda: folder.backups_in(root), timeout=120)

    assert check_all(root) == [0]
