"""The path template. Its slashes alone make folders: a tag's value is always part of one name."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

from files.mime import safe_name
from outbound.copying.items import Item
from workflows.tags import Tags

SLASH_OUTSIDE_TAGS = re.compile(r"/(?![^{}]*\}\})")
# Windows cannot hold these, and a copy often ends up on a share or a desktop.
NOT_PORTABLE = re.compile(r'[<>:"|?*]')
DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.I)
# It leaves room for the mark of `other_name`.
LONGEST_NAME_BYTES = 230


def levels(template: str) -> list[str]:
    return SLASH_OUTSIDE_TAGS.split(template)


def path_for(item: Item, template: str, tags: Tags) -> str:
    own = _tags_of(item, tags)
    tags = replace(tags, variables={**tags.variables, **own})
    row = replace(item.row, values=item.row.values | own)
    return "/".join(_one_name(tags.render(level, row, item.number)) for level in levels(template))


def other_name(path: str, sha256: str) -> str:
    """By its content, so that every try chooses the same."""
    taken = PurePosixPath(path)
    stem, extension = _split(taken.name)
    return str(taken.with_name(f"{stem} ({sha256[:12]}){extension}"))


def _tags_of(item: Item, tags: Tags) -> dict[str, str]:
    moment, email = item.arrived.astimezone(tags.now.tzinfo), item.email
    stem, extension = _split(item.name)
    return {
        "date": f"{moment:%Y-%m-%d}",
        "time": f"{moment:%H-%M-%S}",
        "year": f"{moment:%Y}",
        "month": f"{moment:%m}",
        "day": f"{moment:%d}",
        "sender": email.from_address if email else "",
        "subject": email.subject if email else "",
        "email_id": str(email.pk) if email else "",
        "name": item.name,
        "stem": stem,
        "extension": extension.lstrip("."),
    }


def _split(name: str) -> tuple[str, str]:
    found = re.fullmatch(r"(.+?)((?:\.tar)?\.[A-Za-z0-9]{1,12})", name)
    return (found[1], found[2]) if found else (name, "")


def _one_name(text: str) -> str:
    """Never empty, hidden or a way up."""
    stem, extension = _split(NOT_PORTABLE.sub("_", safe_name(text)) if text.strip(". ") else "_")
    stem = stem.encode()[: LONGEST_NAME_BYTES - len(extension)].decode(errors="ignore")
    name = (stem + extension).rstrip(". ") or "_"
    return f"_{name}" if name.startswith(".") or DEVICE.match(name) else name
