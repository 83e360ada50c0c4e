"""Who an email goes to: the addresses that a template gives for a row, and users and roles."""

import re
from collections.abc import Callable, Sequence
from email.utils import unquote

from django.db.models import Q

from core.errors import InvalidInput, SparkError
from core.models import User
from outbound.email.addresses import LONGEST_NAME, Address, address_from, entries_in
from outbound.email.masking import Masked
from workflows.tags import TAG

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
        user = active.filter(Q(username=name) | Q(email__iexact=name)).first()
        if user is None or not user.email:
            raise SparkError(
                f"There is no active user {name!r} with an email address. "
                "An admin can add one under Settings.",
                field=f"{field}_users",
            )
        found.append(user.email)
    for user in active.filter(role__in=roles):
        if user.email:
            found.append(user.email)
        else:
            warn(f"{user} has no email address, and was left out.")
    return [address_from(each).address for each in found]
