import os
import signal
import socket
import subprocess
from urllib.request import HTTPCookieProcessor, build_opener

import pytest

from tests.monitoring.today.support import states_on
from tests.support.mail import make_email
from tests.support.processes import free_ports


@pytest.fixture
def spark(spark):
    spark.popen = subprocess.Popen  # These are about which process starts and ends which.
    return spark


def children_of(process):
    listing = subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True, text=True)
    return [int(pid) for pid in listing.stdout.split()]


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_a_schedule_saves_mail_sent_by_smtp_and_all_stops_together(spark, stop):
    address = spark.json("mailbox", "on")["address"]
    spark.apply(
        "name: Save\ntrigger: {type: schedule, every: 1s}\n"
        "steps: [{action: save_emails, with: {mailbox: workspace}}]"
    )
    spark("workflow", "activate", "Save")

    with spark.serve() as server:
        server.send(make_email(attachments={"nav.csv": b"1"}), address)
        spark.wait_for(lambda: spark.sql("select 1 from files_file"))
        children = children_of(server.process)
        os.killpg(server.process.pid, stop)
        server.process.wait(30)

        assert len(children) == 5
        spark.wait_for(lambda: not any(map(is_running, children)))
    assert "Traceback" not in server.log.read_text()


@pytest.mark.slow
def test_a_child_that_is_killed_as_it_starts_is_started_again_and_one_that_fails_is_not(spark):
    (spark.directory / "unlucky.py").write_text(
        "import os, signal, sys\n"
        "from celery import signals\n"
        "@signals.beat_init.connect\n"
        "def fail(**_):\n"
        "    with open('starts', 'a') as starts:\n"
        "        earlier = starts.tell()\n"
        "        starts.write('x')\n"
        "    if earlier < 2:\n"
        "        os.kill(os.getpid(), [signal.SIGKILL, signal.SIGTERM][earlier])\n"
        "    sys.exit(3)\n"
    )
    spark.env["SPARK_APPS"] = "unlucky"
    spark.env["PYTHONPATH"] = f"{spark.directory}:{spark.env.get('PYTHONPATH', '')}"
    port, smtp_port = free_ports(2)

    said = spark("serve", "--port", port, "--smtp-port", smtp_port, ok=(1,)).stderr

    assert [line for line in said.splitlines() if "`spark" in line] == [
        "`spark beat` ended with signal 9, and is being started again.",
        "`spark beat` ended with status 0, and is being started again.",
        "Error: `spark beat` ended with status 3 before it was up. Mend what it says above.",
    ]


def test_a_taken_port_is_named(spark):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = spark("serve", "--port", free_ports(1)[0], "--smtp-port", port, ok=(1,))

    assert f"Port {port} on 127.0.0.1 is taken" in result.stderr


@pytest.mark.slow
def test_the_demo_saves_its_mail_and_prints_a_link_that_signs_in(unused_spark):
    port, smtp_port = free_ports(2)
    demo = unused_spark.start("demo", "--port", port, "--smtp-port", smtp_port, "--home", "demo")

    printed = ""
    while "Sign in:" not in printed:
        printed += next(demo.stdout)
    link = printed.split()[-1]

    loaded, corrected = printed.split("After the correction")
    assert all(figure in loaded for figure in ("98.7705", "1239000.00", "928511.25"))
    assert "98.7750" in corrected
    assert "fell by 90.00%" in corrected
    browser = build_opener(HTTPCookieProcessor())
    assert b"Corrected NAV pack" in browser.open(link).read()
    today = browser.open(f"http://127.0.0.1:{port}/today/").read().decode()
    assert states_on(today) == ["Missing", "Arrived", "Arrived late"]
    assert browser.open(f"http://127.0.0.1:{port}/static/spark/icon.svg").status == 200
    assert not unused_spark.home.exists()
