"""Each way in which SPARK reads a mailbox, tried on one folder and held against the others."""

from collections.abc import Callable
from itertools import islice
from urllib.parse import urlsplit

from common.errors import SparkError
from common.text import counted
from formats.mime import UnreadableEmail, parse, parse_envelope
from ingestion.saving.paging import newest_first
from ingestion.sources.base import Head, Listing, MailFolder, MailSource, RawMessage, Ref
from monitoring.thorough.report import Checklist, Skipped

SAMPLES, LARGEST_SAMPLE = 5, 10 * 1024 * 1024
PAGED = 1200  # More than any provider's page.


class Reading:
    def __init__(self, source: MailSource, folder_name: str) -> None:
        self.link = ""  # To the newest sample, for a person to try.
        self._source, self._folder_name = source, folder_name
        self._folder = MailFolder("", "")
        self._listing = Listing([], "")
        self._unread: set[str] | None = None
        self._samples: list[Ref] = []
        self._fetched: list[RawMessage] = []

    def check(self, checklist: Checklist) -> None:
        if not (
            checklist.passes("Folders", self._folders) and checklist.passes("List", self._list)
        ):
            return
        checks: dict[str, Callable[[], str]] = {
            "Count": self._count,
            "Pages": self._pages,
            "Unread mail": self._list_unread,
            "Fetch": self._fetch,
            "Headers": self._headers,
            "Find again": self._find,
            "Search by date": self._search,
            "Link": self._check_link,
            "Incremental check": self._incremental,
            "Nothing marked": self._unmarked,
        }
        for name, check in checks.items():
            checklist.passes(name, check)

    def _folders(self) -> str:
        count = len(self._source.folders())
        try:
            self._folder = self._source.pick(self._folder_name, False)[0]
        except SparkError as error:  # It names the others, which the report must not.
            if error.field != "folder":
                raise
            raise SparkError("It has no folder of that name. Check the spelling.") from None
        which = "The one that you named" if self._folder_name else "The Inbox"
        return f"It has {counted(count, 'folder')}. {which} is tested."

    def _list(self) -> str:
        self._listing = self._source.listing(self._folder, "")
        newest = (ref for ref in newest_first([self._listing.refs]) if ref.size <= LARGEST_SAMPLE)
        self._samples = list(islice(newest, SAMPLES))
        return f"{counted(len(self._listing.refs), 'email')} listed."

    def _count(self) -> str:
        if shortfall := self._listing.shortfall_in(MailFolder("", "this folder")):
            raise SparkError(shortfall)
        return "The server counts no more than it listed."

    def _now_listed(self) -> set[str]:
        """To tell a fault from mail that came or went during the test."""
        return {ref.id for ref in self._source.listing(self._folder, "").refs}

    def _pages(self) -> str:
        paged = {ref.id for ref in islice(self._source.newest(self._folder), PAGED)}
        listed = {ref.id for ref in self._listing.refs}
        extra, missing = paged - listed, listed - paged if len(paged) < PAGED else set()
        if extra or missing:
            now = self._now_listed()
            if odd := (extra - now) | (missing & now):
                raise SparkError(
                    f"The listing and its pages differ by {counted(len(odd), 'email')}."
                )
        return f"Paging through the newest {len(paged):,} agrees with the listing."

    def _list_unread(self) -> str:
        self._unread = self._source.unread(self._folder)
        if self._unread is None:
            raise Skipped("This kind of mailbox does not track reading.")
        return f"{len(self._unread):,} unread."

    def _fetch(self) -> str:
        if not self._samples:
            raise Skipped("There is no email of up to 10 MB to try. Name a folder that has some.")
        items = list(self._source.fetch(self._samples))
        self._fetched = [item for item in items if isinstance(item, RawMessage)]
        problems = [item.reason for item in items if not isinstance(item, RawMessage)]
        files = 0
        for item in self._fetched:
            try:
                files += len(parse(item.raw).parts)
            except UnreadableEmail as error:
                problems.append(str(error))
        if problems or not items:
            why = problems[0] if problems else "The server says that they are gone."
            failed = len(problems or self._samples)
            raise SparkError(f"{failed} of the newest {len(self._samples)} cannot be read. {why}")
        size = sum(len(item.raw) for item in self._fetched)
        rebuilt = sum(item.provisional for item in self._fetched)
        found = f"Read the newest {len(items)}: {size:,} bytes, with {counted(files, 'file')}."
        return found + f" {rebuilt} could be had only in part or in pieces." * bool(rebuilt)

    @property
    def _newest(self) -> RawMessage:
        if not self._fetched:
            raise Skipped("No email was fetched.")
        return self._fetched[0]

    def _headers(self) -> str:
        wholes = {item.ref: parse_envelope(item.raw) for item in self._fetched or [self._newest]}
        heads = self._source.heads(self._samples)
        pairs = [
            (head.envelope, wholes[head.ref])
            for head in heads
            if isinstance(head, Head) and head.envelope and head.ref in wholes
        ]
        if not pairs:
            raise Skipped("None came without the whole email, so filters will download these.")
        if odd := sum((a.subject, a.from_address) != (b.subject, b.from_address) for a, b in pairs):
            raise SparkError(
                f"For {counted(odd, 'email')}, the subject or sender that the server gives alone "
                "is not that of the whole email. Filters on them may leave mail out."
            )
        return f"Those of {counted(len(pairs), 'email')} agree with the whole."

    def _find(self) -> str:
        ref = self._source.find(self._folder, self._newest.ref.id)
        if not (ref and any(isinstance(each, RawMessage) for each in self._source.fetch([ref]))):
            raise SparkError("The newest email cannot be had again by its id.")
        return "The newest email can be had again by its id."

    def _search(self) -> str:
        ref = self._newest.ref
        found = self._source.newest(self._folder, (ref.arrival, ref.arrival))
        if not any(each.id == ref.id for each in found):
            raise SparkError(
                "A search of its day does not find the newest email. If that has only just "
                "arrived, test again in a minute."
            )
        return "A search of its day finds the newest email."

    def _check_link(self) -> str:
        if not (link := self._newest.link):
            raise Skipped("This mailbox gives no link to its emails.")
        if not link.startswith("https://"):
            raise SparkError("The newest email's link is no https address.")
        self.link = link
        return f"The newest email has a link to {urlsplit(link).hostname}. Only you can open it."

    def _incremental(self) -> str:
        before = {ref.id for ref in self._listing.refs}
        since = self._source.listing(self._folder, self._listing.cursor)
        again = before & {ref.id for ref in since.refs}
        if len(before) > SAMPLES and again == before:  # A few may just have been read or flagged.
            raise SparkError(
                "Asked what is new, the server lists the whole folder. No mail is lost, but every "
                "run is slow."
            )
        return f"Asked what is new, the server gives {counted(len(since.refs), 'email')}."

    def _unmarked(self) -> str:
        was_unread = {item.ref.id for item in self._fetched} & (self._unread or set())
        if not was_unread:
            raise Skipped("None of the emails that were fetched is known to be unread.")
        if marked := was_unread - (self._source.unread(self._folder) or set()):
            raise SparkError(
                f"{counted(len(marked), 'email')} became read. Unless someone has just opened "
                "them, this server marks what SPARK fetches."
            )
        return f"{counted(len(was_unread), 'unread email')} stayed unread."
