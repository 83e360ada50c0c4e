"""The quota, and faults on demand."""

import random
import time
from collections import Counter, deque

from tests.support.google.replies import HangUp, Refusal

THROTTLES = [(403, "rateLimitExceeded"), (403, "userRateLimitExceeded"), (429, "rateLimitExceeded")]
FAULTS = [*THROTTLES, (500, "backendError"), (503, "backendError")]


class Limits:
    def __init__(self):
        self.quota, self.minute = 6000, 60.0
        self.fault_rate = 0.0  # For each HTTP request, and again for each part of a batch.
        self.next_faults = deque()  # Exceptions for the next HTTP requests. None lets one pass.
        self.broken = {}  # For a message's id, the refusal that reading it always gets.
        self.counts = Counter()  # requests, units, faults, over_quota
        self._spent, self._in_the_minute = deque(), Counter()
        self._random = random.Random(1)

    def admit_request(self):
        self.counts["requests"] += 1
        if self.next_faults and (fault := self.next_faults.popleft()):
            raise fault
        if self._random.random() < self.fault_rate / 10:
            self.counts["faults"] += 1
            raise HangUp
        self.maybe_fail()

    def maybe_fail(self):
        if self._random.random() < self.fault_rate:
            self.counts["faults"] += 1
            raise Refusal(*self._random.choice(FAULTS))

    def charge(self, user, units):
        now = time.monotonic()
        while self._spent and self._spent[0][0] <= now - self.minute:
            _, spender, old = self._spent.popleft()
            self._in_the_minute[spender] -= old
        if self._in_the_minute[user] + units > self.quota:
            self.counts["over_quota"] += 1
            raise Refusal(*self._random.choice(THROTTLES), "Quota exceeded")
        self._spent.append((now, user, units))
        self._in_the_minute[user] += units
        self.counts["units"] += units
