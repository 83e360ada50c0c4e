"""Which of an email's files are saved, those inside its containers too."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from files.unpack.tree import Found
from ingestion.saving.rules import Rules


@dataclass(frozen=True)
class PlannedPart:
    part: Found
    reason: str  # Why it is not saved. Empty if it is.
    inside: Found | None = None


@dataclass(frozen=True)
class Sieve:
    rules: Rules
    blocked: Collection[str]
    save_attachments: bool = True

    def plan(self, parts: Iterable[Found], inside: Found | None = None) -> Iterator[PlannedPart]:
        """A container comes before its contents, which are listed only if it is saved."""
        for part in parts:
            reason = self._why_not_saved(part)
            yield PlannedPart(part, reason, inside)
            if part.contents and not reason:
                yield from self.plan(part.contents, part)

    def _why_not_saved(self, part: Found) -> str:
        if part.shown_in_text:
            return "An image inside the text"
        if kind := part.blocked_as(self.blocked):
            return f"A program or script, or another type that is not accepted (.{kind})"
        if (setting := self.rules.judge_file(part.name)) and not self._may_hold_wanted(part):
            return f"Left out by {setting}"
        if not self.save_attachments:
            return "Save attachments is off"
        return ""

    def _may_hold_wanted(self, part: Found) -> bool:
        return part.is_shut or not all(map(self._why_not_saved, part.contents))
