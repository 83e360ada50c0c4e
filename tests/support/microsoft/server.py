"""Entra ID and Graph on one port, and the faults that a test orders."""

import math
import random
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

from tests.support.microsoft.graph import Graph
from tests.support.microsoft.login import Login
from tests.support.microsoft.store import Mailbox
from tests.support.microsoft.wire import Request, Response, error, gateway_timeout
from tests.support.processes import HOST

ADDRESS = "ops@fund.example"
FAULTS = (
    lambda: error(429, "TooManyRequests", "0.002"),
    lambda: error(429, "ApplicationThrottled"),
    lambda: error(503, "ErrorMailboxMoveInProgress", "0.001"),
    lambda: error(500, "ErrorInternalServerError"),
    gateway_timeout,
    lambda: Response(502),
    lambda: Response(delivery="never"),
    lambda: Response(200, b"Subject: Half of an email\r\n\r\n" * 9, delivery="cut"),
)


class Microsoft:
    """A context manager. `box` is the mailbox of the person who signs in."""

    def __init__(self, certificate):
        self.ca_file, self.ca_pem = certificate.ca_file, Path(certificate.ca_file).read_text()
        self._server = _Server((HOST, 0), _Handler)
        self._server.microsoft, self._server.context = self, certificate.server_context()
        self.url = f"https://{HOST}:{self._server.server_port}"
        self.mailboxes, self.login = {}, Login(self.url)
        self.graph = Graph(self.url, self.login, self.mailboxes, self._interfere)
        self.box = self.add_mailbox(ADDRESS, login="o.ps@fund.onmicrosoft.example")
        self.login.person = self.box.login
        self.hosts_asked = set()
        self.failing_share, self.faults_given = 0, 0
        self.closing = threading.Event()
        self._orders, self._lock, self._random = [], threading.Lock(), random.Random(5)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def add_mailbox(self, address, **traits):
        self.mailboxes[address] = Mailbox(address, **traits)
        return self.mailboxes[address]

    def on(self, fragment, response, times=math.inf):
        """Answer so when the address holds `fragment`. A function may act and return None."""
        self._orders.append([fragment, response, times])

    def take_counts(self):
        """Graph's HTTP requests and metered calls since the last time."""
        counts = self.graph.requests, len(self.graph.calls)
        self.graph.requests, self.graph.calls = 0, []
        return counts

    def answer(self, request):
        self.hosts_asked.add(request.headers["host"].partition(":")[0])
        if request.segments[0] == "v1.0":
            return self.graph.answer(request)
        if request.segments[0] == "upload":
            return self._interfere(request) or self.graph.sending.upload(request)
        return self._interfere(request) or self.login.answer(request)

    def _interfere(self, request):
        with self._lock:
            for order in self._orders:
                fragment, response, times = order
                if times and fragment in unquote(request.url):
                    order[2] -= 1
                    return response() if callable(response) else response
            if self._random.random() < self.failing_share:
                self.faults_given += 1
                return self._random.choice(FAULTS)()
        return None


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def finish_request(self, request, client_address):
        with (
            suppress(ConnectionError, ssl.SSLError),
            self.context.wrap_socket(request, server_side=True) as secured,
        ):
            super().finish_request(secured, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        microsoft = self.server.microsoft
        response = microsoft.answer(Request(self.command, self.path, self.headers, body))
        content, delivery = response.content, response.delivery
        self.close_connection = delivery != "whole"
        if delivery == "never":
            return
        self.send_response(response.status)
        length = {} if delivery == "unannounced" else {"Content-Length": len(content)}
        for name, value in (response.headers | length).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(
            content[: len(content) // 2] if delivery in ("cut", "stalled") else content
        )
        if delivery == "stalled":
            microsoft.closing.wait()

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _serve

    def log_message(self, *args):
        pass
