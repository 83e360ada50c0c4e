import json
import signal
import stat

import pytest

from tests.support.mail import make_email
from tests.support.saving import MONDAY


def fill(account, count, size=10):
    for number in range(count):
        files = {"nav.csv": b"%d," % number * size}
        account.deliver(make_email(f"NAV {number}", attachments=files), MONDAY)


def assert_each_saved_once(spark, count):
    saved = spark.export("Mail", "--files", "out")
    assert sorted(record["subject"] for record in saved) == sorted(f"NAV {n}" for n in range(count))
    for record in saved:
        (file,) = record["attachments"]
        data = (spark.directory / "out" / file["path"]).read_bytes()
        assert (len(data), data.split(b",")[0]) == (file["size"], record["subject"][4:].encode())
    assert spark.sql("select count(*) from files_file") == [(count,)]


def test_first_use_from_connecting_to_exporting(unused_spark, imap_account):
    spark = unused_spark
    fill(imap_account, 1)
    spark("--help")
    assert not spark.home.exists()
    for racing in [spark.start("runs") for _ in range(2)]:
        assert racing.wait() == 0

    spark.connect(imap_account)
    result = spark.json("save-emails", "ops")

    assert result["emails"] == [
        {
            "id": 1,
            "subject": "NAV 0",
            "from": "Fabrikam <nav@fabrikam.example>",
            "received": "2026-03-02T06:00:00Z",
            "attachments": ["nav.csv"],
        }
    ]
    assert spark.export(result["data_object"])[0]["subject"] == "NAV 0"
    for path in (path for path in spark.home.rglob("*") if path.is_file() and path.stat().st_size):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600, path
        assert imap_account.password.encode() not in path.read_bytes()


def test_errors_are_sentences_with_the_right_status(spark):
    unknown = spark("save-emails", "nowhere", ok=(1,))
    usage = spark("save-emails", "ops", "--received-from", "3/4/26", ok=(2,))

    assert unknown.stderr == "Error: There is no mailbox named 'nowhere'. Mailboxes: workspace.\n"
    assert usage.stderr == "Error: received_from: '3/4/26' is not a day. Write it as 2026-03-02.\n"


def test_two_overlapping_runs_save_each_email_once(spark, imap_account, start_proxy):
    fill(imap_account, 60, size=1000)
    proxy = start_proxy(imap_account.imap_port, stall_after=20_000)
    spark.connect(imap_account, port=proxy.port)
    command = ("save-emails", "ops", "--all", "--data-object", "Mail", "--json")
    proxy.sent.clear()

    runs = [spark.start(*command) for _ in range(2)]
    spark.wait_for(lambda: proxy.sent.count(b"BODY.PEEK[]") == 2)
    proxy.resume()
    results = [json.loads(run.communicate()[0]) for run in runs]

    assert sum(len(result["emails"]) for result in results) == 60
    assert sum(result["already_saved"] for result in results) == 60
    assert_each_saved_once(spark, 60)


@pytest.mark.slow
def test_kill_9_in_mid_run_then_a_rerun(spark, imap_account, start_proxy):
    fill(imap_account, 50, size=200_000)
    proxy = start_proxy(imap_account.imap_port, stall_after=30_000_000)
    spark.connect(imap_account, port=proxy.port)
    command = ("save-emails", "ops", "--all", "--data-object", "Mail")

    killed = spark.start(*command)
    assert proxy.stalled.wait(60)
    # The download is ahead of the commits.
    spark.wait_for(lambda: spark.sql("SELECT id FROM records_savedemail"))
    killed.send_signal(signal.SIGKILL)
    killed.wait()
    proxy.resume()
    rerun = spark.json(*command)

    assert 0 < rerun["already_saved"] < 50
    assert_each_saved_once(spark, 50)


def test_a_workflow_runs_without_a_server(spark, imap_account):
    fill(imap_account, 2)
    spark.connect(imap_account)
    spark.apply("name: Save\nsteps: [{action: save_all_emails, with: {mailbox: ops}}]")

    run = spark.json("workflow", "run", "Save")

    assert (run["workflow"], run["status"], run["steps"][0]["rows"]) == ("Save", "succeeded", 2)
    assert spark.json("runs") == [run]
