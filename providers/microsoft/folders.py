"""The folder tree, and what a folder holds: by delta where that is safe, or else row by row."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from itertools import pairwise
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from common.text import folded
from ingestion.models import Folder
from ingestion.sources.base import Listing, MailFolder, Period, Ref, find_folder, folder_meant
from providers.microsoft.graph import BadLink, Call, Graph, GraphError, path_of
from providers.microsoft.http import BUSY, NO_ANSWER
from records.models import Mailbox
from vaults.errors import Unreachable


class Cursor(BaseModel):
    """What a run leaves for the next one about a folder."""

    # The ids from the top level down to the folder, which spare the next run a walk of the tree.
    trail: tuple[str, ...] = ()
    delta_link: str = ""
    # The most items that the folder can have held when that link was given.
    at_most: int | None = None

    @classmethod
    def read(cls, text: str) -> Self:
        try:
            return cls.model_validate_json(text)
        except ValidationError:
            return cls()


FOLDER_FIELDS = "id,displayName,parentFolderId,childFolderCount,totalItemCount,unreadItemCount"
# They work in every language. Not "archive", which people also call folders of their own.
WELL_KNOWN = ("inbox", "sentitems", "deleteditems", "junkemail")


@dataclass(frozen=True, kw_only=True)
class GraphFolder(MailFolder):
    trail: tuple[str, ...]
    children: int
    total: int
    unread: int


def _folder(row: dict[str, Any], parent: GraphFolder | None) -> GraphFolder:
    name = row.get("displayName") or row["id"]
    return GraphFolder(
        row["id"],
        f"{parent.name}/{name}" if parent else name,
        trail=(*(parent.trail if parent else ()), row["id"]),
        children=row.get("childFolderCount", 1),
        total=row.get("totalItemCount") or 0,
        unread=row.get("unreadItemCount") or 0,
    )


class Tree:
    def __init__(self, graph: Graph, mailbox: Mailbox) -> None:
        self._graph, self._mailbox = graph, mailbox

    def _call(self, *segments: str, **options: object) -> Call:
        return Call(
            self._graph.mailbox + path_of("mailFolders", *segments, select=FOLDER_FIELDS, **options)
        )

    def everything(self) -> list[GraphFolder]:
        pages = self._graph.pages(self._call(top=250))
        return self._with_descendants(_folder(row, None) for page in pages for row in page["value"])

    def pick(self, name: str, subfolders: bool) -> list[GraphFolder]:
        top = self._named(name)
        if (asked := folder_meant(name)) != folded(top.name):
            top = replace(top, alias=asked)
        return self._with_descendants([top]) if subfolders else [top]

    def _named(self, name: str) -> GraphFolder:
        first, _, rest = name.strip("/").partition("/")
        if (alias := folder_meant(first)) in WELL_KNOWN:
            known = _folder(self._graph.get(self._call(alias)), None)
            if not rest:
                return replace(known, is_inbox=alias == "inbox")
            name = f"{known.name}/{rest}"
        if remembered := self._remembered(name):
            return remembered
        folders = {folder.id: folder for folder in self.everything()}
        return folders[find_folder(list(folders.values()), name).id]

    def _remembered(self, name: str) -> GraphFolder | None:
        """The folder that had this name last time, if one batch shows that it still has."""
        wanted = folded(name.strip("/"))
        rows = Folder.objects.filter(mailbox=self._mailbox.pk or 0).order_by("-pk")
        for its_name, cursor in rows.values_list("name", "cursor"):
            trail = Cursor.read(cursor).trail
            if trail and (folded(its_name) == wanted or trail[-1] == name):
                folder = self._at_end_of(trail)
                return folder if folder and folder.name == its_name else None
        return None

    def _at_end_of(self, trail: tuple[str, ...]) -> GraphFolder | None:
        # From the root, as a deleted folder keeps its name and moves into Deleted Items.
        calls = [self._call(each) for each in ("msgfolderroot", *trail)]
        replies = list(self._graph.each(calls, batch=True))
        if not all(reply.ok and reply.data for reply in replies):
            return None
        folder = None
        for above, row in pairwise(reply.data for reply in replies):
            if row.get("parentFolderId") != above["id"]:
                return None
            folder = _folder(row, folder)
        return folder

    def _with_descendants(self, tops: Iterable[GraphFolder]) -> list[GraphFolder]:
        found: dict[str, GraphFolder] = {}
        level = {folder.id: folder for folder in tops}
        while level:
            found |= level
            parents = [folder for folder in level.values() if folder.children]
            calls = [self._call(folder.id, "childFolders", top=250) for folder in parents]
            replies = self._graph.each(calls, batch=True)
            level = {
                row["id"]: _folder(row, parent)
                for parent, call, reply in zip(parents, calls, replies, strict=True)
                if reply.status_code != 404  # It was deleted just now.
                for page in self._graph.pages(call, reply)
                for row in page["value"]
                if row["id"] not in found
            }
        return list(found.values())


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
        last, total = Cursor.read(cursor), self._folder.total
        if last.delta_link:
            with _unless_doubtful():
                rows, removed, link = self._delta(last.delta_link)
                explains_count = last.at_most is None or total <= last.at_most + len(rows)
                if explains_count and len(removed) <= REMOVALS_CHECKED:
                    gone = self._drop_gone(rows, removed)
                    # Some may have come after the folder was counted.
                    cursor = self._cursor(link, total + len(rows))
                    return Listing(self._refs(rows), cursor, removed=gone)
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
        unlisted = 0
        if not link or len(rows) < self._folder.total:
            listed, counted = len(rows), self._count()
            rows |= self._scan(FIELDS)
            if len(rows) < counted:  # Mail may have left meanwhile.
                unlisted = max(0, min(counted, self._count()) - len(rows))
            # A delta that has missed something is not built on. The next run lists in full.
            link = link if len(rows) == listed and not unlisted else ""
        refs = self._refs(rows)
        cursor = self._cursor(link, max(self._folder.total, len(rows)))
        return Listing(refs, cursor, present={ref.id for ref in refs}, unlisted=unlisted)

    def _count(self) -> int:
        """Of its messages. The folder's own total also counts tasks and the like."""
        call = Call(self.path(select="id", top=1, count="true"), tries=2)
        return self._graph.ask(call).data.get("@odata.count", 0)

    def _cursor(self, link: str, at_most: int) -> str:
        return Cursor(trail=self._folder.trail, delta_link=link, at_most=at_most).model_dump_json()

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
