import redis

from tests.support.processes import HOST, free_ports
from tests.support.scaled_stack import redis_server

WAIT = """
name: Wait
trigger: {type: schedule, every: 1s}
steps: [{action: nap, with: {until_file: go}}]
"""


def test_a_worker_outlives_a_restart_of_redis_in_the_middle_of_a_run(spark):
    (port,) = free_ports(1)
    spark.env |= {
        "REDIS_URL": f"redis://{HOST}:{port}/0",
        "SPARK_APPS": "tests.support.plugin",
        "SPARK_LEASE_SECONDS": "10",
    }

    def runs(status):
        assert worker.poll() is None
        return len(spark.sql(f"select id from workflows_run where status = '{status}'"))

    with redis_server(port) as broker, (spark.directory / "log").open("w") as log:
        spark.apply(WAIT)
        spark("workflow", "activate", "Wait")
        worker, _ = (spark.start(role, stdout=log, stderr=log) for role in ("worker", "beat"))
        spark.wait_for(lambda: runs("running"), timeout=120)
        with broker.down():
            spark.wait_for(lambda: "Cannot connect" in (spark.directory / "log").read_text(), 120)
        with redis.Redis(HOST, port) as client:
            spark.wait_for(lambda: "brpop" in {each["cmd"] for each in client.client_list()}, 120)
        (spark.directory / "go").touch()

        spark.wait_for(lambda: runs("succeeded") >= 3, timeout=120)
