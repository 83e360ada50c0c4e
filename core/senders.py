"""Senders, as people name them: by address or by domain."""

import re
from typing import Annotated

from pydantic import AfterValidator

from core.schema import Several

SENDER = re.compile(r"(?:[^\s@<>,;*]+@|@)?[^\s@<>,;*]+")


def _addresses_or_domains(values: list[str]) -> list[str]:
    if not all(map(SENDER.fullmatch, values)):
        raise ValueError("Give addresses (nav@fabrikam.com) or domains (fabrikam.com)")
    return values


Addresses = Annotated[Several, AfterValidator(_addresses_or_domains)]


def is_from(address: str, wanted: str) -> bool:
    """Whether the address is the one wanted, or in the domain wanted or below it."""
    local, at, domain = address.rpartition("@")
    wanted_local, _, wanted_domain = wanted.lower().rpartition("@")
    domain, wanted_domain = _ascii_domain(domain), _ascii_domain(wanted_domain)
    if wanted_local:
        return (local, domain) == (wanted_local, wanted_domain)
    return bool(at) and f".{domain}".endswith(f".{wanted_domain}")


def _ascii_domain(domain: str) -> str:
    # Not the idna codec: it reads straße as strasse, which is someone else's domain.
    return ".".join(
        label if label.isascii() else "xn--" + label[:64].encode("punycode").decode()
        for label in domain.strip(".").split(".")
    )
