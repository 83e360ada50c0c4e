"""Mail in files: .eml, .msg, mbox, Maildir, and folders of them."""

import mmap
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from common.deadline import Deadline
from common.errors import SparkError
from formats.containers.msg import as_mime, is_msg
from formats.mime import MAX_BYTES, arrival_time, split_message
from ingestion.sources.base import (
    UNKNOWN_ARRIVAL,
    Failure,
    Listing,
    MailFolder,
    MailSource,
    RawMessage,
    Ref,
)

HEAD_BYTES = 256 * 1024
SECONDS_A_MSG = 120
# Not every program escapes "From " in a body, so a separator needs a time and a header after
# it, or else a blank line before it and a mail header after it.
MBOX_SEPARATOR = re.compile(
    rb"^(?:\xef\xbb\xbf)?From [^\n]{0,500}\d\d:\d\d[^\n]{0,100}\n(?:>From [^\n]*\n)*(?=[!-9;-~]+:)"
    rb"|(?:\A\s*|(?<=\n\n)|(?<=\n\r\n))From \S*[ \r]*\n"
    rb"(?=(?i:from|to|date|subject|received|return-path|message-id|delivered-to|x-[\w-]+):)",
    re.M,
)
MBOX_ESCAPE = re.compile(rb"^>(>*From )", re.M)
MAIL_HEADERS = {"from", "to", "date", "subject", "message-id", "received", "mime-version"}


@dataclass(frozen=True, slots=True)
class _Stretch:
    path: Path
    start: int
    end: int
    in_mbox: bool = False
    fault: str = ""
    is_msg: bool = False

    def read(self, at_most: int | None = None) -> bytes:
        if self.is_msg:
            return as_mime(self.path.read_bytes(), Deadline(SECONDS_A_MSG))[:at_most]
        with self.path.open("rb") as file:
            file.seek(self.start)
            data = file.read(min(self.end - self.start, at_most or self.end))
        return MBOX_ESCAPE.sub(rb"\1", data) if self.in_mbox else data


class DiskSource(MailSource):
    """Each path that was given is a folder."""

    identity = "disk"

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = {_printable(path): path for path in paths}
        self._stretches: dict[tuple[str, str], _Stretch] = {}
        self.passed_over: list[str] = []

    def pick(self, name: str, subfolders: bool) -> list[MailFolder]:
        return self.folders()

    def folders(self) -> list[MailFolder]:
        return [MailFolder(name, name) for name in self._paths]

    def listing(self, folder: MailFolder, cursor: str) -> Listing:
        root = self._paths[folder.id]
        refs = []
        for path in _files_under(root):
            name = _printable(path.relative_to(root.parent))
            try:
                changed = path.stat().st_ctime_ns  # Unlike mtime, no copy can preserve it.
                stretches = _messages_in(path, must_be_mail=path == root or _named_as_mail(path))
            except OSError as error:
                changed, stretches = 0, [_Stretch(path, 0, 0, fault=_unreadable(error))]
            if not stretches and path.stat().st_size:
                self.passed_over.append(name)
            for stretch in stretches:
                ref_id = f"{name} (bytes {stretch.start}-{stretch.end}, version {changed:x})"
                received = _arrival(stretch)
                size = stretch.end - stretch.start
                refs.append(Ref(folder.id, ref_id, received or UNKNOWN_ARRIVAL, size))
                self._stretches[folder.id, ref_id] = stretch
        return Listing(refs, "", {ref.id for ref in refs})

    def fetch(self, refs: Sequence[Ref]) -> Iterator[RawMessage | Failure]:
        for ref in refs:
            stretch = self._stretches[ref.folder, ref.id]
            try:
                yield (
                    Failure(ref, stretch.fault)
                    if stretch.fault
                    else RawMessage(ref, stretch.read())
                )
            except OSError as error:
                yield Failure(ref, _unreadable(error))
            except SparkError as error:
                yield Failure(ref, str(error))


def _arrival(stretch: _Stretch) -> datetime | None:
    if stretch.fault or (stretch.is_msg and stretch.end > MAX_BYTES):
        return None
    try:
        return arrival_time(stretch.read(HEAD_BYTES))
    except SparkError:
        return None  # Fetching it reports the fault.


def _files_under(root: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise SparkError(f"Cannot read {error.filename}: {error.strerror}.")

    if not root.is_dir():
        yield root
        return
    seen = set()
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        if "tmp" in subfolders and {"cur", "new"} & set(subfolders):
            subfolders.remove("tmp")  # A Maildir's deliveries in progress.
        subfolders.sort()
        # "._" files are macOS's notes on the file of the same name.
        paths = (Path(folder, name) for name in sorted(names) if not name.startswith("._"))
        yield from (path for path in paths if path.is_file() or not path.exists())


def _in_maildir(path: Path) -> bool:
    return path.parent.name in ("cur", "new") and path.suffix.lower() != ".mbox"


def _named_as_mail(path: Path) -> bool:
    return path.suffix.lower() in (".eml", ".mbox", ".msg") or _in_maildir(path)


def _messages_in(path: Path, must_be_mail: bool) -> list[_Stretch]:
    whole = _Stretch(path, 0, path.stat().st_size)
    head = whole.read(HEAD_BYTES)
    if is_msg(path.name, "", head):
        return [replace(whole, is_msg=True)]
    if not head and path.suffix.lower() == ".mbox":
        return []
    if MBOX_SEPARATOR.match(head.lstrip(b"\r\n")) and not _in_maildir(path):
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            cuts = [match.span() for match in MBOX_SEPARATOR.finditer(data)]
        ends = [start for start, _ in cuts[1:]] + [whole.end]
        escaped = len(cuts) > 1 or path.suffix.lower() != ".eml"
        return [_Stretch(path, cut[1], end, escaped) for cut, end in zip(cuts, ends, strict=True)]
    headers = MAIL_HEADERS & {name for name, _ in split_message(head)[0]}
    if headers and (must_be_mail or ("from" in headers and len(headers) > 1)):
        return [whole]
    fault = "This is not an email or an mbox file: it does not begin with mail headers."
    return [_Stretch(path, 0, 0, fault=fault)] if must_be_mail else []


def _unreadable(error: OSError) -> str:
    return f"The file cannot be read: {error.strerror}."


def _printable(path: Path) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")
