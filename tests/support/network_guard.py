"""Keeps this process's connections and name lookups on loopback."""

import ipaddress
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch


class LeftLoopback(RuntimeError):
    """Not an OSError, so that code which retries a dead server does not swallow it."""


class NetworkGuard:
    def __init__(self) -> None:
        self.refused: list[str] = []

    @contextmanager
    def installed(self) -> Iterator[None]:
        with ExitStack() as stack:
            for name in ("connect", "connect_ex", "sendto"):
                guarded = self.guard_socket_method(getattr(socket.socket, name))
                stack.enter_context(patch.object(socket.socket, name, guarded))
            for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex", "gethostbyaddr"):
                guarded = self.guard_lookup(getattr(socket, name), reverse=name == "gethostbyaddr")
                stack.enter_context(patch.object(socket, name, guarded))
            yield

    def guard_socket_method(self, method: Callable) -> Callable:
        def guarded(sock: socket.socket, *args: Any) -> Any:
            if sock.family in (socket.AF_INET, socket.AF_INET6) and not _is_loopback(args[-1][0]):
                self._refuse(f"a connection to {args[-1]}")
            return method(sock, *args)

        return guarded

    def guard_lookup(self, lookup: Callable, *, reverse: bool = False) -> Callable:
        def guarded(host: str | bytes | None, *args: Any, **kwargs: Any) -> Any:
            host = host.decode() if isinstance(host, bytes) else host
            # SMTP libraries look up the machine's own name, which may be known only to DNS.
            host = "localhost" if host == socket.gethostname() else host
            asks_nobody = not host or _is_loopback(host) or (_address(host) and not reverse)
            if not asks_nobody:
                self._refuse(f"a lookup of {host}")
            return lookup(host, *args, **kwargs)

        return guarded

    def _refuse(self, attempt: str) -> None:
        self.refused.append(attempt)
        raise LeftLoopback(f"Tests stay on loopback, but this one tried {attempt}.")


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"
