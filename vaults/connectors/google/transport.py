"""HTTP for Google's libraries.

Their own httplib2 repeats a POST unasked when the connection drops, and reads a reply of any size.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import requests

from vaults.connectors import https
from vaults.connectors.base import Use
from vaults.connectors.google.faults import NotConnected, Passing
from vaults.connectors.google.settings import GoogleApp
from vaults.errors import ConnectionFault

USUAL_BYTES = 24 * 1024 * 1024


class TooLarge(ConnectionFault):
    pass


@dataclass(frozen=True, repr=False)
class Reply:
    status: int
    headers: Mapping[str, str]
    data: bytes


class Transport:
    def __init__(self, app: GoogleApp, timeout: int, use: Use) -> None:
        self._app, self._timeout, self._use = app, timeout, use
        self._session = self.prepared(requests.Session())

    def prepared(self, session: requests.Session) -> requests.Session:
        return https.prepared(session, self._app.ca_certificate)

    def close(self) -> None:
        self._session.close()

    def send(
        self, method: str, url: str, body: Any, headers: Any, limit: int = USUAL_BYTES
    ) -> Reply:
        """Exactly one request, whose reply is dropped once it passes `limit` bytes."""
        with (
            self.faults_explained(url),
            self._session.request(
                method,
                url,
                data=body.encode() if isinstance(body, str) else body,
                headers=headers,
                timeout=self._use.deadline.timeout(self._timeout),
                stream=True,
                allow_redirects=False,
            ) as response,
        ):
            data = self._read(response, limit)
        status = response.status_code
        self._use.trace(f"{method} {urlsplit(url).path} -> {status}, {len(data):,} bytes")
        return Reply(status, {k.lower(): v for k, v in response.headers.items()}, data)

    def _read(self, response: requests.Response, limit: int) -> bytes:
        try:
            return https.read_at_most(response, limit, self._use.deadline)
        except https.Oversize:
            raise TooLarge(f"Google's reply is over the limit of {limit:,} bytes.") from None

    @contextmanager
    def faults_explained(self, url: str) -> Iterator[None]:
        try:
            yield
        except requests.RequestException as error:
            self._use.deadline.check()
            host = url.split("/")[2]
            self._use.trace(f"{host}: {type(error).__name__}")
            trouble = https.passing_trouble(error, host, self._timeout)
            kind = NotConnected if https.never_connected(error) else Passing
            raise kind(
                f"Cannot reach Google: {trouble}. Check the network and the connector's endpoints."
            ) from None
