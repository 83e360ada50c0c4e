"""HTTP for Google's libraries.

Their own httplib2 repeats a POST unasked when the connection drops, and reads a reply of any size.
"""

import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter

from core.text import counted
from vaults.connectors.base import Use
from vaults.connectors.google.faults import Passing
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


class _Trusting(HTTPAdapter):
    def __init__(self, ca_certificate: str) -> None:
        super().__init__()
        self._context = ssl.create_default_context(cadata=ca_certificate)

    def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*args, **kwargs)
        return host, {**pool, "ssl_context": self._context}


class Transport:
    def __init__(self, app: GoogleApp, timeout: int, use: Use) -> None:
        self._app, self._timeout, self._use = app, timeout, use
        self._session = self.prepared(requests.Session())

    def prepared(self, session: requests.Session) -> requests.Session:
        session.auth = lambda request: request  # Or ~/.netrc could replace the token.
        if self._app.ca_certificate:
            session.mount("https://", _Trusting(self._app.ca_certificate))
        return session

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
        def hang_up() -> None:
            with suppress(OSError, ValueError, RuntimeError):  # It has just ended by itself.
                response.raw.shutdown()

        chunks, size = [], 0
        with self._use.deadline.interrupting(hang_up):
            for chunk in response.iter_content(256 * 1024):
                chunks.append(chunk)
                size += len(chunk)
                if size > limit:
                    raise TooLarge(f"Google's reply is over the limit of {limit:,} bytes.")
        self._use.deadline.check()
        return b"".join(chunks)

    @contextmanager
    def faults_explained(self, url: str) -> Iterator[None]:
        try:
            yield
        except requests.RequestException as error:
            self._use.deadline.check()
            host = url.split("/")[2]
            self._use.trace(f"{host}: {type(error).__name__}")
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise ConnectionFault(
                    f"The certificate of {host} is not trusted. Behind a TLS proxy, give its CA "
                    "certificate in the Gmail connector's settings."
                ) from None
            if isinstance(error, requests.Timeout):
                silence = counted(self._timeout, "second")
                raise Passing(f"{host} was silent for {silence}. Try again later.") from None
            raise Passing(
                f"Cannot reach {host}, or it broke off. Check the network and the connector's "
                "endpoints."
            ) from None
