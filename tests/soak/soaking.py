"""One soak of one stack, from the first letter to the verdict."""

import random
import time
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.reporting import print_table
from tests.soak.checks import CHECKS, Check
from tests.soak.faults import FOREVER, KILL, Faults, plan_faults, shares_of_mail
from tests.soak.letters import Letter, write_letters
from tests.soak.post import CUT_OFF, REFUSED
from tests.soak.site import Site
from tests.support.processes import wait_for

# The mail waits for SPARK beyond this, so that a slow machine also has faults all the way through.
MOST_BEHIND = 300
ENOUGH_KILLS_TO_JUDGE = 40
MISSES_SHOWN = 5
BY_IMAP = "records_savedemail where connector = 'IMAP'"
TRIGGERED = "workflows_run where trigger in ('email_received', 'file_received')"


@dataclass(frozen=True)
class Size:
    emails: int
    kills: int
    seed: int


class Soak:
    def __init__(self, site: Site, size: Size) -> None:
        self._site, self._size = site, size
        chance = random.Random(size.seed)
        self._plan = plan_faults(size.kills, bool(site.servers), chance)
        self._faults = Faults(site, chance)
        self._letters = write_letters(size.emails, size.seed)

    def run(self) -> None:
        site, started = self._site, time.monotonic()
        shares = self._shares()
        wait_for(site.is_well, FOREVER, 0.3)
        for number, fault in enumerate(self._plan, 1):
            self._faults.do(fault, lambda: site.post.take(next(shares)))
            wait_for(self._keeps_up, FOREVER, 0.3)
            elapsed = time.monotonic() - started
            print(f"{elapsed:4.0f} s  {number}/{len(self._plan)}  {fault}", flush=True)
        site.post.take(next(shares))  # These come to processes that have been through it all.
        wait_until_settled(site)

    def _shares(self) -> Iterator[list[Letter]]:
        count, total = 1 + sum(map(shares_of_mail, self._plan)), len(self._letters)
        for number in range(count):
            yield self._letters[total * number // count : total * (number + 1) // count]

    def _keeps_up(self) -> bool:
        site = self._site
        if site.post.on_the_way:
            return False
        unsaved = len(site.post.acknowledged) - site.count("records_savedemail")
        return unsaved + site.count("workflows_run where status = 'queued'") < MOST_BEHIND

    def report(self) -> bool:
        """Say whether every check was met."""
        faults, checks = self._faults, self._checks()
        done = [(name, str(n), str(faults.during_work[name])) for name, n in faults.done.items()]
        print_table(["Fault", "Done", "During work"], sorted(done))
        print_table(["Evidence", "Count"], [(name, str(n)) for name, n in self._evidence().items()])
        print_table(
            ["Check", "Expected", "Misses"],
            [(each.wording, f"{each.expected:,}", f"{len(each.misses):,}") for each in checks],
        )
        for check in checks:
            for miss in check.misses[:MISSES_SHOWN]:
                print(f"MISSED {check.wording}: {miss}")
        return not any(check.misses for check in checks)

    def _checks(self) -> list[Check]:
        post, faults = self._site.post, self._faults
        bounced = [f"bounced: {each.subject}" for each in post.bounced]
        unsent = len(self._letters) - len(post.acknowledged) - len(bounced)
        misses = bounced + [f"{unsent:,} were not delivered"] * bool(unsent)
        checks = [Check("Each email was acknowledged", len(self._letters), misses)]
        checks += [check(self._site.spark, list(post.acknowledged)) for check in CHECKS]
        checks.append(Check("No command ended by itself", 0, self._site.keeper.crashed))
        if (kills := self._size.kills) >= ENOUGH_KILLS_TO_JUDGE:
            hits = sum(n for name, n in faults.during_work.items() if name.startswith(KILL))
            too_few = [f"only {hits} did"] * (hits * 2 <= kills)
            checks.append(Check("Most kills landed during work", kills, too_few))
        return checks

    def _evidence(self) -> dict[str, int]:
        site, tries = self._site, self._site.post.failed_tries
        return {
            "Runs taken over from a lost attempt": site.count("workflows_run where stalls > 0"),
            "Triggered runs attempted again": site.count(f"{TRIGGERED} and attempt > 1"),
            "Steps that waited for storage": site.count("workflows_steprun where retries > 0"),
            "Saves that failed, and left it to the next": site.count(
                "workflows_run where trigger in ('schedule', 'poll') and status = 'failed'"
            ),
            "SMTP tries refused with 4xx": tries.count(REFUSED),
            "SMTP tries cut off": tries.count(CUT_OFF),
            "Commands that could not start at the first try": len(site.keeper.did_not_start),
        }


def wait_until_settled(site: Site, seconds: float = FOREVER) -> None:
    """Asked in the order that work flows, so that none slips between two questions."""

    def settled() -> bool:
        return (
            not site.post.on_the_way
            and site.count("records_savedemail") >= len(site.post.acknowledged)
            and site.count("workflows_handling where step <> 'trigger'") >= 2 * site.count(BY_IMAP)
            and not site.count("core_event where pending")
            and not site.count("workflows_handling where state in ('waiting', 'running')")
            and not site.count(f"{TRIGGERED} and status in ('queued', 'running')")
            and site.is_well()
        )

    wait_for(settled, seconds, 0.5)
