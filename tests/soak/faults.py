"""The faults. Each is given a function that posts its share of the mail."""

import random
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from tests.soak.keeper import Process, kill
from tests.soak.letters import BODY
from tests.soak.post import REFUSED
from tests.soak.site import Site
from tests.support.processes import wait_for
from tests.support.proxy import Proxy

FOREVER = float("inf")  # The soak as a whole has a time limit.
SECONDS_TO_AIM = 6
KILL = "kill -9 of "
ROLES = ["worker", "smtp", "worker", "beat", "worker", "web", "worker", "smtp", "worker", "worker"]
SUPERVISOR, EVERYTHING = "serve", "serve and all its children"
POSTGRES, REDIS = "PostgreSQL stopped at once", "Redis restarted empty"
IMAP_DROP, SMTP_DROP = "IMAP cut in a message", "SMTP cut before the 250"
STORAGE = "Storage failing"


def plan_faults(kills: int, scaled: bool, chance: random.Random) -> list[str]:
    roles = ROLES if scaled else [EVERYTHING, *ROLES[:6], SUPERVISOR, *ROLES[6:]]
    restarts = [POSTGRES, REDIS] if scaled else []
    faults = [KILL + roles[number % len(roles)] for number in range(kills)]
    faults += [IMAP_DROP, SMTP_DROP] * max(1, kills // 10)
    faults += restarts * (kills // 25) + [STORAGE] * max(1, kills // 30)
    chance.shuffle(faults)
    # Last as well, or a later kill could replace a process that had not got over them.
    return faults + restarts


class Faults:
    def __init__(self, site: Site, chance: random.Random) -> None:
        self._site, self._chance = site, chance
        self.done: Counter[str] = Counter()
        self.during_work: Counter[str] = Counter()

    def do(self, fault: str, post_mail: Callable[[], None]) -> None:
        if fault.startswith(KILL):
            hit = self._kill(fault.removeprefix(KILL), post_mail)
        elif fault == IMAP_DROP:
            hit = _cut(self._site.imap_line, BODY[4:].encode(), post_mail)
        elif fault == SMTP_DROP:
            hit = _cut(self._site.smtp_line, b"250 2.0.0 Stored", post_mail)
        else:
            hit = self._outage(fault, post_mail)
        self.done[fault] += 1
        self.during_work[fault] += hit

    def _kill(self, target: str, post_mail: Callable[[], None]) -> bool:
        keeper, whole = self._site.keeper, target in (SUPERVISOR, EVERYTHING)
        role = "worker" if whole else target
        wait_for(lambda: self._started(role), FOREVER)
        post_mail()
        time.sleep(self._chance.uniform(0, 0.5))
        busy = self._aim(role)
        if whole:
            kill(wait_for(lambda: keeper.processes(target if target == SUPERVISOR else None)))
        else:
            kill([busy or random.choice(wait_for(lambda: keeper.processes(role), FOREVER))])
        return bool(busy)

    def _started(self, role: str) -> list[Process]:
        return [each for each in self._site.keeper.processes(role) if each.has_threads]

    def _aim(self, role: str) -> Process | None:
        """One of that role that is at work. For a worker, a run must be under way too."""
        patience = time.monotonic() + SECONDS_TO_AIM
        while time.monotonic() < patience:
            candidates = self._started(role)
            random.shuffle(candidates)
            if role == "worker" and not self._run_under_way():
                time.sleep(0.03)
                continue
            for _ in range(10 if role == "worker" else 100):
                if busy := next((each for each in candidates if each.is_working), None):
                    return busy
                time.sleep(0.002)
        return None

    def _run_under_way(self) -> bool:
        # One whose worker was killed stays running until its lease ends, and has no new step.
        since = f"{datetime.now(UTC) - timedelta(seconds=0.5):%Y-%m-%d %H:%M:%S.%f}+00"
        steps = "workflows_run r join workflows_steprun s on s.run_id = r.id"
        return bool(
            self._site.count(f"{steps} where r.status = 'running' and s.started_at > '{since}'")
        )

    def _outage(self, fault: str, post_mail: Callable[[], None]) -> bool:
        site, tries = self._site, self._site.post.failed_tries
        outage = site.storage_failing
        if site.servers and fault != STORAGE:
            outage = (site.servers.postgres if fault == POSTGRES else site.servers.redis).down
        post_mail()
        busy = self._aim("worker")
        before = len(tries)
        with outage():
            post_mail()
            time.sleep(self._chance.uniform(2, 6))
            if fault == STORAGE:
                wait_for(lambda: REFUSED in tries[before:], FOREVER)
        return bool(busy)


def _cut(line: Proxy, mark: bytes, post_mail: Callable[[], None]) -> bool:
    line.drop_before = mark
    post_mail()
    return wait_for(lambda: line.drop_before is None, FOREVER)


def shares_of_mail(fault: str) -> int:
    """An outage has mail before it and in it."""
    return 2 if fault in (POSTGRES, REDIS, STORAGE) else 1
