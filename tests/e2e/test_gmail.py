import subprocess
from urllib.parse import urlencode

import pytest

from tests.support.google.connecting import NO_WAITING, fill
from tests.support.google.oauth import CLIENT_ID, CLIENT_SECRET, key_file
from tests.support.google.server import ADDRESS, Google


@pytest.mark.slow
def test_gmail_is_connected_and_saved_by_overlapping_runs_with_no_secret_in_the_debug_log(
    spark, certificates
):
    spark.env["SPARK_LOG_LEVEL"] = "DEBUG"
    (spark.directory / "key.json").write_text(key_file())
    with Google(certificates.server) as google:
        google.limits.quota = NO_WAITING
        fill(google.box, 3)
        settings = google.settings | {"ca_certificate": certificates.ca_file}
        options = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
        client = ("--client-id", CLIENT_ID, "--secret-stdin")
        activated = spark("connector", "activate", "gmail", *options, *client, stdin=CLIENT_SECRET)

        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.STDOUT}
        browser = spark.start("connect", "gmail", "ops", **pipes)
        url = next(line for line in browser.stdout if line.startswith(f"{google.url}/auth"))
        reply = google.oauth.consent(url.strip(), ADDRESS)
        connected, _ = browser.communicate(f"http://localhost/?{urlencode(reply)}\n", 120)
        robot = spark("connect", "gmail", "robot", "--key-file=key.json", "--mailbox", ADDRESS)
        google.oauth.access_tokens.clear()
        # Every request now needs a new access token, and each renewal ends the refresh token.
        google.oauth.rotates, google.oauth.lifetime = True, 60
        runs = [spark.start("save-emails", "ops") for _ in range(3)]
        saved = "".join("".join(run.communicate(timeout=120)) for run in runs)

    assert "Connected ops." in connected and "NAV 2" in connected
    assert "Connected robot." in robot.stdout
    assert [run.returncode for run in runs] == [0, 0, 0], saved
    assert len(spark.export("Emails - Gmail (ops@fund.example)")) == 3
    shown = connected + saved + activated.stderr + robot.stdout + robot.stderr
    assert "Run started" in shown and "WARNING google" not in shown
    hidden = [*google.oauth.secrets, reply["code"], "PRIVATE KEY"]
    assert not [secret for secret in hidden if secret[-20:] in shown]
