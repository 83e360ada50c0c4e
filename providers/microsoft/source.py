"""Reading and changing a mailbox through Graph."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from common.errors import SparkError
from common.iterables import batched
from formats.mime import MAX_BYTES, Envelope, UnreadableEmail, too_large
from ingestion.sources.base import (
    SAMPLES_TRIED,
    UNKNOWN_ARRIVAL,
    Change,
    Failure,
    Head,
    Listing,
    MailChanger,
    MailFolder,
    MailSource,
    Period,
    RawMessage,
    Ref,
    Result,
    Target,
)
from providers.microsoft.folders import UNLISTABLE, GraphFolder, Lister, Row, Tree, arrival_of
from providers.microsoft.graph import BadLink, Call, Graph, GraphError, path_of
from providers.microsoft.http import BUSY, NO_ANSWER, Reply
from providers.microsoft.messages import HEADER_FIELDS, envelope_of, rebuild, with_gaps_noted
from records.models import Mailbox

BASICS = "id,receivedDateTime,isDraft,webLink"
DETAILS = f"{BASICS},internetMessageId"
LINK_FIELDS = "receivedDateTime,internetMessageId,webLink"
ATTACHMENT_NAMES = "attachments($select=name)"
# From this many messages on, one page of their period is cheaper than a call for each.
WORTH_A_PAGE = 3
CORRUPT = (
    "Microsoft cannot list an item that arrived at or after this time. Until it is moved out of "
    "the folder, each run lists the whole folder."
)


class GraphSource(MailSource):
    """Sends nothing but GET, alone or in batches."""

    page = 100

    def __init__(self, graph: Graph, mailbox: Mailbox) -> None:
        self._graph, self._tree = graph, Tree(graph, mailbox)
        self.identity = graph.identity
        self._from_heads: dict[Ref, Row | Failure] = {}

    def folders(self) -> list[MailFolder]:
        return list(self._tree.everything())

    def pick(self, name: str, subfolders: bool) -> list[MailFolder]:
        return list(self._tree.pick(name, subfolders))

    def _lister(self, folder: MailFolder) -> Lister:
        assert isinstance(folder, GraphFolder)
        return Lister(self._graph, folder)

    def listing(self, folder: MailFolder, cursor: str) -> Listing:
        return self._lister(folder).listing(cursor)

    def unread(self, folder: MailFolder) -> set[str]:
        return self._lister(folder).unread()

    def newest(self, folder: MailFolder, period: Period | None = None) -> Iterator[Ref]:
        given = set()
        try:
            for ref in self._lister(folder).newest(period):
                given.add(ref)
                yield ref
        except GraphError as error:
            if error.status != 500:  # Which is how a corrupt item spoils its page.
                raise
            yield from (ref for ref in super().newest(folder) if ref not in given)

    def find(self, folder: MailFolder, id: str) -> Ref | None:
        return Ref(folder.id, id) if id.strip(".") else None

    def sample(self) -> Envelope | None:
        newest = {"select": "id", "orderby": "receivedDateTime desc", "top": SAMPLES_TRIED}
        reply = self._graph.ask(self._call("mailFolders", "inbox", "messages", **newest))
        if reply.status_code == 500:  # One of them is corrupt.
            return super().sample()
        rows = self._graph.data_of(reply)["value"]
        return self._first_of([Ref("inbox", row["id"]) for row in rows])

    def heads(self, refs: Sequence[Ref]) -> Iterator[Head | Failure]:
        self._from_heads = self._details(refs, f"{BASICS},{HEADER_FIELDS}")
        for ref, row in self._from_heads.items():
            yield row if isinstance(row, Failure) else Head(_dated(ref, row), envelope_of(row))

    def fetch(self, refs: Sequence[Ref]) -> Iterator[RawMessage | Failure]:
        for some in batched(refs, self.page):
            rows = {ref: self._from_heads.pop(ref) for ref in some if ref in self._from_heads}
            rows |= self._details([ref for ref in some if ref not in rows], DETAILS)
            self._mend_links({ref: row for ref, row in rows.items() if isinstance(row, dict)})
            downloads = self._graph.each(
                [
                    replace(self._call("messages", ref.id, "$value"), limit=MAX_BYTES)
                    for ref in some
                    if isinstance(rows.get(ref), dict)
                ]
            )
            for ref in some:
                if isinstance(row := rows.get(ref), Failure):
                    yield row
                elif row and (item := self._message(_dated(ref, row), row, next(downloads))):
                    yield item

    def _mend_links(self, rows: dict[Ref, Row]) -> None:
        """Outlook does not open a link that has an immutable id. Each keeps its own, at worst."""
        listed: dict[tuple[Any, ...], list[str]] = defaultdict(list)
        for folder in {ref.folder for ref in rows}:
            refs = [ref for ref in rows if ref.folder == folder and ref.received]
            for each in self._period_of(refs, {"select": LINK_FIELDS}, immutable_ids=False):
                listed[folder, *_mark_of(each)].append(each.get("webLink", ""))
        marks = {ref: (ref.folder, *_mark_of(row)) for ref, row in rows.items()}
        times = Counter(marks.values())
        links = {
            ref: listed[mark][0]
            for ref, mark in marks.items()
            if all(mark) and times[mark] == len(listed[mark]) == 1
        }
        rest = [ref for ref in rows if ref not in links]
        links |= dict(zip(rest, self._links([ref.id for ref in rest]), strict=True))
        for ref, link in links.items():
            rows[ref]["webLink"] = link or rows[ref].get("webLink")

    def _links(self, ids: list[str]) -> list[str]:
        calls = [self._call("messages", id, select="webLink") for id in ids]
        calls = [replace(call, immutable_ids=False, tries=2) for call in calls]
        return [reply.data.get("webLink") or "" for reply in self._graph.each(calls, batch=True)]

    def _message(self, ref: Ref, row: Row, download: Reply) -> RawMessage | Failure | None:
        if download.oversize:
            return Failure(ref, str(too_large(download.oversize)))
        whole = download.ok and bool(download.content)
        try:
            # Also after a 404: only if the JSON is gone as well is the message gone.
            raw = download.content if whole else rebuild(self._graph, ref.id)
        except GraphError as error:
            return _failure(ref, error)
        except (UnreadableEmail, BadLink) as error:
            return Failure(ref, str(error))
        message = RawMessage(ref, raw, row.get("webLink") or "", provisional=not whole)
        return with_gaps_noted(message, row.get("attachments") or [])

    def _call(self, *segments: str, **options: object) -> Call:
        return Call(self._graph.mailbox + path_of(*segments, **options))

    def _details(self, refs: Sequence[Ref], fields: str) -> dict[Ref, Row | Failure]:
        """Without drafts and messages that are gone."""
        options = {"select": fields, "expand": ATTACHMENT_NAMES}
        found: dict[Ref, Row | Failure | None] = {
            ref: Failure(ref, CORRUPT) for ref in refs if ref.id.startswith(UNLISTABLE)
        }
        for folder in {ref.folder for ref in refs}:
            found |= self._by_period(
                [r for r in refs if r.folder == folder and r.received], options
            )
        rest = [ref for ref in refs if ref not in found]
        calls = [self._call("messages", ref.id, **options) for ref in rest]
        for ref, reply in zip(rest, self._graph.each(calls, batch=True), strict=True):
            try:
                found[ref] = self._graph.data_of(reply)
            except GraphError as error:
                found[ref] = _failure(ref, error)
        return {
            ref: row
            for ref, row in found.items()
            if isinstance(row, Failure) or (row and not row.get("isDraft"))
        }

    def _by_period(self, refs: list[Ref], options: dict[str, str]) -> dict[Ref, Row]:
        """Only a saving: whatever this page lacks is asked for by id."""
        rows = {row["id"]: row for row in self._period_of(refs, options)}
        return {ref: rows[ref.id] for ref in refs if ref.id in rows}

    def _period_of(
        self, refs: list[Ref], options: dict[str, str], immutable_ids: bool = True
    ) -> list[Row]:
        if len(refs) < WORTH_A_PAGE:
            return []
        # Exchange compares more finely than the whole seconds that it shows.
        first = min(ref.arrival for ref in refs)
        end = max(ref.arrival for ref in refs).replace(tzinfo=None) + timedelta(seconds=1)
        start = first.replace(tzinfo=None)
        call = self._call(
            *("mailFolders", refs[0].folder, "messages"),
            filter=f"receivedDateTime ge {start.isoformat()}Z "
            f"and receivedDateTime lt {end.isoformat()}Z",
            orderby="receivedDateTime desc",
            top=2 * len(refs),
            **options,
        )
        page = self._graph.ask(replace(call, tries=2, immutable_ids=immutable_ids)).data
        return page.get("value", [])


def _mark_of(row: Row) -> tuple[Any, Any]:
    return row.get("internetMessageId"), row.get("receivedDateTime")


def _dated(ref: Ref, row: Row) -> Ref:
    return replace(ref, received=ref.received or arrival_of(row) or UNKNOWN_ARRIVAL)


def _failure(ref: Ref, error: GraphError) -> Failure | None:
    """None if the message is gone. A fault that is not the message's own ends the run."""
    if error.status in (NO_ANSWER, *BUSY):
        raise error
    return None if error.status == 404 else Failure(ref, str(error))


JSON = {"Content-Type": "application/json"}
KEEPS_CHANGING = "Something else keeps changing it, such as a rule or a mail program. Retry it."


class GraphChanger(GraphSource, MailChanger):
    """Ids are immutable, so a call can be repeated. Never DELETE: it may bypass the trash."""

    def apply(
        self, change: Change, folder: MailFolder, targets: Sequence[Target]
    ) -> Iterator[Result]:
        for target in targets:
            yield self._apply_to(target, change)

    def _apply_to(self, target: Target, change: Change) -> Result:
        for call in self._calls(change, target.id):
            reply = self._graph.ask(call)
            if reply.status_code == 404 or reply.is_conflict:
                return Result(target, False, KEEPS_CHANGING if reply.is_conflict else "")
            self._graph.check(reply)
        # A link holds the id that a move changes.
        return Result(
            target, link=self._links([target.id])[0] if change.verb != "mark_as_read" else ""
        )

    def make_folder(self, name: str, parent: MailFolder | None) -> None:
        call = self._call("mailFolders", parent.id if parent else "msgfolderroot", "childFolders")
        body = json.dumps({"displayName": name}).encode()
        reply = self._graph.ask(replace(call, method="POST", body=body, headers=JSON))
        if reply.status_code == 400:
            raise SparkError(
                f"The folder {name!r} cannot be created ({reply.summary}). Choose another name.",
                field="folder",
            )
        if reply.code != "ErrorFolderExists":
            self._graph.check(reply)

    def _calls(self, change: Change, id: str) -> Iterator[Call]:
        message = self._graph.mailbox + path_of("messages", id)
        if change.marks_read:
            yield Call(message, "PATCH", json.dumps({"isRead": True}).encode(), JSON)
        if change.verb != "mark_as_read":
            body = {"destinationId": change.folder.id if change.folder else "deleteditems"}
            yield Call(f"{message}/move", "POST", json.dumps(body).encode(), JSON)
