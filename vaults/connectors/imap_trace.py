"""The IMAP exchange for a run's log: commands and replies, without credentials or mail."""

from collections.abc import Callable
from typing import Any

LONGEST_LINE = 300


def trace_imap(imap: Any, trace: Callable[[str], None]) -> None:
    """Watch an imaplib connection. Mail comes as literals, of which only the size is shown."""
    send, readline = imap.send, imap.readline
    signing_in = False

    def traced_send(data: bytes) -> None:
        nonlocal signing_in
        words = data.split(maxsplit=2)
        if len(words) > 1 and words[0].startswith(imap.tagpre):
            signing_in = words[1].upper() in (b"LOGIN", b"AUTHENTICATE")
            trace(f"> {_shown(b' '.join(words[:2]) + b' ***' if signing_in else data)}")
        send(data)

    def traced_readline() -> bytes:
        line = readline()
        if signing_in:  # A refusal may quote what it was sent.
            trace(f"< {_shown(b' '.join(line.split()[: 1 if line[:1] == b'+' else 2]))}")
        else:  # A short message may come as a quoted string.
            before, section, _ = line.partition(b'] "')
            trace(f"< {_shown(before + b'] ***' if section and b'BODY[' in before else line)}")
        return line

    imap.send, imap.readline = traced_send, traced_readline


def _shown(line: bytes) -> str:
    return repr(line.strip()[:LONGEST_LINE])[2:-1]
