import base64
import json

import pytest

from tests.outbound.notifications.conftest import KEY
from tests.support.processes import wait_for
from tests.support.web_server import web_server

BROKEN = """
name: NAV
trigger: {type: schedule, every: 1h}
steps: [{action: read_table, with: {path: missing.csv}}]
notify: [{webhook: pager}]
"""
ALLOW_LOOPBACK = "Workspace.current(); Workspace.objects.update(allowed_addresses='127.0.0.1')"


@pytest.mark.slow
def test_a_worker_posts_a_failure_that_came_while_no_server_ran(spark):
    with web_server() as receiver:
        receiver.pages["/in"] = (204, {}, b"")
        spark("shell", "-c", ALLOW_LOOPBACK)
        options = ["--address", f"{receiver.url}/in", "--signing-secret-stdin"]
        spark("connect", "webhook", "pager", *options, stdin=base64.b64encode(KEY).decode())
        spark.apply(BROKEN)
        spark("workflow", "run", "NAV", ok=[1])
        with spark.serve():
            wait_for(lambda: spark.sql("select 1 from outbound_notification where state='sent'"))
        spark("notifications", "send")
        kinds = [json.loads(request.body)["type"] for request in receiver.requests]
    assert kinds == ["webhook.test", "run.failed"]
    assert [each["title"] for each in spark.json("notifications", "list")] == ["NAV failed"]
