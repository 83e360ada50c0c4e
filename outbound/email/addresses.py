"""Who an email goes to. Unlike those of received mail, a doubtful address is refused."""

import re
from collections.abc import Callable, Iterable, Sequence
from email.utils import unquote
from typing import NamedTuple

from common.errors import InvalidInput, SparkError
from common.text import TAG
from core.models import User
from workflows.definitions.notify import user_known_as

_MASK = re.compile("\ue000([0-9]+)\ue001")


class Masked:
    """A template with its tags hidden, so that it can be split or converted without harming one."""

    def __init__(self, template: str) -> None:
        self._tags: list[str] = []
        self.text = TAG.sub(self._hide, template.replace("\ue000", ""))

    def restored(self, text: str) -> str:
        return _MASK.sub(lambda mask: self._tags[int(mask[1])], text)

    def _hide(self, tag: re.Match[str]) -> str:
        self._tags.append(tag[0])
        return f"\ue000{len(self._tags) - 1}\ue001"


# Addresses to send to. Unlike those of received mail, one that is doubtful is refused.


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


MOST_RECIPIENTS = 500
_NAME_AND_ADDRESS = re.compile(r"([^<>]*)<([^<>]*)>")

Render = Callable[[str], str]


class AddressTemplate:
    """It is divided before it is filled, so a value cannot leave the place that it was given."""

    def __init__(self, template: str, field: str) -> None:
        self._field, masked = field, Masked(template)
        self._entries: list[Address | tuple[str, str]] = []
        for entry in entries_in(masked.text):
            named = _NAME_AND_ADDRESS.fullmatch(entry)
            name, address = (unquote(named[1].strip()), named[2]) if named else ("", entry)
            if masked.restored(entry) == entry:
                self._entries.append(self._address(entry))
            else:
                self._entries.append((masked.restored(name), masked.restored(address)))

    def addresses(self, render: Render) -> list[Address]:
        found: list[Address] = []
        for entry in self._entries:
            found += [entry] if isinstance(entry, Address) else self._filled(*entry, render)
        return found

    def _filled(self, name: str, address: str, render: Render) -> list[Address]:
        value = render(address)
        if name or not TAG.fullmatch(address):
            shown = " ".join(render(name).split())[:LONGEST_NAME]
            return [Address(self._address(value).address, shown)]
        # A single address may follow a name with a comma that nobody has quoted.
        one = value.count("@") == 1 and value.endswith(">")
        return [Address(self._address(e).address) for e in ([value] if one else entries_in(value))]

    def _address(self, entry: str) -> Address:
        try:
            return address_from(entry)
        except InvalidInput as error:
            raise SparkError(str(error), field=self._field) from None


def addresses_of_people(
    names: Sequence[str], roles: Sequence[str], field: str, warn: Callable[[str], None]
) -> list[str]:
    active, found = User.objects.filter(is_active=True).order_by("pk"), []
    for name in names:
        user = user_known_as(name)
        if user and not user.is_active:  # The others must still get theirs.
            warn(f"{name} has been deactivated, and was left out.")
        elif user and user.email:
            found.append(user.email)
        else:
            raise SparkError(
                f"There is no active user {name!r} with an email address. "
                "Name someone else in the step, or have an admin add them under Settings.",
                field=f"{field}_users",
            )
    for user in active.filter(role__in=roles):
        if user.email:
            found.append(user.email)
        else:
            warn(f"{user} has no email address, and was left out.")
    return [address_from(each).address for each in found]
