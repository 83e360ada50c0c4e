"""The one client for Graph: tokens, pacing, retries, batches, pages and errors."""

import json
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from common.deadline import OutOfTime
from providers.microsoft.entra import Entra
from providers.microsoft.http import (
    BROKEN,
    BUSY,
    LONGEST_JSON,
    NO_ANSWER,
    TRIES_WHEN_BROKEN,
    TRIES_WHEN_BUSY,
    Reply,
)
from vaults import pacing
from vaults.errors import ConnectionFault, SignInNeeded, Unanswered, Unreachable
from vaults.models import Connection
from vaults.registry import Use

# Graph gives them with a 404, which must not pass for a message that is gone.
NO_MAILBOX = {
    "mailboxnotenabledforrestapi": (
        "{address} has no mailbox in this tenant: it is a guest, has no licence, or is kept on "
        "premises. Sign in at the tenant that holds the mailbox."
    ),
    "errorinvaliduser": "Microsoft knows no mailbox {address}. Check the address and the tenant.",
}


class BadLink(Unreachable):
    """A listing cannot be followed to its end."""


class GraphError(ConnectionFault):
    """One call failed for good. A caller that has another way can catch it."""

    status = 0

    @staticmethod
    def of(reply: Reply, address: str) -> "GraphError":
        answer = f"Microsoft answered {reply.summary} for {address}."
        if reply.ok or reply.is_conflict or reply.status_code in (*BUSY, *BROKEN):
            error: GraphError = _TransientGraphError(f"{answer} Try again.")
        elif reply.status_code == 403:
            error = GraphError(
                f"{answer} Check the app's permissions and admin consent, and the rights to this "
                "mailbox in Exchange. A change can take 30 minutes."
            )
        else:
            error = GraphError(f"{answer} Check that the mailbox and folder are there, and open.")
        error.status = reply.status_code
        return error


class _TransientGraphError(GraphError, Unreachable):
    pass


def check_mailbox(reply: Reply, address: str) -> None:
    if meaning := NO_MAILBOX.get(reply.code.lower()):
        raise ConnectionFault(meaning.format(address=address))


AT_ONCE = 4
CALLS_A_ROUND = 20  # Also the most that a batch holds.
BYTES_A_ROUND = 12 * 1024 * 1024
# Under 10,000 calls in any ten minutes, with room for rounds that are still to be counted.
CALLS_A_SECOND, BURST = 10, 3900


@dataclass(frozen=True)
class Call:
    path: str  # Below /v1.0, or a link that Graph gave.
    method: str = "GET"
    body: bytes | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    page_size: int = 0
    limit: int = LONGEST_JSON
    tries: int = TRIES_WHEN_BROKEN  # When it breaks. Throttling has a count of its own.
    signed: bool = True  # An upload's link is on another host, and carries its own right.
    immutable_ids: bool = True  # In the reply.

    @property
    def all_headers(self) -> dict[str, str]:
        if not self.immutable_ids:
            return dict(self.headers)
        paging = f", odata.maxpagesize={self.page_size}" if self.page_size else ""
        return {"Prefer": f'IdType="ImmutableId"{paging}', **self.headers}


def path_of(*segments: str, **options: object) -> str:
    """`path_of("messages", id, top=5)` is `/messages/ID?$top=5`, with everything escaped."""
    path = "".join(f"/{quote(each, safe='$@')}" for each in segments)
    query = {f"${name}": value for name, value in options.items()}
    return f"{path}?{urlencode(query, safe='$,', quote_via=quote)}" if query else path


class Graph:
    """For one thread. Only the downloads themselves run on others."""

    def __init__(self, connection: Connection, use: Use) -> None:
        self._entra, self._use = Entra(connection, use), use
        account = self._entra.account
        self.address = account.account
        self.mailbox = path_of("users", self.address) if account.shared_mailbox else "/me"
        self._root = f"{self._entra.app.graph_endpoint}/v1.0"
        self.identity = f"graph {self._entra.app.graph_endpoint} {self.address}"
        self._transport, self._pool = self._entra.transport(), ThreadPoolExecutor(AT_ONCE)
        self._token_refused, self._can_batch = False, True

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._transport.close()

    def hand_over(self, call: Call) -> Reply:
        """Repeated only while it is known not to have been carried out. Or else `Unanswered`."""
        tries: Counter[tuple[int, str]] = Counter()
        while True:
            reply = self._alone(call)
            declined = 400 <= reply.status_code < 500 and reply.status_code not in BROKEN
            if not (reply.ok or reply.unsent or declined):
                raise Unanswered(f"Microsoft answered {reply.summary}.")
            if (pause := self._pause_after(reply, call, 0, tries)) is None:
                if reply.unsent:
                    self.check(reply)
                return reply
            pacing.hold_off(self.identity, pause)

    def _alone(self, call: Call) -> Reply:
        """Every wait comes first, so that running out of time cannot hide an answer."""
        key, deadline = self.identity, self._use.deadline
        pacing.wait_out_throttling(key, deadline)
        pacing.spend(key, 1, CALLS_A_SECOND, BURST, deadline)
        token = self._entra.token(self._token_refused)
        with pacing.slots(key, limit=AT_ONCE, wanted=1, deadline=deadline):
            deadline.check()
            try:
                reply = self._exchange(call, token)
            except OutOfTime:
                reply = Reply(NO_ANSWER, trouble="the time limit ran out")
        self._use.trace(f"{call.method} {urlsplit(call.path).path} -> {reply.summary}")
        self._token_refused = reply.status_code == 401
        return reply

    def ask(self, call: Call) -> Reply:
        return next(self.each([call]))

    def get(self, call: Call) -> dict[str, Any]:
        return self.data_of(self.ask(call))

    def check(self, reply: Reply) -> None:
        if not reply.ok:
            raise GraphError.of(reply, self.address)

    def data_of(self, reply: Reply) -> dict[str, Any]:
        if reply.ok and reply.data:
            return reply.data
        raise GraphError.of(reply, self.address)

    def pages(self, call: Call, first: Reply | None = None) -> Iterator[dict[str, Any]]:
        followed = {call.path}
        page = self.data_of(first or self.ask(call))
        while True:
            if "value" not in page:
                raise BadLink("Microsoft gave a page without its rows. Try again.")
            yield page
            if not (link := page.get("@odata.nextLink")):
                return
            if link in followed:
                raise BadLink("Microsoft's pages go round in a circle. Try again.")
            followed.add(link)
            page = self.get(Call(link, page_size=call.page_size, tries=call.tries))

    def each(self, calls: Sequence[Call], *, batch: bool = False) -> Iterator[Reply]:
        """The last reply to each, in order. Only for calls that are safe to repeat.

        A fault of the whole mailbox is raised. `batch` is for small JSON replies.
        """
        done: dict[int, Reply] = {}
        tries: Counter[tuple[int, str]] = Counter()
        for turn in range(len(calls)):
            while turn not in done:
                ahead = range(turn, min(turn + CALLS_A_ROUND, len(calls)))
                room = BYTES_A_ROUND - sum(len(reply.content) for reply in done.values())
                replies = self._round({n: calls[n] for n in ahead if n not in done}, batch, room)
                pauses = []
                for number, reply in replies.items():
                    if (pause := self._pause_after(reply, calls[number], number, tries)) is None:
                        done[number] = reply
                    else:
                        pauses.append(pause)
                if any(reply.status_code in BUSY for reply in replies.values()):
                    pacing.hold_off(self.identity, max(pauses, default=0))
                elif pauses:
                    self._use.deadline.sleep(max(pauses))
            yield done.pop(turn)

    def _pause_after(
        self, reply: Reply, call: Call, number: int, tries: Counter[tuple[int, str]]
    ) -> float | None:
        """How long to wait before the call is repeated. None if it is not."""
        check_mailbox(reply, self.address)
        if reply.status_code == 401:
            kind, most = "refused", 2
        elif reply.status_code in BUSY:
            kind, most = "busy", TRIES_WHEN_BUSY
        elif reply.status_code in BROKEN and reply.code != "ErrorMimeContentConversionFailed":
            kind, most = "broken", call.tries
        elif reply.is_conflict:
            kind, most = "conflict", TRIES_WHEN_BROKEN
        else:
            return None
        tries[number, kind] += 1
        if tries[number, kind] < most:
            return 0 if kind == "refused" else reply.pause(tries[number, kind])
        if kind == "refused":
            raise SignInNeeded(
                f"Microsoft refused a new token for {self.address}: {reply.summary}. Connect again."
            )
        if reply.status_code == 429:
            fault = Unreachable(f"Microsoft keeps throttling {self.address}. Run again later.")
            raise fault.after(reply.pause(1))
        return None

    def _round(self, calls: dict[int, Call], batch: bool, room: int) -> dict[int, Reply]:
        """Send the first of the calls, and as many of the others as is wise."""
        key, deadline = self.identity, self._use.deadline
        pacing.wait_out_throttling(key, deadline)
        token = self._entra.token(self._token_refused)
        wanted = min(AT_ONCE, len(calls))
        with pacing.slots(key, limit=AT_ONCE, wanted=wanted, deadline=deadline) as held:
            # Graph runs four parts of a batch at once, so a batch needs a slot for each.
            if batch and self._can_batch and held == wanted > 1:
                replies = self._in_a_batch(calls, token)
            else:
                replies = self._side_by_side(calls, token, held, room)
        for number, reply in replies.items():
            call = calls[number]
            self._use.trace(f"{call.method} {urlsplit(call.path).path} -> {reply.summary}")
        self._token_refused = any(reply.status_code == 401 for reply in replies.values())
        pacing.spend(key, len(replies), CALLS_A_SECOND, BURST, deadline)
        return replies

    def _side_by_side(
        self, calls: dict[int, Call], token: str, threads: int, room: int
    ) -> dict[int, Reply]:
        replies: dict[int, Reply] = {}
        waiting, lock = list(calls)[::-1], threading.Lock()

        def work() -> None:
            nonlocal room
            while True:
                with lock:
                    if not waiting or (room <= 0 and len(waiting) < len(calls)):
                        return
                    number = waiting.pop()
                reply = self._exchange(calls[number], token)
                with lock:
                    replies[number] = reply
                    room -= len(reply.content)
                    if reply.status_code in (401, NO_ANSWER, *BUSY):
                        waiting.clear()  # They would fare no better, and refused calls count too.

        for worker in [self._pool.submit(work) for _ in range(threads)]:
            worker.result()
        return replies

    def _in_a_batch(self, calls: dict[int, Call], token: str) -> dict[int, Reply]:
        parts = [
            {"id": str(n), "method": call.method, "url": call.path, "headers": call.all_headers}
            for n, call in calls.items()
        ]
        body = json.dumps({"requests": parts}).encode()
        outer = self._exchange(
            Call("/$batch", "POST", body, {"Content-Type": "application/json"}), token
        )
        self._use.trace(f"POST /$batch of {len(calls)} -> {outer.summary}")
        if outer.status_code in (401, *BUSY, *BROKEN):
            return dict.fromkeys(calls, outer)
        answered = {str(part.get("id")): part for part in outer.data.get("responses", [])}
        # What a batch leaves unanswered is asked for singly.
        self._can_batch = all(str(number) in answered for number in calls)
        return {n: _reply_in(answered[str(n)]) for n in calls if str(n) in answered}

    def _exchange(self, call: Call, token: str) -> Reply:
        url = self._root + call.path if call.path.startswith("/") else call.path
        allowed = f"{self._entra.app.graph_endpoint}/" if call.signed else "https://"
        if not url.lower().startswith(allowed):
            raise BadLink("Microsoft gave a link that leads away from the Graph endpoint.")
        headers = call.all_headers | ({"Authorization": f"Bearer {token}"} if call.signed else {})
        return self._transport.exchange(
            call.method, url, call.limit, data=call.body, headers=headers
        )


def _reply_in(part: dict[str, Any]) -> Reply:
    headers = {name.lower(): str(value) for name, value in (part.get("headers") or {}).items()}
    return Reply(int(part["status"]), json.dumps(part.get("body")).encode(), headers)
