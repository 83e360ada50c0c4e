"""A throw-away PostgreSQL and Redis on loopback."""

import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import psycopg
import redis

from tests.support.processes import HOST, find_program, free_ports, running_server

REDIS_DATABASES = 256


class Restartable:
    """A context manager for a `running_server` that can be taken down for a while."""

    def __init__(
        self, command: Sequence[str | Path], ready: Callable[[], object], log: Path, **options: Any
    ) -> None:
        self.log = log
        self._server = lambda: running_server(command, ready=ready, log=log, **options)
        self._running = ExitStack()

    def __enter__(self) -> Self:
        self._running.enter_context(self._server())
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._running.close()

    @contextmanager
    def down(self) -> Iterator[None]:
        self._running.close()
        yield
        self._running.enter_context(self._server())


class ScaledStack:
    """A context manager. `environment` points SPARK at database 0 of each server."""

    def __init__(self, folder: str = "/tmp") -> None:
        self._folder = folder

    def __enter__(self) -> Self:
        self._postgres_port, self._redis_port = free_ports(2)
        self._numbers = itertools.count(1)
        with ExitStack() as stack:
            self.postgres = stack.enter_context(postgres_server(self._postgres_port, self._folder))
            self.redis = stack.enter_context(redis_server(self._redis_port))
            self._execute("CREATE DATABASE spark_0")
            self._cleanup = stack.pop_all()
        self.environment = self._environment(0)
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._cleanup.close()

    @contextmanager
    def separate_databases(self, copy_of: str | None = None) -> Iterator[dict[str, str]]:
        """Give the environment for an empty Redis database and a new PostgreSQL one.

        `copy_of` is the URL of a PostgreSQL database to start from.
        """
        number = next(self._numbers)
        template = copy_of.rpartition("/")[2] if copy_of else "template1"
        self._execute(f"CREATE DATABASE spark_{number} TEMPLATE {template}")
        environment = self._environment(number)
        with redis.Redis.from_url(environment["REDIS_URL"]) as client:
            client.flushdb()
        try:
            yield environment
        finally:
            self._execute(f"DROP DATABASE spark_{number} WITH (FORCE)")

    def _environment(self, number: int) -> dict[str, str]:
        redis_number = number and 1 + number % (REDIS_DATABASES - 1)
        return {
            "DATABASE_URL": f"postgres://spark@{HOST}:{self._postgres_port}/spark_{number}",
            "REDIS_URL": f"redis://{HOST}:{self._redis_port}/{redis_number}",
        }

    def _execute(self, statement: str) -> None:
        url = f"postgres://spark@{HOST}:{self._postgres_port}/postgres"
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(statement)


@contextmanager
def postgres_server(port: int, folder: str = "/tmp") -> Iterator[Restartable]:
    """It is stopped in immediate mode, so a restart recovers as after a crash."""
    debian_folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    programs = find_program("initdb", install="postgresql", also_in=debian_folders).resolve().parent
    with TemporaryDirectory("-postgres", dir=folder) as directory:
        options: dict[str, Any] = {"cwd": directory}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(directory, "nobody")
            options |= {"user": "nobody", "group": pwd.getpwnam("nobody").pw_gid}
        create = ["-Ddata", "-Uspark", "-Atrust", "-EUTF8", "--locale=C.UTF-8", "--no-sync"]
        subprocess.check_output([programs / "initdb", *create], **options)
        address = ["-h", HOST, "-p", str(port)]
        limit = ["-N", "200"]  # As in the compose file: four busy workers need more than 100.
        with Restartable(
            [programs / "postgres", "-D", "data", "-F", "-k", directory, *address, *limit],
            ready=lambda: subprocess.call([programs / "pg_isready", "-q", *address]) == 0,
            log=Path(directory, "postgres.log"),
            stop_signal=signal.SIGQUIT,
            **options,
        ) as server:
            yield server


@contextmanager
def redis_server(port: int, *more: str) -> Iterator[Restartable]:
    """It keeps nothing over a restart."""

    def answers() -> bool:
        with socket.create_connection((HOST, port), timeout=5) as sock:
            sock.sendall(b"PING\r\n")
            return sock.recv(16).startswith(b"+PONG")

    program = find_program("redis-server", install="redis-server")
    options = f"--bind {HOST} --port {port} --databases {REDIS_DATABASES}".split()
    with TemporaryDirectory("-redis") as directory:
        log = Path(directory, "redis.log")
        with Restartable(
            [program, *options, *more, "--save", ""], ready=answers, log=log, cwd=directory
        ) as server:
            yield server
