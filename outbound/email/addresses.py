"""Addresses to send to. Unlike those of received mail, one that is doubtful is refused."""

import re
from collections.abc import Iterable
from email.utils import unquote
from typing import NamedTuple

from core.errors import InvalidInput

LONGEST_ADDRESS = 254
LONGEST_NAME = 400

_ATOM = r'[^\s\x00-\x1f\x7f-\x9f()<>\[\]:;@\\,."]+'
_ADDRESS = re.compile(rf"({_ATOM}(?:\.{_ATOM})*)@({_ATOM}(?:\.{_ATOM})*)")
_DOMAIN = re.compile(r"[\w-]+(?:\.[\w-]+)*", re.ASCII)
_QUOTED = r'"(?:[^"\\\r\n]|\\.)*+"'
# An escaped quote opens nothing, or a line of them would be read to its end from each.
_ENTRY = re.compile(rf'(?:{_QUOTED}|\\"|[^,;\r\n])++')
_NAMED = re.compile(rf'\s*+({_QUOTED}|[^<>@":]*+)\s*+<([^<>]*)>\s*')


class Address(NamedTuple):
    address: str
    name: str = ""


def entries_in(text: str) -> list[str]:
    """Commas, semicolons and line breaks divide them, except in a quoted name."""
    return [entry for found in _ENTRY.findall(text) if (entry := found.strip())]


def address_from(entry: str) -> Address:
    """From `ann@fund.example` or `Ann <ann@fund.example>`."""
    named = _NAMED.fullmatch(entry)
    name, address = (unquote(named[1].strip()), named[2]) if named else ("", entry)
    parts = _ADDRESS.fullmatch(address.strip()) if len(address) <= LONGEST_ADDRESS else None
    # A reader would decode an encoded word, and show another address than the one that was used.
    domain = _ascii_domain(parts[2]) if parts and "=?" not in address else ""
    if not parts or not domain or len(f"{parts[1]}@{domain}") > LONGEST_ADDRESS:
        raise InvalidInput(
            f"{entry[:80]!r} is not an email address. Write one like ann@fund.example, "
            'or "Lee, Ann" <ann@fund.example>.'
        )
    return Address(f"{parts[1]}@{domain}", " ".join(name.split())[:LONGEST_NAME])


def addresses_in(given: str | Iterable[str | Address]) -> list[Address]:
    found: list[Address] = []
    for each in [given] if isinstance(given, str) else given:
        found += [each] if isinstance(each, Address) else map(address_from, entries_in(each))
    return found


def without_repeats(*fields: Iterable[Address]) -> list[list[Address]]:
    """Each address stays only where it first appears."""
    seen: set[str] = set()
    kept: list[list[Address]] = [[] for _ in fields]
    for field, own in zip(fields, kept, strict=True):
        for each in field:
            if each.address.lower() not in seen:
                seen.add(each.address.lower())
                own.append(each)
    return kept


def _ascii_domain(domain: str) -> str:
    if not domain.isascii():
        import idna

        try:
            # The standard library's older rules would turn straße into strasse, another domain.
            domain = idna.encode(domain, uts46=True).decode()
        except UnicodeError:
            return ""
    return domain if _DOMAIN.fullmatch(domain) else ""
