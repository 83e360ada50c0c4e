import asyncio
import signal
import socket
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from celery.exceptions import SecurityWarning
from django.conf import settings

from core import heartbeats
from core.background import Repeating
from core.wake import CLOCK_QUEUE
from monitoring.health.check import keep_checking
from spark.celery import app
from workflows.engine.sweeper import sweep
from workflows.models import Queue

QUEUES = [*Queue.values, CLOCK_QUEUE]
# What must be alive, besides the web server that answers, for SPARK to be healthy.
NEEDED = ["beat", "smtp", *(f"worker:{queue}" for queue in QUEUES)]


def web(listener: socket.socket) -> None:
    import waitress
    from django.core.wsgi import get_wsgi_application

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    proxy = {"trusted_proxy": settings.TRUSTED_PROXY, "trusted_proxy_headers": "x-forwarded-for"}
    options: dict[str, Any] = proxy if settings.TRUSTED_PROXY else {}
    keep_checking()
    waitress.serve(get_wsgi_application(), sockets=[listener], threads=8, ident="SPARK", **options)


def smtp(listener: socket.socket) -> None:
    from ingestion.mailbox.smtp import listen

    async def serve() -> None:
        stopped = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
        server = await listen(listener)
        heartbeats.keep_beating("smtp")
        await stopped.wait()
        server.close()

    keep_checking()
    asyncio.run(serve())


def worker(queues: Sequence[str], concurrency: int) -> None:
    from celery import signals

    def ready(**_: object) -> None:
        heartbeats.keep_beating(*(f"worker:{queue}" for queue in queues))
        Repeating(sweep, min(1, settings.LEASE_SECONDS / 3)).start()

    _keep_own_logging()
    # It warns of pickled messages under root, and this worker takes only JSON.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    signals.worker_ready.connect(ready, weak=False)
    options = f"--pool threads --concurrency {concurrency} --queues {','.join(queues)}"
    alone = "--without-gossip --without-mingle --without-heartbeat"
    keep_checking()
    app.start(["--quiet", "worker", *options.split(), *alone.split()])


def beat() -> None:
    from celery import signals

    _keep_own_logging()
    signals.beat_init.connect(lambda **_: heartbeats.keep_beating("beat"), weak=False)
    keep_checking()
    app.start(["--quiet", "beat"])


def _keep_own_logging() -> None:
    from celery import signals

    signals.setup_logging.connect(lambda **_: None, weak=False)
