import os
import signal

import pytest

from tests.support.mailing import addresses, set_up_mailing


@pytest.mark.slow
def test_a_mailing_that_is_killed_and_resumed_gives_nobody_two_emails(spark, start_smtp):
    server = start_smtp()
    spark.env["SPARK_LEASE_SECONDS"] = "3"
    set_up_mailing(spark, server.port, 1000)
    process = spark.start("workflow", "run", "Statements")
    # The worst moment: the server has the email, and SPARK has not heard so.
    server.on_message = lambda _: len(server.received) == 500 and os.kill(process.pid, 9)
    assert process.wait(120) == -signal.SIGKILL

    run = spark.json("run", "resume", 1, ok=(1,))

    assert server.recipients == addresses(1000)
    assert "999 sent, 1 uncertain" in run["error"]
    states = {entry["recipient"]: entry["state"] for entry in spark.json("sent")}
    assert states == dict.fromkeys(addresses(1000), "sent") | {addresses(500)[-1]: "uncertain"}
    assert "--send-again" in spark("run", "again", 1, ok=(1,)).stderr

    spark("uncertain", "delivered", 500)

    assert spark.json("run", "resume", 1)["status"] == "succeeded"
    assert len(server.received) == 1000
