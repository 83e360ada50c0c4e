"""The only reasons for which an email is refused, or its text cut."""

MEGABYTE = 1024 * 1024
MAX_BYTES = 150 * MEGABYTE
MAX_LEVELS = 50
MAX_PARTS = 2000
MAX_TEXT_BYTES = 20 * MEGABYTE
TEXT_CUT = "[Only the first 20 MB of text is here. The original has it all.]"


class UnreadableEmail(ValueError):
    """The email is past a limit. The message is a sentence for the user."""


def too_large(size: int) -> UnreadableEmail:
    return UnreadableEmail(
        f"This email is {size:,} bytes, over the limit of {MAX_BYTES // MEGABYTE} MB. "
        "Ask the sender to spread its files over several emails."
    )


def check_levels(levels: int) -> None:
    if levels > MAX_LEVELS:
        raise UnreadableEmail(
            f"This email is nested more than {MAX_LEVELS} levels deep. "
            "Ask the sender to attach its files to a new email."
        )


def check_parts(parts: int) -> None:
    if parts > MAX_PARTS:
        raise UnreadableEmail(
            f"This email has more than {MAX_PARTS:,} parts. "
            "Ask the sender to spread its files over several emails."
        )
