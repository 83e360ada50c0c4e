"""Download Link: a report that was sent as a link becomes an attachment of its email."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from lxml import etree
from pydantic import Field, field_validator, model_validator

from common.deadline import OutOfTime
from common.errors import RetryableError, SparkError
from common.schema import ADVANCED, Schema, Several
from common.text import counted, folded
from core.net.addresses import HOST
from core.net.http import MB, Limits, Reply, fetch, vetted_host
from files.generated import is_sign_in_page, is_web_page, name_of
from files.models import File
from files.search import labels_named
from files.store import blobs
from files.uploads import blocked_extensions
from formats.mime import Email, parse, safe_name
from formats.programs import program_kind
from ingestion.saving.later_files import Download
from ingestion.triggers.file_received import COLUMNS
from records.bodies import with_decrypted
from records.models import SavedEmail
from workflows.actions.support import WhenEmpty, nothing_turned_up
from workflows.engine.step import Step
from workflows.registry import Action
from workflows.table import Row

_ADDRESS = re.compile(r"(?i)https?://[^\s<>\"]+")
_TEXT_BEFORE = 200


class Link(NamedTuple):
    text: str
    address: str


def links_in(email: Email) -> list[Link]:
    """Its anchors, then the addresses that are only written out."""
    tree = etree.fromstring(f"{email.html}<p>".encode(), etree.HTMLParser(encoding="utf-8"))
    anchors = [
        Link(" ".join(["".join(each.itertext()), *each.xpath(".//img/@alt")]), address)
        for each in (() if tree is None else tree.iter("a"))  # None if all of it is a comment.
        if _ADDRESS.match(address := each.get("href", "").strip())
    ]
    known = {link.address for link in anchors}
    return anchors + [link for link in _written_out(email.text) if link.address not in known]


def _written_out(text: str) -> list[Link]:
    """Such a link's text is what stands before it on its line, or else the line above."""
    links, start = [], 0
    for found in _ADDRESS.finditer(text):
        before = text[max(start, found.start() - _TEXT_BEFORE) : found.start()]
        address = found[0].rstrip(".,;:!?'")
        if address[-1] in ")]" and address.count("(" if address[-1] == ")" else "[") == 0:
            address = address[:-1]
        links.append(Link(before.rstrip().rpartition("\n")[2], address))
        start = found.end()
    return links


MOST_LINKS = 20


class DownloadLinkSettings(Schema):
    hosts: Several = Field(
        min_length=1,
        title="Hosts",
        description="Downloads and redirects go only to these, such as reports.example.com or "
        "*.example.com.",
    )
    text_contains: str = Field("", title="Text contains", description="The link's words.")
    address_contains: str = Field("", title="Address contains", description="Such as /reports/.")
    labels: Several = Field([], title="Labels", json_schema_extra={"picker": "label"})
    unpack: bool = Field(
        True, title="Unpack", description="Also save what a ZIP or another container holds."
    )
    file_name: str = Field(
        "", title="File name", description="By default the server's.", json_schema_extra=ADVANCED
    )
    accept_web_page: bool = Field(
        False,
        title="Accept web page",
        description="The report itself is HTML. A page that asks for a password is still an error.",
        json_schema_extra=ADVANCED,
    )
    max_megabytes: int = Field(50, ge=1, le=150, title="Max megabytes", json_schema_extra=ADVANCED)
    max_seconds: int = Field(120, ge=1, le=3600, title="Max seconds", json_schema_extra=ADVANCED)
    when_empty: WhenEmpty = "carry_on"

    @field_validator("hosts")
    @classmethod
    def _only_hosts(cls, hosts: list[str]) -> list[str]:
        for host in hosts:
            if not (HOST.fullmatch(host.lower()) or host.replace(".", "").isdigit()):
                raise ValueError(f"{host!r} is no host. Give one like reports.example.com")
        return hosts

    @model_validator(mode="after")
    def _picks_a_link(self) -> "DownloadLinkSettings":
        # Following every link would also follow Unsubscribe.
        if not (self.text_contains or self.address_contains):
            raise ValueError("Say which link to follow, with Text contains or Address contains")
        return self

    def picks(self, link: Link) -> bool:
        part = self.address_contains.lower()
        in_address = part in link.address.lower() or part in unquote(link.address).lower()
        return in_address and folded(self.text_contains) in folded(link.text)


def _download_link(settings: DownloadLinkSettings, step: Step) -> None:
    with step.transaction():
        step.output.declare(COLUMNS)
    rows = {row.record: row for row in step.rows() if row.record}
    if not rows:
        nothing_turned_up(step, settings.when_empty, "There is no email to look for links in.")
    for pk, row in rows.items():
        email = SavedEmail.objects.select_related("vault", "mailbox").get(pk=pk)
        step.uses(email.vault)
        try:
            downloads = _downloads_of(email, settings, step)
        except (RetryableError, OutOfTime):
            raise  # A retry fetches only what is still missing.
        except SparkError as error:
            if len(rows) == 1:
                raise
            step.set_aside(row, f"{email}: {error}")
            continue
        with step.transaction():
            step.output.append(downloads)


def _downloads_of(email: SavedEmail, settings: DownloadLinkSettings, step: Step) -> list[Row]:
    links = links_in(with_decrypted(email.pk, parse(blobs.read(email.original_id))))
    addresses = list(dict.fromkeys(link.address for link in links if settings.picks(link)))
    if not addresses:
        nothing_turned_up(step, settings.when_empty, f"No link in {str(email)!r} matches.")
    if len(addresses) > MOST_LINKS:
        raise SparkError(f"{len(addresses):,} links match. Narrow it to {MOST_LINKS} at most.")
    downloads = (_download(Download(email, address), settings, step) for address in addresses)
    return [_row(files, email) for files in downloads if files]


def _download(download: Download, settings: DownloadLinkSettings, step: Step) -> list[File]:
    seconds = step.deadline.timeout(settings.max_seconds)
    limits = Limits(settings.max_megabytes * MB, seconds, hosts=settings.hosts)
    host = vetted_host(download.address, limits)
    if files := download.files():
        step.log(f"{files[0].name} was downloaded before.")
        return files
    if step.dry_run:  # A link may work only once.
        step.log(f"Would download a link to {host} in {str(download.email)!r}.")
        return []
    labels = labels_named(settings.labels)
    if earlier := download.fetched_before():
        name, data = earlier.name, blobs.read(earlier.blob_id)
    else:
        reply = fetch(download.address, limits)
        name, data = safe_name(settings.file_name or name_of(reply)), reply.body
        _require_a_report(reply, name, host, settings.accept_web_page)
    download.attach(name, data, step, labels, settings.unpack)
    step.log(f"Saved {name} ({counted(len(data), 'byte')}) from {host}.")
    files = download.files()
    for file in files:
        if file.problem:
            step.warn(f"{file.name}: {file.problem}")
    return files


def _require_a_report(reply: Reply, name: str, host: str, accept_web_page: bool) -> None:
    if not reply.body:
        raise SparkError(f"{host} sent an empty file. Check that the link has not expired.")
    if is_sign_in_page(reply):
        raise SparkError(
            f"{host} sent a sign-in page in place of the report. Ask for a link that needs no "
            "sign-in, or for an attachment."
        )
    if is_web_page(reply) and not accept_web_page:
        raise SparkError(
            f"{host} sent a web page, such as a sign-in page, in place of a file. If that page is "
            "the report, turn on Accept web page."
        )
    if kind := program_kind(name, reply.body, blocked_extensions()):
        raise SparkError(f"{name} from {host} is of a type that is not accepted (.{kind}).")


def _row(files: list[File], email: SavedEmail) -> Row:
    values = {"Name": files[0].name, "File ID": files[0].pk, "From": email.sender}
    values |= {"Subject": email.subject, "Received": email.received.isoformat()}
    return Row(values, [file.pk for file in files], email.pk)


DOWNLOAD_LINK = Action(
    name="download_link",
    label="Download Link",
    group="Files",
    description="Saves a report that was sent as a link as an attachment of its email, once.",
    settings=DownloadLinkSettings,
    perform=_download_link,
    check=lambda settings, actor: labels_named(settings.labels),
    icon="link",
    columns=COLUMNS,
)
