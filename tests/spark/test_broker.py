from kombu import Connection

from spark.celery import REDIS_OPTIONS
from tests.support.processes import HOST, free_ports
from tests.support.scaled_stack import redis_server


def test_a_task_can_end_after_its_connection_to_redis_is_gone():
    (port,) = free_ports(1)
    url = f"redis://{HOST}:{port}/0"
    with redis_server(port), Connection(url, transport_options=REDIS_OPTIONS) as broker:
        queue = broker.SimpleQueue("runs")
        queue.channel.do_restore = False
        queue.put("a run")
        message = queue.get(timeout=30)

    message.ack()

    assert message.acknowledged
