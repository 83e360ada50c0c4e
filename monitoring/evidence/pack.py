"""An auditor's evidence pack. docs/how-to/audit.md describes what is in it."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import cache
from itertools import chain
from typing import Any

from django.db.models import Exists, OuterRef, Q
from django.http import StreamingHttpResponse
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.http import content_disposition_header

from core.accounts import audit
from core.accounts.actor import Actor
from files.models import Blob
from files.store import blobs
from formats.mime import safe_name
from formats.mime.digest import CONVERTED
from monitoring.evidence.archive import Archive, Pile, pieces_of
from monitoring.evidence.checks import control_files
from monitoring.evidence.scope import Scope, Wanted
from monitoring.models import may_read_reports
from monitoring.output import report_in_utc
from records.models import Attachment, DataObject, SavedEmail
from tables.kinds import Selection
from tables.models import Load
from tables.rows import LINEAGE, Origins, read
from tables.storage.contents import Successors
from tables.storage.session import session
from tables.table_records import TABLE, TableRecords
from tables.writer import WRITERS, Columns, batches_of, rows_in

FATE_COLUMNS = ("_status", "_superseded_by", "_superseded_by_file", "_loaded")


def rows_from(scope: Scope, table: DataObject) -> Iterator[dict[str, Any]]:
    # By each row's email, as one load may hold the rows of several.
    loads = table.loads.filter(Q(email=None) | Exists(scope.of_period.filter(pk=OuterRef("email"))))
    records = TableRecords(table, Selection(archived=None), scope.actor, loads=loads)
    successors, origins = Successors(records.contents), Origins()
    seen = Load.objects.visible_to(scope.actor)
    named = cache(lambda pk: seen.filter(pk=pk).values_list("pk", "name").first() or (None, None))
    with session() as sql:
        own = f"SELECT * FROM ({records.matching(sql)}) WHERE email IN {sql.numbers(scope.ids)}"
        claimed = f"({records.contents.with_claimants(sql, own)}) ORDER BY load, place"
        for some in read(sql, records.layout, claimed, ["rank", "by_rank", "by_load"]):
            for row, *ranks in zip(rows_in([origins.batch(some)]), *some.further, strict=True):
                later, loaded = successors.of(*ranks), origins.loads[row["_load"]].loaded_at
                state = ("superseded", *named(later)) if later else ("current", None, None)
                values = (*state, loaded and loaded.isoformat())
                yield row | dict(zip(FATE_COLUMNS, values, strict=True))


AS_SAVED = (
    *("subject", "from_address", "to", "cc", "message_id", "connector", "account", "folder"),
    *("verdict", "held", "rejected"),
)
STORED = ("path", "size", "sha256", "integrity")
EMAIL_COLUMNS = (
    *("email", "received", "from", *AS_SAVED, "data_object", "saved", "archived", "rebuilt"),
    *STORED,
)
ATTACHMENT_COLUMNS = ("email", "file", "name", "inside", "not_saved", *STORED)
PROBLEM_COLUMNS = ("email", "path", "problem", "expected_sha256", "found_sha256")
NOT_ON_WINDOWS = re.compile(r'[:*?"<>|]|[. ]\Z')


class Pack:
    """Iterate over it, once, for the bytes of the ZIP. `problems` is known at the end."""

    def __init__(self, actor: Actor, wanted: Wanted) -> None:
        self.scope, self.problems = Scope(actor, wanted), 0
        audit.record(actor, "Exported an evidence pack", wanted)

    def __iter__(self) -> Iterator[bytes]:
        made = timezone.now().astimezone(self.scope.zone)
        with ExitStack() as stack:
            self._archive = stack.enter_context(closing(Archive(made)))
            self._index, self._copies, self._attached, self._problems = (
                stack.enter_context(closing(Pile())) for _ in range(4)
            )
            for emails in self.scope.emails():
                yield from self._add_emails(emails)
            yield from self._add_csv("index.csv", EMAIL_COLUMNS, self._index)
            yield from self._add_csv("copies.csv", ("copy_of", *EMAIL_COLUMNS), self._copies)
            yield from self._add_csv("attachments.csv", ATTACHMENT_COLUMNS, self._attached)
            yield from self._add_csv("problems.csv", PROBLEM_COLUMNS, self._problems)
            yield from self._add_rows()
            for path, columns, lines in control_files(self.scope):
                if first := next(lines, None):
                    yield from self._add_csv(path, columns, chain([first], lines))
            reports = yield from self._add_reports()
            self.problems = len(self._problems)
            facts = {
                "scope": self.scope,
                "made": made.isoformat(timespec="seconds"),
                "emails": len(self._index),
                "reports": reports,
                "reports_closed": not may_read_reports(self.scope.actor),
                "problems": self.problems,
            }
            readme = render_to_string("monitoring/evidence_readme.txt", facts)
            yield from self._archive.add("README.txt", [readme.encode()])
            yield from self._archive.finish()

    def _add_csv(self, path: str, columns: Columns, rows: Iterable[Any]) -> Iterator[bytes]:
        return self._archive.add(path, WRITERS["csv"](columns, batches_of(rows)))

    def _add_emails(self, emails: list[list[SavedEmail]]) -> Iterator[bytes]:
        parts = defaultdict(list)
        found = Attachment.objects.filter(email__in=list(chain(*emails)))
        for part in found.select_related("file__blob", "inside"):
            parts[part.email_id].append(part)
        for records in emails:
            yield from self._add_originals(records)
            for part in _each_once([parts[each.pk] for each in records]):
                yield from self._add_part(records[0].pk, part)

    def _add_originals(self, records: list[SavedEmail]) -> Iterator[bytes]:
        """A copy that came another way has other bytes, and those are packed too."""
        packed: dict[str, dict[str, Any]] = {}
        first = records[0]
        for email in records:
            rebuilt = _why_rebuilt(email)
            if email.original_id not in packed:
                name = f"{'rebuilt' if rebuilt else 'original'}.eml"
                path = f"emails/{first.pk}/{'' if email is first else f'copy-{email.pk}-'}{name}"
                packed[email.original_id] = yield from self._add_stored(
                    first.pk, path, email.original
                )
            line = _described(email) | {"rebuilt": rebuilt} | packed[email.original_id]
            if email is first:
                self._index.append(line)
            else:
                self._copies.append(line | {"copy_of": first.pk})

    def _add_part(self, email: int, part: Attachment) -> Iterator[bytes]:
        line = {
            "email": email,
            "file": part.file_id,
            "name": part.name,
            "inside": part.inside.name if part.inside else "",
            "not_saved": part.reason,
            "sha256": part.sha256,
        }
        if part.file:
            path = f"emails/{email}/{_file_name(part.file.pk, part.name)}"
            line |= yield from self._add_stored(email, path, part.file.blob)
        self._attached.append(line)

    def _add_stored(self, email: int, path: str, blob: Blob) -> Generator[bytes, None, dict]:
        """The manifest has the hash from the time of saving, so a check fails on any damage."""
        faults: list[str] = []
        pieces, found = _read(blob.sha256, faults), ""
        first = next(pieces, b"")
        if faults:
            self._archive.expect(path, blob.sha256)
        else:
            found = yield from self._archive.add(path, chain([first], pieces), blob.sha256)
        integrity = faults[0] if faults else "intact" if found == blob.sha256 else "altered"
        if integrity != "intact":
            problem = email, path, integrity, blob.sha256, found
            self._problems.append(dict(zip(PROBLEM_COLUMNS, problem, strict=True)))
        return dict(zip(STORED, (path, blob.size, blob.sha256, integrity), strict=True))

    def _add_rows(self) -> Iterator[bytes]:
        for table in DataObject.objects.visible_to(self.scope.actor).filter(kind=TABLE.name):
            rows = rows_from(self.scope, table)
            if first := next(rows, None):
                path = f"rows/{_file_name(table.pk, f'{table.name}.csv')}"
                columns: Columns = [
                    *TABLE.columns_for(table, self.scope.actor),
                    *FATE_COLUMNS,
                    *LINEAGE,
                ]
                yield from self._add_csv(path, columns, chain([first], rows))

    def _add_reports(self) -> Generator[bytes, None, int]:
        count = 0
        for report in self.scope.reports().iterator(chunk_size=1):
            content = report_in_utc(report)
            if self.scope.wanted.sender:
                del content["messages"]  # They tell of other senders' mail.
            day = report.created_at.astimezone(self.scope.zone).date()
            text = json.dumps(content, indent=2, ensure_ascii=False)
            yield from self._archive.add(f"reconciliation/{day}-{report.pk}.json", [text.encode()])
            count += 1
        return count


def _each_once(records: list[list[Attachment]]) -> list[Attachment]:
    """The parts of one email's records. Each may have saved other files of it."""
    chosen: dict[tuple[str, str, int], Attachment] = {}
    for parts in records:
        times = Counter[tuple[str, str]]()
        for part in parts:
            times[part.name, part.sha256] += 1
            key = part.name, part.sha256, times[part.name, part.sha256]
            if key not in chosen or (part.file and not chosen[key].file):
                chosen[key] = part
    return list(chosen.values())


def _read(sha256: str, faults: list[str]) -> Iterator[bytes]:
    try:
        with blobs.open_blob(sha256) as file:
            yield from pieces_of(file)
    except blobs.BytesMissing:
        faults.append("missing")
    except Exception:  # Each storage back end has errors of its own.
        faults.append("unreadable")


def _why_rebuilt(email: SavedEmail) -> str:
    if email.provisional:
        return "Put together by SPARK from the parts that the mailbox gave"
    if email.connector == "Microsoft 365":
        return "Rebuilt by Microsoft Graph"
    if email.connector == "Import" and next(_read(email.original_id, []), b"").startswith(
        CONVERTED
    ):
        return "Converted by SPARK from an Outlook .msg file"
    return ""


def _described(email: SavedEmail) -> dict[str, Any]:
    return {name: getattr(email, name) for name in AS_SAVED} | {
        "email": email.pk,
        "from": email.sender,
        "data_object": email.object.name,
        "received": email.received.isoformat(),
        "saved": email.saved_at.isoformat(),
        "archived": email.archived_at and email.archived_at.isoformat(),
    }


def _file_name(pk: int, name: str) -> str:
    """The id keeps apart names that are equal, or differ only in case."""
    return NOT_ON_WINDOWS.sub("_", safe_name(f"{pk}-{name}"))


def pack_response(actor: Actor, wanted: Wanted) -> StreamingHttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, wanted.file_name)}
    return StreamingHttpResponse(iter(Pack(actor, wanted)), "application/zip", headers=headers)
