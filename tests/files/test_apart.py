import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import psutil
import pytest

from common import fork_server
from common.deadline import Deadline, OutOfTime
from common.errors import InvalidInput
from common.isolated_process import ReaderFailed, ReaderProcess, run_isolated
from tests.support.environment import PROJECT_ROOT
from tests.support.processes import wait_for


def refuses(first):
    print("A library's chatter")
    yield first
    raise InvalidInput("Name a sheet.", field="sheet")


def hangs():
    time.sleep(600)


def crashes():
    yield 1
    os._exit(1)


def hoards():
    yield len(bytearray(1 << 30))


def test_results_and_then_the_readers_own_error_come_back():
    results = run_isolated(refuses, {"a": 1}, deadline=Deadline())

    assert next(results) == {"a": 1}
    with pytest.raises(InvalidInput, match="Name a sheet") as raised:
        next(results)
    assert raised.value.field == "sheet"


def test_a_reader_is_killed_at_the_deadline():
    with pytest.raises(OutOfTime):
        list(run_isolated(hangs, deadline=Deadline(0.3)))


def test_a_crash_does_not_pass_for_the_end():
    with pytest.raises(ReaderFailed):
        list(run_isolated(crashes, deadline=Deadline()))


def test_a_reader_cannot_take_more_than_its_memory():
    with pytest.raises(ReaderFailed, match="too much memory"):
        list(run_isolated(hoards, deadline=Deadline(), memory=500 << 20))


def names_its_process(padding=b""):
    yield os.getpid()
    yield len(padding)


def test_readers_share_a_process_which_ends_with_the_block():
    with ReaderProcess() as process:
        pid, _ = process.run(names_its_process, deadline=Deadline())
        second = list(process.run(names_its_process, bytes(1 << 20), deadline=Deadline()))

    assert second == [pid, 1 << 20]
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_what_a_reader_left_unread_or_broke_does_not_reach_the_next():
    with ReaderProcess() as process:
        abandoned = next(process.run(names_its_process, b"left", deadline=Deadline()))
        with pytest.raises(ReaderFailed):
            list(process.run(crashes, deadline=Deadline()))
        pid, size = process.run(names_its_process, b"x", deadline=Deadline())

    assert (pid != abandoned, size) == (True, 1)


def test_a_request_too_large_for_the_readers_memory_is_a_fault():
    with pytest.raises(ReaderFailed):
        list(run_isolated(names_its_process, bytes(60 << 20), deadline=Deadline(), memory=50 << 20))


def imports(name):
    yield name in sys.modules
    import_module(name)


def starts_a_thread(name):
    yield from imports(name)
    threading.Thread(target=hangs).start()


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere each reader imports its own.")
@pytest.mark.parametrize(
    ("reader", "name", "is_kept"), [(imports, "wave", True), (starts_a_thread, "tabnanny", False)]
)
def test_what_a_reader_imported_is_ready_for_the_next_unless_it_has_threads(reader, name, is_kept):
    found = [list(run_isolated(reader, name, deadline=Deadline())) for _ in range(2)]

    assert found == [[False], [is_kept]]


SEEN = []


def remembers(document):
    SEEN.append(document)
    yield SEEN


def test_no_reader_sees_the_document_of_another():
    def read(number):
        return list(run_isolated(remembers, number, deadline=Deadline()))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, range(12))) == [[[number]] for number in range(12)]


def names_its_family_and_hangs():
    yield os.getpid(), os.getppid()
    hangs()


def _has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_server_is_replaced_and_its_reader_can_still_be_ended():
    orphan = run_isolated(names_its_family_and_hangs, deadline=Deadline())
    pid, server = next(orphan)
    os.kill(server, signal.SIGKILL)

    assert list(run_isolated(remembers, "next", deadline=Deadline())) == [["next"]]
    orphan.close()
    wait_for(lambda: _has_ended(pid))


def test_an_idle_server_ends_and_the_next_reader_gets_another(monkeypatch):
    fork_server.stop()
    with monkeypatch.context() as patch:
        patch.setattr(fork_server, "IDLE_SECONDS", 0.5)
        _, server = next(run_isolated(names_its_family_and_hangs, deadline=Deadline()))

    wait_for(lambda: _has_ended(server))
    assert list(run_isolated(remembers, "next", deadline=Deadline())) == [["next"]]


def test_a_reader_does_not_outlive_a_killed_caller():
    program = f"""
import os
from {__name__} import Deadline, names_its_family_and_hangs, run_isolated
reading = run_isolated(names_its_family_and_hangs, deadline=Deadline())
print(*next(reading), flush=True)
os.kill(os.getpid(), 9)
"""
    caller = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, check=False, cwd=PROJECT_ROOT
    )
    pid, server = caller.stdout.split()

    wait_for(lambda: _has_ended(int(pid)) and _has_ended(int(server)))
