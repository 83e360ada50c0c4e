import hashlib
import json
import unicodedata


def folded(text: str) -> str:
    """Text as it is compared: without regard to case, composition or the kind of space."""
    # Turkish pairs I with ı and İ with i, so all four must be one letter here.
    lowered = unicodedata.normalize("NFKC", text).casefold().replace("i̇", "i").replace("ı", "i")
    return " ".join(unicodedata.normalize("NFC", lowered).split())


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def fingerprint(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()
