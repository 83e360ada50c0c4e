from tests.support.mail import make_email
from tests.support.microsoft.login import CLIENT_ID, CLIENT_SECRET, TENANT
from tests.support.microsoft.server import Microsoft
from tests.support.saving import MONDAY


def test_activate_connect_save_and_be_revoked_with_no_secret_in_the_debug_log(spark, certificates):
    spark.env["SPARK_LOG_LEVEL"] = "DEBUG"
    with Microsoft(certificates.server) as microsoft:
        microsoft.box.add(make_email("March NAV"), MONDAY)
        activated = spark(
            *("connector", "activate", "microsoft", "--client-id", CLIENT_ID, "--tenant", TENANT),
            *("--login-endpoint", microsoft.url, "--graph-endpoint", microsoft.url),
            *("--ca-certificate", microsoft.ca_file, "--secret-stdin"),
            *("--app-only-mailboxes", "ops@fund.example"),
            stdin=CLIENT_SECRET,
        )
        connected = spark("connect", "microsoft", "ops")
        app_only = ("--sign-in", "app-only", "--shared-mailbox", "ops@fund.example")
        unattended = spark("connect", "microsoft", "robot", *app_only)
        saved = spark("save-emails", "ops")
        microsoft.login.revoke()
        refused = spark("save-emails", "ops", ok=[1])

    assert "http://localhost:8000/connect/microsoft/reply/" in activated.stdout
    assert "enter the code FUND1234" in connected.stderr
    assert "March NAV" in connected.stdout and "March NAV" in unattended.stdout
    assert "Connect again" in refused.stdout + refused.stderr
    (record,) = spark.export("Emails - Outlook (ops@fund.example)")
    assert (record["subject"], record["connector"]) == ("March NAV", "Microsoft 365")
    runs = (activated, connected, unattended, saved, refused)
    shown = "".join(run.stdout + run.stderr for run in runs)
    assert not any(secret in shown for secret in [CLIENT_SECRET, *microsoft.login.issued])
