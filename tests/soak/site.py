"""An installation under soak, with its servers and its mail."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import redis
import yaml

from tests.soak.keeper import Keeper
from tests.soak.post import Post
from tests.support.dovecot import Dovecot
from tests.support.installation import Installation, is_healthy
from tests.support.processes import free_ports
from tests.support.proxy import Proxy
from tests.support.scaled_stack import ScaledStack

WORKERS = 4
QUEUES = 4  # A worker waits for each on a connection of its own.
LEASE_SECONDS = 10  # The default of 30 would make the soak mostly waiting.
WORKFLOWS = Path(__file__).with_name("workflows.yaml").read_text()


@dataclass(frozen=True)
class Site:
    spark: Installation
    servers: ScaledStack | None
    keeper: Keeper
    post: Post
    imap_line: Proxy
    smtp_line: Proxy
    web_port: int

    @property
    def store(self) -> Path:
        return Path(self.spark.env["SPARK_STORAGE_URL"])

    def count(self, rows: str) -> int:
        return self.spark.sql(f"select count(*) from {rows}")[0][0]

    def is_well(self) -> bool:
        """Every role is alive, and each worker is waiting on the broker."""
        with suppress(OSError):
            return is_healthy(self.web_port) and (not self.servers or self._all_listen())
        return False

    def _all_listen(self) -> bool:
        with redis.Redis.from_url(self.spark.env["REDIS_URL"]) as broker:
            clients = broker.client_list()
        waiting = [each for each in clients if each["cmd"] == "brpop" and int(each["idle"]) < 10]
        return len(waiting) >= WORKERS * QUEUES

    @contextmanager
    def storage_failing(self) -> Iterator[None]:
        """The store's path leads to a plain file, under which even root can open nothing."""
        folder = self.store.readlink()
        _point(self.store, Path(__file__))
        yield
        _point(self.store, folder)


def _point(link: Path, target: Path) -> None:
    draft = link.with_suffix(".draft")
    draft.symlink_to(target)
    draft.replace(link)


@contextmanager
def running_site(directory: Path, scaled: bool) -> Iterator[Site]:
    with ExitStack() as stack:
        servers = stack.enter_context(ScaledStack()) if scaled else None
        for server in (servers.postgres, servers.redis) if servers else ():
            stack.callback(shutil.copy, server.log, directory)
        spark = stack.enter_context(_installation(directory, servers))
        account = stack.enter_context(Dovecot()).new_account()
        imap_line = stack.enter_context(Proxy(account.imap_port))
        spark.connect(account, "ops", imap_line.port)
        address = spark.json("mailbox", "on")["address"]
        spark.apply(WORKFLOWS)
        for workflow in yaml.safe_load_all(WORKFLOWS):
            spark("workflow", "activate", workflow["name"])
        web_port, smtp_port = free_ports(2)
        keeper = stack.enter_context(Keeper(spark, _commands(scaled, web_port, smtp_port)))
        smtp_line = stack.enter_context(Proxy(smtp_port))
        post = stack.enter_context(Post(account, address, smtp_line.port, web_port))
        yield Site(spark, servers, keeper, post, imap_line, smtp_line, web_port)


def _installation(directory: Path, servers: ScaledStack | None) -> Installation:
    (directory / "files").mkdir()
    _point(directory / "store", directory / "files")
    return Installation(
        directory,
        SPARK_STORAGE_URL=str(directory / "store"),
        SPARK_LEASE_SECONDS=str(LEASE_SECONDS),
        **(servers.environment if servers else {}),
    )


def _commands(scaled: bool, web_port: int, smtp_port: int) -> dict[str, tuple[object, ...]]:
    if not scaled:
        return {"serve": ("serve", "--port", web_port, "--smtp-port", smtp_port)}
    return {
        "web": ("web", "--port", web_port),
        "smtp": ("smtp", "--port", smtp_port),
        "beat": ("beat",),
        **{f"worker-{number}": ("worker",) for number in range(1, WORKERS + 1)},
    }
