"""One deployment from start to stop, since starting it is most of the cost."""

import json
import secrets
import smtplib
from contextlib import nullcontext

import boto3
import pytest
import requests
from cryptography.fernet import Fernet
from moto.server import ThreadedMotoServer

from tests.deployment.compose import ROLES, SERVICES, Containers
from tests.support.mail import make_email
from tests.support.processes import HOST, wait_for
from tests.support.scaled_stack import ScaledStack
from tests.support.session import STACK

SITE = "https://spark.example"
PROXIED = {"Host": "spark.example", "X-Forwarded-Proto": "https"}
MARK = "zqconfidential"
CONTENT = f"Fund,NAV\r\n{MARK},1\r\n".encode()
WORKFLOWS = """
name: Spill
trigger: {type: email_received, mailbox: workspace, every: 1h}
steps: [{action: spill}]
---
name: Refuse
trigger: file_received
steps: [{action: fail, with: {message: "{{subject}} {{from}} {{file}}"}}]
"""


@pytest.fixture
def s3():
    server = ThreadedMotoServer(HOST, 0, verbose=False)
    server.start()
    endpoint = f"http://{HOST}:{server.get_host_and_port()[1]}"
    yield boto3.Session("dummy", "dummy", region_name="us-east-1").client(
        "s3", endpoint_url=endpoint
    )
    server.stop()


@pytest.fixture
def containers(tmp_path, s3):
    dot_env = {
        "SPARK_URL": SITE,
        "SPARK_SECRET_KEY": secrets.token_hex(32),
        "SPARK_VAULT_KEY": Fernet.generate_key().decode(),
        "POSTGRES_PASSWORD": "unused",
        "SPARK_METRICS_TOKEN": "scraper",
        "SPARK_LOG_LEVEL": "DEBUG",
        "SPARK_APPS": "tests.support.plugin tests.deployment.careless",
        "SPARK_STORAGE_URL": f"s3://mail/spark?endpoint_url={s3.meta.endpoint_url}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with (
        nullcontext(STACK) if STACK else ScaledStack() as stack,
        stack.separate_databases() as servers,
        Containers(tmp_path, dot_env, servers) as containers,
    ):
        yield containers


def get(containers, path, headers=None):
    url = f"http://{HOST}:{containers.web_port}{path}"
    return requests.get(url, headers=headers, allow_redirects=False, timeout=60)


def wait_until_healthy(containers, name):
    wait_for(lambda: containers.is_healthy(name), timeout=120, interval=0.5)


def bring_up(containers):
    assert containers.start("migrate").wait(240) == 0
    assert not any(map(containers.is_healthy, ROLES))
    containers.start("web")
    wait_until_healthy(containers, "web")
    assert get(containers, "/healthz").status_code == 503
    for name in set(ROLES) - {"web"}:
        containers.start(name)
    for name in SERVICES.keys() - {"migrate"}:
        wait_until_healthy(containers, name)
    assert get(containers, "/healthz").status_code == 200


def check_tls(containers):
    checked = containers.exec("web", "spark", "check", "--deploy", "--fail-level", "WARNING")
    assert checked == "System check identified no issues (0 silenced)."
    assert get(containers, "/sign-in/").headers["Location"] == f"{SITE}/sign-in/"
    link = containers.exec("beat", "spark", "login")  # Any role's key signs it.
    signed_in = get(containers, link.removeprefix(SITE), PROXIED)
    assert link.startswith(SITE)
    assert [cookie.secure for cookie in signed_in.cookies if cookie.name == "sessionid"] == [True]
    assert "max-age=31536000" in signed_in.headers["Strict-Transport-Security"]


def send_marked_mail(containers, address):
    sender = f"{MARK}@{MARK}.example"
    raw = make_email(MARK, sender, MARK, {f"{MARK}.csv": CONTENT}, message_id=f"<{sender}>")
    with smtplib.SMTP(HOST, containers.smtp_port, "localhost", timeout=60) as smtp:
        smtp.sendmail(sender, [address], raw)


def check_logs(containers, failed_runs):
    logs = "".join(map(containers.log, ROLES))
    entries = [json.loads(line) for line in logs.splitlines()]

    def saying(message):
        return [entry for entry in entries if message in entry["message"]]

    assert MARK not in logs.lower()
    assert len(saying("Delivery accepted")) == len(saying("try later")) == 1
    assert failed_runs <= {entry["run"] for entry in saying("Run started")}
    assert failed_runs == {
        each["run"] for each in saying("Run ended") if each["status"] == "failed"
    }
    (unexpected,) = saying("unexpected error")
    assert unexpected["error"] == "ValueError from KeyError"
    assert unexpected["run"] in failed_runs
    assert failed_runs == {each["run"] for each in saying("Step failed")}
    assert unexpected["traceback"][-2].endswith("in spill")
    assert '"ERROR"' not in containers.log("web")


@pytest.mark.slow
def test_the_roles_save_mail_behind_tls_log_none_of_it_and_stop(containers, s3, tmp_path):
    bring_up(containers)
    check_tls(containers)
    (tmp_path / "workflows.yaml").write_text(WORKFLOWS)
    address = json.loads(containers.exec("web", "spark", "mailbox", "on", "--json"))["address"]
    containers.exec("web", "spark", "workflow", "apply", "workflows.yaml")
    for name in ("Spill", "Refuse"):
        containers.exec("web", "spark", "workflow", "activate", name)
    token = containers.exec("web", "spark", "token", "test")

    def api(path):
        return get(containers, f"/api/v1/{path}", PROXIED | {"Authorization": f"Bearer {token}"})

    def failed_runs():
        return {run["id"] for run in api("runs/").json()["results"] if run["status"] == "failed"}

    with pytest.raises(smtplib.SMTPDataError, match="451"):
        send_marked_mail(containers, address)
    s3.create_bucket(Bucket="mail")
    send_marked_mail(containers, address)
    wait_for(lambda: len(failed_runs()) == 2, timeout=90, interval=0.5)

    (file,) = api("files/").json()["results"]
    assert api(f"files/{file['id']}/download/").content == CONTENT
    assert s3.list_objects_v2(Bucket="mail")["KeyCount"] == 2
    assert api("runs/?limit=1").json()["next"].startswith(f"{SITE}/api/v1/runs/")
    metrics = get(containers, "/metrics", {"Authorization": "Bearer scraper"}).text
    assert "spark_runs_failed_last_hour 2.0" in metrics
    assert MARK not in metrics

    failed = failed_runs()
    for name in ROLES:
        containers.processes[name].terminate()
    assert {name: containers.processes[name].wait(60) for name in ROLES} == dict.fromkeys(ROLES, 0)
    check_logs(containers, failed)
