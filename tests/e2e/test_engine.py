"""With real Celery workers and beat, on whichever broker the test stack has."""

import random
import signal
import subprocess
import time

import pytest
import redis

from tests.support.mail import make_email

ON_FILE = """
name: On file
trigger: {type: file_received, extension: csv}
steps:
- {action: nap, with: {seconds: NAP}}
- {action: log, with: {message: "{{file}}"}}
"""
LEASE = 2


@pytest.fixture
def spark(spark):
    spark.env |= {"SPARK_APPS": "tests.support.plugin", "SPARK_LEASE_SECONDS": str(LEASE)}
    return spark


def start(spark, *role):
    return spark.start(*role, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def statuses(spark, name="On file"):
    return [row[0] for row in spark.sql(f"select status from workflows_run where name = '{name}'")]


def files_logged(spark):
    return sorted(
        row[0] for row in spark.sql("select message from workflows_logline") if "csv" in row[0]
    )


def import_files(spark, count):
    names = sorted(f"{number}.csv" for number in range(count))
    email = make_email(attachments={name: name.encode() for name in names})
    (spark.directory / "mail.eml").write_bytes(email)
    spark("import", "mail.eml", "--trigger")
    return names


def empty_the_broker(spark):
    if url := spark.env.get("REDIS_URL"):
        with redis.Redis.from_url(url) as broker:
            broker.flushdb()
    for message in spark.home.glob("broker/*/*.msg"):
        message.unlink(missing_ok=True)


def test_smtp_to_schedule_to_file_received_and_email_received(spark):
    address = spark.json("mailbox", "on")["address"]
    spark.apply(ON_FILE.replace("NAP", "0") + """
---
name: Save
trigger: {type: schedule, every: 1s}
steps: [{action: save_emails, with: {mailbox: workspace}}]
---
name: On mail
trigger: {type: email_received, mailbox: workspace, subject_contains: urgent, every: 1h}
steps: [{action: log, with: {message: "{{subject}}"}}]
""")  # fmt: skip
    for name in ("On file", "Save", "On mail"):
        spark("workflow", "activate", name)

    with spark.serve() as server:
        server.send(make_email(attachments={"a.csv": b"1", "b.csv": b"2", "c.pdf": b"3"}), address)
        spark.wait_for(lambda: statuses(spark) == ["succeeded"] * 2)
        server.send(make_email("Urgent", attachments={"d.csv": b"1"}), address)
        spark.wait_for(lambda: statuses(spark) == ["succeeded"] * 3)
        so_far = len(statuses(spark, "Save"))
        spark.wait_for(lambda: statuses(spark, "Save").count("succeeded") > so_far)

    assert files_logged(spark) == ["a.csv", "b.csv", "d.csv"]
    assert statuses(spark, "On mail") == ["succeeded"]


@pytest.mark.slow
def test_200_files_give_200_runs_through_kills_a_freeze_and_an_emptied_broker(spark):
    spark.apply(ON_FILE.replace("NAP", "0.25"))
    spark("workflow", "activate", "On file")
    names, chance = import_files(spark, 200), random.Random(4)
    role = ("worker", "--concurrency", 4)
    start(spark, "beat")

    def started_worker():
        claims = "select sum(attempt) from workflows_run"
        before, worker = spark.sql(claims), start(spark, *role)
        spark.wait_for(lambda: spark.sql(claims) != before)
        return worker

    for kill in range(20):
        worker = started_worker()
        time.sleep(chance.uniform(0, 0.3))
        worker.kill()
        worker.wait()
        if kill == 10:
            empty_the_broker(spark)
    frozen = started_worker()
    frozen.send_signal(signal.SIGSTOP)
    assert "queued" in statuses(spark)
    start(spark, *role)
    time.sleep(LEASE * 2)
    frozen.send_signal(signal.SIGCONT)

    spark.wait_for(lambda: not {"queued", "running"} & set(statuses(spark)), timeout=120)
    assert statuses(spark) == ["succeeded"] * 200
    assert files_logged(spark) == names
    assert spark.sql("select count(*) from workflows_run where attempt > 1")[0][0] >= 10


@pytest.mark.slow
def test_a_run_that_keeps_killing_its_worker_fails_and_its_neighbour_does_not(spark):
    spark.apply(ON_FILE.replace("NAP", "1.5") + """
---
name: Poison
trigger: file_received
steps: [{action: nap, with: {seconds: 0.2}}, {action: crash}]
""")  # fmt: skip
    for name in ("On file", "Poison"):
        spark("workflow", "activate", name)
    import_files(spark, 1)
    workers = [start(spark, "worker")]

    def both_ended():
        if workers[-1].poll() is not None:
            workers.append(start(spark, "worker"))
        return (statuses(spark, "Poison"), statuses(spark)) == (["failed"], ["succeeded"])

    spark.wait_for(both_ended, timeout=90)
    assert "kept killing its worker" in spark("runs").stdout
    assert len(workers) > 1
