"""A Microsoft 365 mailbox on the stand-in, connected in this process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.certificates import Certificates
from tests.support.mail import make_email
from tests.support.microsoft.connecting import activate, connect
from tests.support.microsoft.server import Microsoft
from tests.support.saving import MONDAY


@dataclass(frozen=True)
class Connected:
    name: str
    # Mail requests by HTTP, and metered calls with a batch's parts, since it was last called.
    take_counts: Callable[[], tuple[int, int]]


@contextmanager
def mailbox(count: int) -> Iterator[Connected]:
    with TemporaryDirectory() as path, Microsoft(Certificates(Path(path)).server) as microsoft:
        for number in range(count):
            microsoft.box.add(make_email(f"NAV {number}"), MONDAY + timedelta(minutes=number))
        activate(microsoft)
        connection, _ = connect(microsoft, f"microsoft-{count}")
        microsoft.take_counts()
        yield Connected(connection.name, microsoft.take_counts)
