"""Showing and comparing text: names, wildcards, and senders by address or domain."""

import hashlib
import json
import re
import unicodedata
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice, product
from typing import Any

# A variable, column or system value in a setting.
TAG = re.compile(r"\{\{([^{}]*)\}\}")
# As people write them. DuckDB reads these patterns too.
AMOUNT = r"[-+(]?[$€£¥]?-?(0|[1-9][0-9]*)([.,][0-9]+|[ ’][0-9]{3})*[)%]?"
DAY = r"[0-9]{1,2}(/[0-9]{1,2}/|[-.][0-9]{1,2}[-.][0-9]{2}|[- ][A-Za-z]{3,9}[- ])[0-9]{2}.*"
AMOUNT_OR_DAY = f"{AMOUNT}|{DAY}"
CODE = r"[0-9]+([.,][0-9]+)?"  # Those of one shape are in the same order as texts and as numbers.


def as_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(as_text, value))
    return "" if value is None else str(value)


def folded(text: str) -> str:
    """Text as it is compared: without regard to case, composition or the kind of space."""
    # Turkish pairs I with ı and İ with i, so all four must be one letter here.
    lowered = unicodedata.normalize("NFKC", text).casefold().replace("i̇", "i").replace("ı", "i")
    return " ".join(unicodedata.normalize("NFC", lowered).split())


def header_key(header: str) -> str:
    """Columns match regardless of case and spacing."""
    return folded(header).replace(" ", "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def fingerprint(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


def matches_wildcards(text: str, pattern: str) -> bool:
    """The whole text, in any case. Only * and ? are special: brackets are common in subjects."""
    return fnmatchcase(folded(text), folded(pattern).replace("[", "[[]"))


def has_extension(name: str, extensions: list[str]) -> bool:
    return name.lower().endswith(tuple("." + each.lower().lstrip("*.") for each in extensions))


SENDER = re.compile(r"(?:[^\s@<>,;*]+@|@)?[^\s@<>,;*]+")


def is_from(address: str, wanted: str) -> bool:
    """Whether the address is the one wanted, or in the domain wanted or below it."""
    local, at, domain = address.rpartition("@")
    wanted_local, _, wanted_domain = wanted.lower().rpartition("@")
    domain, wanted_domain = _ascii_domain(domain), _ascii_domain(wanted_domain)
    if wanted_local:
        return (local, domain) == (wanted_local, wanted_domain)
    return bool(at) and f".{domain}".endswith(f".{wanted_domain}")


def spellings_of(domain: str) -> set[str]:
    """The ways to write it that `is_from` takes for the same domain."""
    plain = _ascii_domain(domain.lower())
    labels = [{label, _in_letters(label)} for label in plain.split(".")]
    # Only the two pure spellings of a domain with absurdly many such labels.
    mixed = islice(product(*labels), 32)
    found = {plain, ".".join(map(_in_letters, plain.split("."))), *map(".".join, mixed)}
    return found | {f"{each}." for each in found}


def _in_letters(label: str) -> str:
    with suppress(UnicodeError):
        if (
            label.startswith("xn--")
            and not (text := label[4:].encode().decode("punycode")).isascii()
        ):
            return text if text.isprintable() else label
    return label


def _ascii_domain(domain: str) -> str:
    # Not the idna codec: it reads straße as strasse, which is someone else's domain.
    return ".".join(
        label if label.isascii() else "xn--" + label[:64].encode("punycode").decode()
        for label in domain.strip(".").split(".")
    )
