import threading

from celery import shared_task

from files.documents import read_due_files

SECONDS_AT_A_TIME = 30
_reading = threading.Lock()


@shared_task(name="files.read_documents")
def read_documents() -> None:
    # One of a worker's threads at most, so that a backlog of documents holds up no run.
    if _reading.acquire(blocking=False):
        try:
            read_due_files(SECONDS_AT_A_TIME)
        finally:
            _reading.release()
