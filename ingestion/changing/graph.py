import json
from collections.abc import Iterator, Sequence

from ingestion.changing.base import Change, MailChanger, Result, Target
from ingestion.sources.base import MailFolder
from ingestion.sources.graph.source import GraphSource
from vaults.connectors.microsoft.graph import Call, path_of

JSON = {"Content-Type": "application/json"}


class GraphChanger(GraphSource, MailChanger):
    """Ids are immutable, so a call can be repeated. Never DELETE: it may bypass the trash."""

    def apply(
        self, change: Change, folder: MailFolder, targets: Sequence[Target]
    ) -> Iterator[Result]:
        for target in targets:
            yield Result(target, all(map(self._finds, self._calls(change, target.id))))

    def _calls(self, change: Change, id: str) -> Iterator[Call]:
        message = self._graph.mailbox + path_of("messages", id)
        if change.marks_read:
            yield Call(message, "PATCH", json.dumps({"isRead": True}).encode(), JSON)
        if change.verb != "mark_as_read":
            body = {"destinationId": change.folder.id if change.folder else "deleteditems"}
            yield Call(f"{message}/move", "POST", json.dumps(body).encode(), JSON)

    def _finds(self, call: Call) -> bool:
        reply = self._graph.ask(call)
        if reply.status_code != 404:
            self._graph.check(reply)
        return reply.ok
