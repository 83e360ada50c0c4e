"""Times every page, REST operation, MCP tool and command, in a small workspace and a large one."""

import argparse
import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import time_machine
from django.conf import settings
from django.db import connection
from django.test import override_settings

from benchmarks.own_home import spark_in_this_process
from benchmarks.reporting import describe_machine
from tests.support.environment import NO_DNS
from tests.support.network_guard import NetworkGuard
from tests.support.scaled_stack import ScaledStack

SETTINGS = {"SPARK_DNS": NO_DNS, "SPARK_APPS": "tests.support.plugin"}  # It has a step that fails.


@contextmanager
def small_world() -> Iterator[Any]:
    """That of the marker tests, with its mail and web servers on loopback."""
    # Their models need Django to be set up.
    from files.store.folder import DurableFolderStorage
    from tests.access.markers.world import DAWN, World
    from tests.support.certificates import Certificates
    from tests.support.dovecot import Dovecot
    from tests.support.smtp_server import SmtpServer
    from tests.support.web_server import web_server

    (settings.HOME / "exchange").mkdir(exist_ok=True)
    logging.disable(logging.ERROR)
    with (
        TemporaryDirectory() as folder,
        Dovecot("", Certificates(Path(folder)).server) as dovecot,
        SmtpServer() as smtp,
        web_server() as web,
        time_machine.travel(DAWN, tick=False) as clock,
        NetworkGuard().installed(),
        override_settings(ALLOWED_HOSTS=["*"], METRICS_TOKEN="metrics"),
        patch.object(DurableFolderStorage, "delete"),  # Deletions are rolled back.
    ):
        yield World(dovecot, smtp, web, clock)


def update_statistics() -> None:
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")  # As it does by itself within a minute.


def measure(world: Any, only: str, rows: int) -> None:
    from benchmarks.interfaces.calls import Refused, all_calls
    from benchmarks.interfaces.history import History
    from benchmarks.interfaces.report import Result, report
    from benchmarks.interfaces.timing import once

    def insider(call: Any) -> Any:
        return world.admin if call.for_admins else world.member

    update_statistics()
    small, refused = {}, {}
    for call in all_calls(world.limited, world.books.parent):
        try:
            if only in f"{call.interface} {call}":
                once(call, insider(call))  # It imports modules and compiles templates.
                small[call] = once(call, insider(call))
        except Refused as why:
            refused[call] = str(why)
    History(world).add()
    update_statistics()
    results = []
    for call, before in small.items():
        outsider = world.viewer if call.interface == "Page" else world.limited_editor
        try:
            large, limited = once(call, insider(call)), None
        except Refused as why:
            refused[call] = str(why)
            continue
        with suppress(Refused):
            limited = once(call, outsider) if call.reads else None
        results.append(Result(call, before, large, limited))
    print(f"On {connection.display_name}, in ms of CPU. {describe_machine()}.")
    report(results, refused, rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true", help="Use a throw-away PostgreSQL.")
    parser.add_argument("--only", default="", help="Calls with this in their name, such as REST.")
    parser.add_argument("--rows", type=int, default=10, help="How many of the worst to list.")
    options = parser.parse_args()
    with ExitStack() as stack:
        servers = stack.enter_context(ScaledStack()).environment if options.postgres else {}
        stack.enter_context(spark_in_this_process(**SETTINGS, **servers))
        measure(stack.enter_context(small_world()), options.only, options.rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())
