"""What Google's refusals mean, and how long to wait before asking again."""

import json
import random
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

from django.utils import timezone

from vaults.connectors.base import Use
from vaults.errors import ConnectionFault, SignInNeeded, Unreachable

FIRST_WAIT = 1.0
LONGEST_WAIT = 15 * 60
RATE_LIMITS = ("rateLimitExceeded", "userRateLimitExceeded")
REMEDIES = {
    "accessNotConfigured": "Enable the Gmail API in the Google Cloud project.",
    "domainPolicy": "Ask the Workspace admin to allow this app to use Gmail.",
    "dailyLimitExceeded": "Raise the project's daily quota, or wait until tomorrow.",
    "failedPrecondition": "Check that the address is a user with Gmail, and not a group.",
}


class Passing(Unreachable):
    """Worth asking again, up to `tries` times in a row."""

    tries = 4
    wait = 0.0  # What Google asked for.


class NotConnected(Passing):
    """No part of the request has left."""


class ServerFault(Passing):
    tries = 6


class Throttled(Passing):
    tries = 9  # The waits add up to several of the quota's minutes.


class TokenRefused(SignInNeeded):
    pass


class Rejected(ConnectionFault):
    """This request is refused. Others may not be."""


class NotFound(Rejected):
    pass


def fault_in(status: int, headers: Mapping[str, str], content: bytes) -> ConnectionFault:
    reason = message = ""
    with suppress(ValueError, LookupError, TypeError):
        error = json.loads(content)["error"]
        message = " ".join(str(error["message"]).split())[:300]
        reason = str(error["errors"][0]["reason"])
    said = " ".join(filter(None, [f"{status}", reason, message and f"({message})"]))
    if status == 429 or (status == 403 and reason in RATE_LIMITS):
        fault = Throttled(f"Google is limiting this mailbox: {said}. A later run goes on.")
        fault.wait = _wait_asked_for(headers, message)
        return fault
    if status >= 500 or status == 408:
        return ServerFault(f"Google answered {said}. A later run tries again.")
    if status == 401:
        return TokenRefused("Google no longer accepts this sign-in. Connect again.")
    if reason == "insufficientPermissions":
        return SignInNeeded("The sign-in does not allow this. Connect again, and tick every box.")
    if reason in REMEDIES:
        return ConnectionFault(f"Google answered {said}. {REMEDIES[reason]}")
    kind = NotFound if reason == "notFound" else Rejected
    return kind(f"Google answered {said}. If it goes on, check the connector's settings.")


def _wait_asked_for(headers: Mapping[str, str], message: str) -> float:
    if moment := re.search(r"Retry after (\d{4}-[\d:.T-]+Z)", message):
        with suppress(ValueError):
            return (datetime.fromisoformat(moment[1]) - timezone.now()).total_seconds()
    seconds = headers.get("retry-after", "")
    return float(seconds) if seconds.isdecimal() else 0


class Patience:
    """Counts the faults of one request."""

    def __init__(self, use: Use) -> None:
        self._use = use
        self._seen: Counter[type] = Counter()

    def pause_after(self, fault: Passing) -> float:
        """The seconds to wait before the next try. Raises the fault if there is to be none."""
        self._seen[type(fault)] += 1
        count = self._seen[type(fault)]
        if count >= fault.tries or fault.wait > LONGEST_WAIT:
            raise fault from None
        seconds = max(fault.wait, FIRST_WAIT * 2 ** (count - 1) * random.uniform(1, 1.25))
        self._use.trace(f"{type(fault).__name__}: trying again in {seconds:.1f} s")
        return seconds
