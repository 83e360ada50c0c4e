"""The long-running processes: web, smtp, worker and beat."""

import asyncio
import errno
import logging
import socket
import sys
import threading
from collections.abc import Sequence
from importlib import import_module

from django.conf import settings
from django.urls import reverse

from common import registry
from common.errors import SparkError
from core import background
from core.background import CLOCK_QUEUE, Repeating
from monitoring.health.check import keep_checking
from spark.celery import app
from spark.serving import shutdown
from spark.serving.probe import pulse_file
from tables.storage.session import CACHE_SECONDS, clear_caches
from workflows.models import Queue


def bind(host: str, port: int, option: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=512)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SparkError(
                f"Port {port} on {host} is taken. Stop what uses it, or give another {option}."
            ) from None
        raise SparkError(f"Cannot listen on port {port} of {host}: {error.strerror}.") from None


logger = logging.getLogger(__name__)

# How many tasks of each queue a worker does at once.
SLOTS = {Queue.RUNS.value: 8, Queue.DRY_RUNS.value: 4, Queue.BACKFILLS.value: 2, CLOCK_QUEUE: 2}
QUEUES = list(SLOTS)
# What must be alive, besides the web server that answers, for SPARK to be healthy.
NEEDED = ["beat", "smtp", *(f"worker:{queue}" for queue in QUEUES)]


def load_all() -> None:
    """What several roles would each load, for a parent that is about to fork them."""
    registry.fill()
    app.loader.import_default_modules()
    for name in ("celery.apps.beat", "celery.apps.worker", "celery.bin.celery"):
        import_module(name)
    import_module("spark.serving.worker")
    reverse("home")


def web(listener: socket.socket) -> None:
    from spark.serving.web import serve

    _begin("web")
    serve(listener)


def smtp(listener: socket.socket) -> None:
    from ingestion.mailbox.smtp import drain, listen

    async def serve() -> None:
        stopped, loop = asyncio.Event(), asyncio.get_running_loop()
        server = await listen(listener)
        shutdown.on_stop(lambda: loop.call_soon_threadsafe(stopped.set))
        _keep_beating("smtp", ["smtp"])
        await stopped.wait()
        await drain(server, shutdown.DRAIN_SECONDS)

    _begin("smtp")
    asyncio.run(serve())


def worker(queues: Sequence[str], concurrency: int | None) -> None:
    from spark.serving.worker import work

    slots = {queue: concurrency or SLOTS[queue] for queue in queues}
    _keep_own_logging_and_title()
    _begin("worker")
    work(slots, lambda: _keep_beating("worker", [f"worker:{queue}" for queue in queues]))


def beat() -> None:
    from celery import signals

    def ready(**_: object) -> None:
        shutdown.on_stop(sys.exit)
        _keep_beating("beat", ["beat"])

    _keep_own_logging_and_title()
    signals.beat_init.connect(ready, weak=False)
    _begin("beat")
    app.start(["--quiet", "beat"])


def log_what_python_would_print() -> None:
    """Warnings and uncaught exceptions can quote mail, so they too go through the log's format."""
    logging.captureWarnings(True)
    sys.excepthook = lambda _, error, __: logger.critical("The process failed.", exc_info=error)
    threading.excepthook = lambda of: logger.error("A thread failed.", exc_info=of.exc_value)


def _begin(role: str) -> None:
    registry.fill()  # Before any thread, and before a request has to wait for it.
    log_what_python_would_print()
    logger.info("Starting %s", role)
    keep_checking()


def _keep_beating(role: str, names: Sequence[str]) -> None:
    def pulse() -> None:
        background.beat(*names)
        pulse_file(settings.HOME, role).touch()

    Repeating(pulse, background.EVERY.total_seconds()).start()
    # Each machine has its own, and must lose what has been deleted.
    Repeating(clear_caches, CACHE_SECONDS, at_once=False).start()


def _keep_own_logging_and_title() -> None:
    from celery import platforms, signals

    platforms._setproctitle = None
    signals.setup_logging.connect(lambda **_: None, weak=False)
