"""A Gmail mailbox on the tests' stand-in, which counts what is asked of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.certificates import Certificates
from tests.support.google.connecting import activated_google, connect, fill
from tests.support.google.limits import Limits


@dataclass(frozen=True)
class Metered:
    name: str
    limits: Limits

    def take_counts(self) -> tuple[int, int]:
        """The mail requests and quota units since the last call."""
        counts = self.limits.counts
        return counts.pop("requests", 0), counts.pop("units", 0)


@contextmanager
def mailbox(count: int) -> Iterator[Metered]:
    with (
        TemporaryDirectory() as directory,
        activated_google(Certificates(Path(directory)).server) as google,
    ):
        # An address of its own, so that one mailbox's records are not another's.
        box = google.new_mailbox(f"ops{google.port}@fund.example")
        fill(box, count)
        connection = connect(google, f"gmail-{google.port}", address=box.address)
        yield Metered(connection.name, google.limits)
