"""The requests that carry mail to Graph."""

import json
from base64 import b64encode
from typing import Any

from vaults import pacing
from vaults.connectors.base import Use
from vaults.connectors.microsoft.graph import Call, Graph, path_of
from vaults.connectors.microsoft.transport import Reply
from vaults.errors import ConnectionFault

# Under 150 MB in any five minutes.
BYTES_A_SECOND, BURST_BYTES = 250_000, 70_000_000


class Declined(ConnectionFault):
    """This message is refused. Others may not be."""

    def __init__(self, message: str, answer: str = "") -> None:
        super().__init__(message)
        self.answer = answer  # Graph's error code.


class Requests:
    def __init__(self, graph: Graph, use: Use) -> None:
        self._graph, self._use = graph, use

    def path(self, *segments: str, **options: object) -> str:
        return self._graph.mailbox + path_of(*segments, **options)

    def post_mime(self, path: str, raw: bytes) -> Reply:
        return self.make(Call(path, "POST", b64encode(raw), {"Content-Type": "text/plain"}))

    def post_json(self, path: str, body: dict[str, Any]) -> Reply:
        headers = {"Content-Type": "application/json"}
        return self.make(Call(path, "POST", json.dumps(body).encode(), headers))

    def make(self, call: Call) -> Reply:
        graph, size = self._graph, len(call.body or b"")
        key = f"{graph.identity} uploads"
        pacing.spend(key, size, BYTES_A_SECOND, BURST_BYTES, self._use.deadline)
        reply = graph.hand_over(call)
        answer = f"Microsoft answered {reply.summary}."
        if reply.code == "ErrorSendAsDenied":
            raise ConnectionFault(
                f"{answer} Leave From empty to send as {graph.address}, and check the Send As "
                "right in Exchange."
            )
        if reply.status_code == 413 or reply.code == "ErrorMessageSizeExceeded":
            raise Declined(f"{answer} The message is too large for this mailbox. Attach less.")
        if reply.status_code == 400:
            raise Declined(f"{answer} Check the message's addresses and attachments.", reply.code)
        graph.check(reply)
        return reply
