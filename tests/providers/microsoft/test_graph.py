from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.db import connection as database

from common.deadline import Deadline, OutOfTime
from providers.microsoft import graph as client
from providers.microsoft.graph import Call, Graph, path_of
from tests.providers.contract import add
from tests.support.microsoft.connecting import connect
from tests.support.microsoft.wire import error
from vaults.errors import Unreachable
from vaults.models import Connection
from vaults.registry import Use

INBOX = Call("/me/mailFolders/inbox")


def opened(name="ops", seconds=60):
    return closing(Graph(Connection.objects.get(name=name), Use(Deadline(seconds))))


def in_parallel(work, names):
    def run(name):
        with closing(database), opened(name) as graph:
            return work(graph)

    with ThreadPoolExecutor(len(names)) as pool:
        return list(pool.map(run, names))


def test_retry_after_holds_back_every_worker_until_its_deadline(microsoft, outlook):
    microsoft.on("/inbox", error(429, "TooManyRequests", "90.128"), times=1)
    microsoft.take_counts()

    for _ in range(2):
        with opened(seconds=0.5) as graph, pytest.raises(OutOfTime):
            graph.ask(INBOX)

    assert microsoft.take_counts() == (1, 1)


def test_a_pause_of_hours_ends_the_run(microsoft, outlook):
    microsoft.on("/inbox", error(429, "TooManyRequests", "7200"))

    with opened() as graph, pytest.raises(Unreachable, match="pause of 7200 seconds") as fault:
        graph.ask(INBOX)
    assert fault.value.wait == 7200


def test_downloads_do_not_run_far_ahead_of_their_reader(microsoft, outlook, monkeypatch):
    monkeypatch.setattr(client, "BYTES_A_ROUND", 10)
    calls = [Call(path_of("me", "messages", add(outlook, "NAV").id, "$value")) for _ in range(20)]
    microsoft.take_counts()

    with opened() as graph:
        replies = graph.each(calls)
        next(replies)
        assert microsoft.take_counts()[0] <= 4
        assert [reply.ok for reply in replies] == [True] * 19


def test_calls_that_a_batch_does_not_answer_are_sent_singly(microsoft, outlook):
    microsoft.on("$batch", error(400, "BadRequest"))

    with opened() as graph:
        assert [reply.ok for reply in graph.each([INBOX] * 5, batch=True)] == [True] * 5


@pytest.mark.django_db(transaction=True)
def test_workers_share_four_requests_at_once_across_connections(microsoft, outlook):
    connect(microsoft, "twin")
    microsoft.graph.latency = 0.01

    def work(graph):
        return all(r.ok for batch in (False, True) for r in graph.each([INBOX] * 12, batch=batch))

    assert in_parallel(work, ["ops", "twin", "ops"]) == [True] * 3
    assert microsoft.graph.most_at_once == 4


@pytest.mark.django_db(transaction=True)
def test_workers_that_renew_at_once_keep_the_newest_refresh_token(microsoft):
    microsoft.login.lifetime = 200  # Short enough to be renewed at each use.
    connect(microsoft)
    before = len(microsoft.login.redeemed)

    in_parallel(lambda graph: graph.get(INBOX), ["ops"] * 4)

    *used, newest = microsoft.login.refresh_tokens
    assert microsoft.login.redeemed == used and len(used) == before + 4
    assert newest in Connection.objects.get().secret["cache"]
