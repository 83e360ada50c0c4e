"""What a folder holds: by delta where that can be trusted, and else row by row."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from typing import Any

from ingestion.sources.base import Listing, Period, Ref
from ingestion.sources.graph.cursor import Cursor
from ingestion.sources.graph.folders import GraphFolder
from vaults.connectors.microsoft.graph import Call, Graph, path_of
from vaults.connectors.microsoft.graph_errors import BadLink, GraphError
from vaults.connectors.microsoft.transport import BUSY, NO_ANSWER
from vaults.errors import Unreachable

Row = dict[str, Any]
FIELDS = "id,receivedDateTime,isDraft"
ROWS_A_PAGE = 500
# Past this many, listing the folder is cheaper than asking about each.
REMOVALS_CHECKED = 200
MOST_UNLISTABLE = 20
# In place of the id of an item that Graph cannot even list, so that it is reported as failed.
UNLISTABLE = "unlistable item "


def arrival_of(row: Row) -> datetime | None:
    if not (stamp := row.get("receivedDateTime")):
        return None
    return datetime.fromisoformat(stamp).astimezone(UTC).replace(microsecond=0)


@contextmanager
def _unless_doubtful() -> Iterator[None]:
    """Leave the block over a fault that another way of listing may get round."""
    try:
        yield
    except BadLink:
        pass
    except GraphError as error:
        if error.status in (NO_ANSWER, 403, *BUSY):
            raise


class Lister:
    def __init__(self, graph: Graph, folder: GraphFolder) -> None:
        self._graph, self._folder = graph, folder

    def path(self, *segments: str, **options: object) -> str:
        below = path_of("mailFolders", self._folder.id, "messages", *segments, **options)
        return self._graph.mailbox + below

    def listing(self, cursor: str) -> Listing:
        if link := Cursor.read(cursor).delta_link:
            with _unless_doubtful():
                rows, removed, link = self._delta(link)
                if len(removed) <= REMOVALS_CHECKED:
                    gone = self._drop_gone(rows, removed)
                    return Listing(self._refs(rows), self._cursor(link), removed=gone)
        return self._whole()

    def newest(self, period: Period | None) -> Iterator[Ref]:
        options = {"select": FIELDS, "orderby": "receivedDateTime desc", "top": ROWS_A_PAGE}
        if period:
            ends = {"ge": period[0].toordinal(), "lt": period[1].toordinal() + 1}
            clauses = [
                f"receivedDateTime {how} {date.fromordinal(day)}T00:00:00Z"
                for how, day in ends.items()
                if date(1970, 1, 1).toordinal() < day < date.max.toordinal()
            ]
            options |= {"filter": " and ".join(clauses)} if clauses else {}
        for page in self._graph.pages(Call(self.path(**options), tries=2)):
            yield from self._refs({row["id"]: row for row in page["value"]})

    def _whole(self) -> Listing:
        rows: dict[str, Row] = {}
        link = ""
        with _unless_doubtful():
            # With no filter: a filtered delta stops at 5,000, and hides old mail that is moved in.
            rows, removed, link = self._delta(self.path("delta", select=FIELDS))
            self._drop_gone(rows, removed)
        if not link or len(rows) < self._folder.total:
            listed = len(rows)
            rows |= self._scan(FIELDS)
            # A delta that has missed something is not built on. The next run lists in full.
            link = link if len(rows) == listed else ""
        refs = self._refs(rows)
        return Listing(refs, self._cursor(link), present={ref.id for ref in refs})

    def _cursor(self, link: str) -> str:
        return Cursor(trail=self._folder.trail, delta_link=link).model_dump_json()

    def _refs(self, rows: dict[str, Row]) -> list[Ref]:
        return [
            Ref(self._folder.id, id, arrival_of(row))
            for id, row in rows.items()
            if not row.get("isDraft")
        ]

    def _delta(self, link: str) -> tuple[dict[str, Row], set[str], str]:
        rows: dict[str, Row] = {}
        removed = set()
        for page in self._graph.pages(Call(link, page_size=ROWS_A_PAGE)):
            for row in page["value"]:
                if "@removed" in row:
                    removed.add(row["id"])
                else:  # A change may come with only the properties that changed.
                    rows.setdefault(row["id"], {}).update(row)
        if not page.get("@odata.deltaLink"):
            raise BadLink("Microsoft's listing ended early. Try again.")
        return rows, removed, page["@odata.deltaLink"]

    def _drop_gone(self, rows: dict[str, Row], removed: set[str]) -> set[str]:
        """Changes are replayed, in any order, so a removed message may well be back."""
        ids, gone = list(removed), set()
        paths = [path_of("messages", id, select=f"{FIELDS},parentFolderId") for id in ids]
        replies = self._graph.each([Call(self._graph.mailbox + each) for each in paths], batch=True)
        for id, reply in zip(ids, replies, strict=True):
            row = {} if reply.status_code == 404 else self._graph.data_of(reply)
            if row.get("parentFolderId") == self._folder.id:
                rows[id] = row
            else:
                rows.pop(id, None)
                gone.add(id)
        return gone

    def unread(self) -> set[str]:
        with _unless_doubtful():
            call = Call(self.path(filter="isRead eq false", select="id", top=1000))
            ids = {row["id"] for page in self._graph.pages(call) for row in page["value"]}
            if len(ids) >= self._folder.unread:
                return ids
        return {id for id, row in self._scan(f"{FIELDS},isRead").items() if not row.get("isRead")}

    def _scan(self, fields: str) -> dict[str, Row]:
        """By offsets of its own, which get past short pages, bad links and a corrupt item.

        Oldest first, so that new mail shifts nothing. Mail that leaves meanwhile can hide a row
        until the next scan.
        """
        rows: dict[str, Row] = {}
        skip, top, good_pages, unlistable = 0, ROWS_A_PAGE, 0, 0
        last = datetime.fromtimestamp(0, UTC).isoformat()
        while skip < 2 * (self._folder.total + ROWS_A_PAGE):
            path = self.path(select=fields, orderby="receivedDateTime", top=top, skip=skip)
            reply = self._graph.ask(Call(path, tries=2))
            if reply.status_code in (500, 502, 504) and unlistable < MOST_UNLISTABLE:
                good_pages = 0
                if top > 1:
                    top = max(1, top // 10)
                    continue
                unlistable += 1
                rows[f"{UNLISTABLE}{unlistable}"] = {"receivedDateTime": last}
                skip += 1
                continue
            page = self._graph.data_of(reply)
            if not page["value"] and "@odata.nextLink" not in page:
                return rows
            for row in page["value"]:
                rows[row["id"]], last = row, row.get("receivedDateTime") or last
            skip += len(page["value"]) or top
            if (good_pages := good_pages + 1) % 10 == 0:
                top = min(top * 10, ROWS_A_PAGE)
        raise Unreachable(f"Microsoft's listing of {self._folder.name!r} has no end. Try again.")
