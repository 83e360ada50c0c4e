"""The links in an email."""

import re
from typing import NamedTuple

from lxml import etree

from files.mime import Email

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
