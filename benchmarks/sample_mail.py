"""A repeatable fund-operations mailbox.

Of every 100 messages, 35 are text or HTML only, 55 carry one to three attachments of
20-400 KB (PDF, XLSX, CSV) and 10 carry inline logos. One in 200 also carries a 5 MB PDF.
Attachments all differ; logos repeat, as they do in real mail.
Small mail is the same, but each attachment has 3-6 KB.
"""

import base64
import quopri
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from email.header import Header
from email.utils import format_datetime, formataddr
from typing import NamedTuple
from urllib.parse import quote

from benchmarks.sample_files import FORMATS, logo, position

START = datetime(2026, 1, 5, 6, tzinfo=UTC)
SENDERS = [
    ("Fabrikam Fund Services", "nav@fabrikam.example"),
    ("Contoso Custody", "statements@custody.contoso.example"),
    ("Northwind Prime", "confirms@northwind.example"),
    ("Zoë Müller", "zoe.mueller@woodgrove.example"),
    ("Tailspin Transfer Agency", "ta@tailspin.example"),
]
FUNDS = ["Global Macro", "Credit Opportunities", "Asia Equity", "Européen Small Cap"]
REPORTS = ["Daily NAV pack", "Trade confirmation", "Custody statement", "Margin call"]
NOTES = ["Cash break query", "Settlement update", "Pricing exception", "Corporate action notice"]
USUAL_FILES, SMALL_FILES = (21_000, 398_000), (3_000, 6_000)
DISCLAIMER = (
    "This message is confidential and intended only for its addressee. Figures are "
    "unaudited estimates and may change. If you received it in error, tell the sender."
)


class Attachment(NamedTuple):
    content_type: str
    name: str
    data: bytes


class SampleEmail(NamedTuple):
    raw: bytes
    received: datetime
    attachments: list[Attachment]


class Notice(NamedTuple):
    sender: str
    address: str
    fund: str
    topic: str
    ref: str
    received: datetime

    @property
    def domain(self) -> str:
        return self.address.partition("@")[2]


def sample_emails(count: int, seed: int = 1, *, small: bool = False) -> Iterator[SampleEmail]:
    """Oldest first. A shorter run is a prefix of a longer one."""
    rng = random.Random(seed)
    received, with_files = START, 0
    deck: list[str] = []
    for index in range(count):
        if not deck:
            deck = ["text"] * 7 + ["files"] * 11 + ["logos"] * 2
            rng.shuffle(deck)
        kind = deck.pop()
        with_files += kind == "files"
        # Small ones come by the 100,000, and mail of the future would be new to every workflow.
        received += timedelta(seconds=rng.randint(30, 300 if small else 3600))
        sender, address = rng.choice(SENDERS)
        fund, topic = rng.choice(FUNDS), rng.choice(REPORTS if kind == "files" else NOTES)
        notice = Notice(sender, address, fund, topic, f"S{seed}-{index:06d}", received)
        sizes = SMALL_FILES if small else USUAL_FILES
        yield _email(rng, notice, kind, sizes, large=not small and with_files % 110 == 55)


def _email(
    rng: random.Random, notice: Notice, kind: str, sizes: tuple[int, int], *, large: bool
) -> SampleEmail:
    body = _body(rng, notice, with_logos=kind == "logos")
    attachments = list(_attachments(rng, notice, sizes, large=large)) if kind == "files" else []
    if attachments:
        body = _multipart(rng, "mixed", [body, *(_file_part(*each) for each in attachments)])
    raw = (_headers(rng, notice) + body).replace(b"\n", b"\r\n")
    return SampleEmail(raw, notice.received, attachments)


def _body(rng: random.Random, notice: Notice, *, with_logos: bool) -> bytes:
    rows = [position(rng) for _ in range(rng.randint(3, 40))]
    intro = f"Please review the {notice.topic.lower()} for {notice.fund}, reference {notice.ref}."
    lines = "".join(f"{isin}  {units:>8}  {price:>10}\n" for isin, units, price in rows)
    plain = _text_part(
        "plain", f"Dear team,\n\n{intro}\n\n{lines}\n{notice.sender}\n\n{DISCLAIMER}\n"
    )
    logos = [f"image00{n + 1}.png" for n in range(rng.randint(1, 2))] if with_logos else []
    cell = '<td style="border:1px solid #ccc;padding:4px;font-family:Calibri">{}</td>'
    table = "".join("<tr>" + "".join(map(cell.format, row)) + "</tr>\n" for row in rows)
    images = "".join(f'<img src="cid:{name}" alt="logo">' for name in logos)
    html = _text_part(
        "html",
        f"<html><body><p>Dear team,</p><p>{intro}</p>\n<table>{table}</table>"
        f"<p>{notice.sender}</p>{images}<p><small>{DISCLAIMER}</small></p></body></html>\n",
    )
    both = _multipart(rng, "alternative", [plain, html])
    if not logos:
        return rng.choice([plain, html, both, both])
    inline = [_file_part("image/png", n, logo(notice.domain + n), inline=True) for n in logos]
    return _multipart(rng, "related", [both, *inline])


def _attachments(
    rng: random.Random, notice: Notice, sizes: tuple[int, int], *, large: bool
) -> Iterator[Attachment]:
    wanted = [
        (rng.choice(["pdf", "pdf", "xlsx", "csv"]), rng.randint(*sizes))
        for _ in range(rng.randint(1, 3))
    ]
    if large:
        wanted[0] = ("pdf", 5_000_000)
    for number, (extension, size) in enumerate(wanted, 1):
        content_type, make = FORMATS[extension]
        name = f"{notice.topic} {notice.fund} {notice.received:%Y%m%d}-{number}.{extension}"
        yield Attachment(content_type, name, make(rng, f"{notice.fund} {notice.ref}", size))


def _headers(rng: random.Random, notice: Notice) -> bytes:
    name, address, fund, topic, ref, received = notice
    domain = notice.domain
    subject = f"{topic} - {fund} - {received:%d/%m/%Y} [{ref}]"
    headers = [
        f"Return-Path: <{address}>",
        f"Received: from mail.{domain} (mail.{domain} [192.0.2.25])\n"
        f" by mx.fund.example with ESMTPS id {ref}; {format_datetime(received)}",
        f"Authentication-Results: mx.fund.example; spf=pass smtp.mailfrom={domain}",
        f"From: {formataddr((name, address))}",
        "To: Fund Operations <ops@fund.example>",
        *(["Cc: Middle Office <mo@fund.example>"] if rng.random() < 0.3 else []),
        f"Subject: {subject if subject.isascii() else Header(subject, 'utf-8', 66).encode()}",
        f"Date: {format_datetime(received - timedelta(seconds=rng.randint(1, 90)))}",
        f"Message-ID: <{ref}.{rng.getrandbits(64):016x}@{domain}>",
        "MIME-Version: 1.0\n",
    ]
    return "\n".join(headers).encode()


def _text_part(subtype: str, text: str) -> bytes:
    head = f"Content-Type: text/{subtype}; charset=utf-8\n"
    head += "Content-Transfer-Encoding: quoted-printable\n\n"
    return head.encode() + quopri.encodestring(text.encode())


def _file_part(content_type: str, name: str, data: bytes, *, inline: bool = False) -> bytes:
    filename = f'filename="{name}"' if name.isascii() else f"filename*=utf-8''{quote(name)}"
    head = f"Content-Type: {content_type}\nContent-Transfer-Encoding: base64\n"
    head += f"Content-Disposition: {'inline' if inline else 'attachment'};\n {filename}\n"
    head += f"Content-ID: <{name}>\n\n" if inline else "\n"
    return head.encode() + base64.encodebytes(data)


def _multipart(rng: random.Random, subtype: str, parts: list[bytes]) -> bytes:
    boundary = b"=_%024x" % rng.getrandbits(96)
    head = b'Content-Type: multipart/%b; boundary="%b"\n\n' % (subtype.encode(), boundary)
    return head + b"".join(b"--%b\n%b\n" % (boundary, p) for p in parts) + b"--%b--\n" % boundary
