"""A step's templates, once the connection's defaults have filled what it left empty."""

import html
import re
from dataclasses import dataclass
from typing import Self

from files.mime.markup import html_to_text
from outbound.email.connections import SendingSettings
from outbound.email.masking import Masked
from outbound.email.settings import SendEmailSettings
from workflows.tags import TAG

FIELDS = ("to", "cc", "bcc")
_BODY_START = re.compile(r"(?i)<body(?:\s[^<>]*+)?>")
_LINK = re.compile(r"""(?is)<a\s[^<>]*?href=["']([^"'<>]*+)["'][^<>]*+>(.{0,500}?)</a>""")


@dataclass(frozen=True)
class Wording:
    to: str
    cc: str
    bcc: str
    subject: str
    text: str
    html: str

    @classmethod
    def of(cls, settings: SendEmailSettings, defaults: SendingSettings) -> Self:
        def recipients(field: str) -> str:
            has_people = any(people_of(settings, field))
            return str(getattr(settings, field) or ("" if has_people else getattr(defaults, field)))

        to, cc, bcc = map(recipients, FIELDS)
        text, markup = settings.body or defaults.message, ""
        if settings.format == "html":
            markup = settings.body or _as_markup(text)
            text = _as_text(markup)
            start = found.end() if (found := _BODY_START.search(markup)) else 0
            markup = markup[:start] + _as_markup(settings.header) + markup[start:]
        text = "\n\n".join(filter(None, [settings.header, text]))
        return cls(to, cc, bcc, settings.subject or defaults.subject, text, markup)

    @property
    def templates(self) -> list[str]:
        return [self.to, self.cc, self.bcc, self.subject, self.text, _plain_tags(self.html)]


def people_of(settings: SendEmailSettings, field: str) -> tuple[list[str], list[str]]:
    return getattr(settings, f"{field}_users"), getattr(settings, f"{field}_roles")


def _as_markup(text: str) -> str:
    return "<p>" + "<br>".join(html.escape(text).splitlines()) + "</p>" if text else ""


def _as_text(markup: str) -> str:
    """The template is converted once, which is far quicker than converting each message."""
    masked = Masked(_plain_tags(markup))
    spelt_out = _LINK.sub(lambda a: a[2] if a[1] == a[2] else f"{a[2]} ({a[1]})", masked.text)
    # Braces that markup kept apart are no tag in the text either.
    return masked.restored(re.sub(r"\{(?=\{)", "{ ", html_to_text(spelt_out)))


def _plain_tags(markup: str) -> str:
    return TAG.sub(lambda tag: html.unescape(tag[0]), markup)
