"""A bare `spark worker`, on whichever broker the test stack has."""

import subprocess

import pytest

from spark.serving.roles import SLOTS
from tests.support.mail import make_email

WORKFLOWS = """
name: Backfill
steps:
- {action: nap, with: {until_file: never}}
- {action: save_all_emails, with: {mailbox: workspace}}
---
name: Slow
steps: [{action: nap, with: {until_file: go}}, {action: log, with: {message: Slept}}]
---
name: On file
trigger: file_received
steps: [{action: log, with: {message: Seen}}]
---
name: Timed
trigger: {type: schedule, every: 1s}
steps: [{action: log, with: {message: Due}}]
"""


@pytest.fixture
def spark(spark):
    # So long a lease that nothing here can be the work of its running out.
    spark.env |= {"SPARK_APPS": "tests.support.plugin", "SPARK_LEASE_SECONDS": "3600"}
    spark("mailbox", "on")
    spark.apply(WORKFLOWS)
    return spark


def start(spark, *role):
    return spark.start(*role, stdout=subprocess.DEVNULL, stderr=None)


def queue(spark, name, times=1, dry_run=False):
    script = f"""
from workflows.definitions.versions import workflow_named
from workflows.runs.starting import start_by_hand
from core.accounts.actor import Actor
for _ in range({times}):
    start_by_hand(workflow_named({name!r}), {{}}, Actor.system(), dry_run={dry_run})
"""
    spark("shell", "--no-imports", "--command", script)


def count(spark, name, status):
    query = f"select count(*) from workflows_run where name = '{name}' and status = '{status}'"
    return spark.sql(query)[0][0]


def wait_for(spark, name, status, number):
    spark.wait_for(lambda: count(spark, name, status) == number, timeout=90)


@pytest.mark.slow
def test_full_queues_hold_up_no_other(spark):
    spark("workflow", "activate", "On file")
    start(spark, "worker")
    start(spark, "beat")
    queue(spark, "Backfill", times=100)
    wait_for(spark, "Backfill", "running", SLOTS["backfills"])

    (spark.directory / "mail.eml").write_bytes(make_email(attachments={"nav.csv": b"1"}))
    spark("import", "mail.eml", "--trigger")
    wait_for(spark, "On file", "succeeded", 1)

    queue(spark, "Slow", times=100)
    wait_for(spark, "Slow", "running", SLOTS["runs"])
    queue(spark, "Timed", dry_run=True)
    wait_for(spark, "Timed", "succeeded", 1)
    spark("workflow", "activate", "Timed")
    wait_for(spark, "Timed", "queued", 1)  # The clock has started it.

    assert count(spark, "Backfill", "running") == SLOTS["backfills"]
    assert count(spark, "Slow", "running") == SLOTS["runs"]


@pytest.mark.slow
def test_a_stopped_worker_hands_its_runs_back_and_none_counts_a_crash(spark):
    queue(spark, "Slow", times=2)
    # The second is suspected of killing workers, so it gets a process of its own.
    spark.sql("update workflows_run set stalls = 2 where id = 2")
    state = "select status, stalls from workflows_run order by id"
    worker = start(spark, "worker")
    wait_for(spark, "Slow", "running", 2)

    worker.terminate()

    assert worker.wait(60) == 0
    wait_for(spark, "Slow", "queued", 2)
    (spark.directory / "go").touch()
    start(spark, "worker")
    wait_for(spark, "Slow", "succeeded", 2)
    assert spark.sql(state) == [("succeeded", 0), ("succeeded", 2)]
