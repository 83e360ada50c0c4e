import hashlib
import json
import unicodedata
from fnmatch import fnmatchcase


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
