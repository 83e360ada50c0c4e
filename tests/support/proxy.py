"""A loopback TCP proxy that watches, slows, alters or breaks a plain-text conversation."""

import re
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Self

from tests.support.processes import HOST

# A request for a message's content, as against its headers, size or structure.
BODY_FETCH = re.compile(
    rb"(?im)^\S+ (?:UID )?FETCH .*(?:(?:BODY|BINARY)(?:\.PEEK)?\[(?!HEADER)|RFC822(?!\.[HS])).*$"
    rb"|^RETR \d+"
)


class Proxy:
    """A context manager that listens on `port`. Its settings can be changed while it runs.

    delay        seconds added to each round trip; bandwidth is not limited
    rewrite      maps each chunk from the server to what the client gets
    stall_after  a connection goes silent after this many server bytes, until `resume()`
    drop_after   a connection is closed after this many server bytes
    drop_before  the next reply that holds these bytes is cut off there; it is then None again
    """

    host = HOST

    def __init__(
        self,
        target_port: int,
        *,
        delay: float = 0,
        rewrite: Callable[[bytes], bytes] | None = None,
        stall_after: int | None = None,
        drop_after: int | None = None,
    ) -> None:
        self.target_port = target_port
        self.delay, self.rewrite = delay, rewrite
        self.stall_after, self.drop_after = stall_after, drop_after
        self.drop_before: bytes | None = None
        self.sent = bytearray()  # Everything that clients sent.
        self.stalled = threading.Event()
        self._resumed = threading.Event()
        self._closing = False
        self._sockets: set[socket.socket] = set()

    def __enter__(self) -> Self:
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        self._acceptor = _in_background(self._accept)
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._closing = True
        socket.create_connection((HOST, self.port)).close()  # Wakes accept().
        self._acceptor.join()
        _hang_up(*self._sockets.copy())
        self.resume()
        for sock in (self._listener, *self._sockets.copy()):
            sock.close()

    @property
    def body_fetches(self) -> list[bytes]:
        """The IMAP and POP3 commands in `sent` that ask for content. One may name many messages."""
        return [command.strip() for command in BODY_FETCH.findall(bytes(self.sent))]

    def resume(self) -> None:
        self.stall_after = None
        resumed, self._resumed = self._resumed, threading.Event()
        self.stalled.clear()
        resumed.set()

    def _accept(self) -> None:
        while True:
            client, _ = self._listener.accept()
            self._sockets.add(client)
            if self._closing:
                return
            try:
                server = socket.create_connection((HOST, self.target_port))
            except OSError:
                self._close(client)
            else:
                self._sockets.add(server)
                _in_background(self._link, client, server)

    def _link(self, client: socket.socket, server: socket.socket) -> None:
        with suppress(OSError):
            for sock in (client, server):
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        requests: SimpleQueue[tuple[float, bytes]] = SimpleQueue()
        reader = _in_background(self._read_requests, client, requests)
        sender = _in_background(self._send_requests, server, requests)
        self._pass_replies(server, client)
        reader.join()
        sender.join()
        self._close(client, server)

    def _close(self, *sockets: socket.socket) -> None:
        _hang_up(*sockets)
        for sock in sockets:
            self._sockets.discard(sock)
            sock.close()

    # The whole delay is put on requests, which are small. Each is timed from its own arrival,
    # so pipelined requests wait together, as they would on a long line.
    def _read_requests(self, client: socket.socket, requests: SimpleQueue) -> None:
        with suppress(OSError):
            while chunk := client.recv(1 << 16):
                self.sent += chunk
                requests.put((time.monotonic() + self.delay, chunk))
        requests.put((0, b""))

    def _send_requests(self, server: socket.socket, requests: SimpleQueue) -> None:
        with suppress(OSError):
            for due, chunk in iter(requests.get, (0, b"")):
                time.sleep(max(0, due - time.monotonic()))
                server.sendall(chunk)
            server.shutdown(socket.SHUT_WR)

    def _pass_replies(self, server: socket.socket, client: socket.socket) -> None:
        passed = 0
        with suppress(OSError):
            while chunk := server.recv(1 << 20):
                chunk = self.rewrite(chunk) if self.rewrite else chunk
                if (mark := self.drop_before) and mark in chunk:
                    self.drop_before = None
                    client.sendall(chunk.partition(mark)[0])
                    break
                if (room := _room(self.drop_after, passed)) < len(chunk):
                    client.sendall(chunk[:room])
                    break
                self._send_or_stall(client, chunk, passed)
                passed += len(chunk)
        _hang_up(client, server)

    def _send_or_stall(self, client: socket.socket, chunk: bytes, passed: int) -> None:
        resumed = self._resumed
        room = _room(self.stall_after, passed)
        client.sendall(chunk[:room])
        if room < len(chunk):
            self.stalled.set()
            resumed.wait()
            client.sendall(chunk[room:])


def _room(limit: int | None, passed: int) -> int:
    return 1 << 62 if limit is None else max(0, limit - passed)


def _hang_up(*sockets: socket.socket) -> None:
    for sock in sockets:
        with suppress(OSError):
            sock.shutdown(socket.SHUT_RDWR)


def _in_background(function: Callable[..., None], *args: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread
