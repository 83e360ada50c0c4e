"""A copy that was begun, is not on record and is not there may have been collected."""

from contextlib import suppress
from unittest.mock import patch

import pytest

from common.errors import RetryableError
from outbound.copying.folder import ServerFolder
from tests.handling.support import activate, latest, nav, run, save, step
from tests.handling.test_digests import NEW, load  # noqa: F401
from tests.handling.test_read_again import EXPORT, copied, copy  # noqa: F401
from tests.support.actors import SYSTEM
from tests.support.workflows import retry_all, stuck
from workflows.handling.attention import dismiss, needing_attention
from workflows.handling.retrying import retry
from workflows.runs.control import cancel, see_through
from workflows.runs.resuming import resume


class Killed(BaseException):
    pass


def after_copying(error):
    create = ServerFolder.create

    def create_and_raise(*given):
        create(*given)
        raise error

    return patch.object(ServerFolder, "create", create_and_raise)


def killed(start=run):
    with after_copying(Killed), suppress(Killed):
        start()


def taken_up(clock):
    clock.shift(600)
    return see_through(latest())


@pytest.fixture(params=["attachment", "replacing", "read again", "export"])
def flow(request, load, copy):  # noqa: F811
    replacing = step("copy_files", folder="out", path="nav.csv", when_name_is_taken="replace")
    steps = {
        "attachment": [save(), copy],
        "replacing": [save(), replacing],
        "read again": [NEW, copy],
        "export": [NEW, EXPORT, copy],
    }
    activate(*steps[request.param])
    load("F1")


def test_it_waits_for_a_person_whose_retry_copies_it(flow, load, clock):  # noqa: F811
    killed()
    assert copied(collect=True) == [["F1"]]

    assert (taken_up(clock).partial, copied()) == (True, [])
    assert "may have been copied" in needing_attention(SYSTEM).get().reason

    load("F2")
    assert [each.status for each in retry_all()] == ["succeeded"]
    assert (copied(collect=True), stuck()) == ([["F1"]], [])
    assert (run().status, copied()) == ("succeeded", [["F2"]])


def test_one_that_is_still_there_needs_nobody(flow, clock):
    killed()

    assert (taken_up(clock).status, copied(), stuck()) == ("succeeded", [["F1"]], [])


def test_a_retry_that_is_killed_asks_again(inbox, copy, clock):  # noqa: F811
    activate(save(), copy)
    inbox.receive(attachments=nav("F1"))

    for start in run, retry_all:
        killed(start)
        assert copied(collect=True) == [["F1"]]
        assert (taken_up(clock).partial, copied()) == (True, [])


@pytest.mark.parametrize("before", [[], [EXPORT]], ids=["attachments", "written files"])
def test_the_next_run_does_not_copy_it_either(load, copy, before):  # noqa: F811
    activate(NEW, *before, copy)
    load("F1")
    killed()
    cancel(latest(), SYSTEM)
    copied(collect=True)
    load("F2")

    assert (run().partial, copied(collect=True)) == (True, [["F2"]])
    assert dismiss(needing_attention(SYSTEM), SYSTEM) == 1
    assert (run().status, copied()) == ("succeeded", [])


def test_nor_does_a_resume_after_the_answer_was_lost(inbox, copy):  # noqa: F811
    activate(save(), copy)
    inbox.receive(attachments=nav("F1"))
    with after_copying(RetryableError("No answer")):
        failed = run()
    copied(collect=True)

    assert (see_through(resume(failed, SYSTEM)).partial, copied()) == (True, [])


@pytest.mark.parametrize("dismissed", [False, True])
def test_the_retry_of_one_export_does_not_copy_another(load, copy, clock, dismissed):  # noqa: F811
    activate(NEW, EXPORT, copy)
    load("F1")
    killed()
    cancel(latest(), SYSTEM)
    load("F2")
    killed()
    assert copied(collect=True) == [["F1"], ["F2"]]
    taken_up(clock)
    first, second = (needing_attention(SYSTEM).filter(pk=e.pk) for e in needing_attention(SYSTEM))

    if dismissed:
        dismiss(first, SYSTEM)
    see_through(*retry(second, SYSTEM))

    assert (copied(), stuck()) == ([["F2"]], [] if dismissed else ["new.csv"])
