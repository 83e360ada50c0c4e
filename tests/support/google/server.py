"""The stand-in's HTTPS server, and batches."""

import random
import threading
import time
from contextlib import suppress
from email import message_from_bytes, message_from_string
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, parse_qsl, urlsplit

from tests.support.google.api import find_route
from tests.support.google.limits import Limits
from tests.support.google.mailbox import Mailbox
from tests.support.google.oauth import OAuth
from tests.support.google.replies import HangUp, Refusal, Reply
from tests.support.google.sending import PATHS as SENDING_PATHS
from tests.support.google.sending import Sending
from tests.support.processes import HOST

ADDRESS = "ops@fund.example"


class Google:
    """A context manager. `box` is the mailbox of ADDRESS."""

    def __init__(self, certificate):
        self._certificate, self._lock = certificate, threading.Lock()
        self._random = random.Random(2)
        self.mailboxes = {}
        self.box = self.new_mailbox(ADDRESS)
        self.oauth, self.limits = OAuth(self.mailboxes), Limits()
        self.sending = Sending(self)
        self.calls = []  # The path and query of each call, in a batch or not.
        self.writes = []  # Every call but a GET, known or not.
        self.before_call = lambda path, query: None
        self.alter_batch = lambda parts: parts
        self.seconds_a_byte = 0  # Above 0, replies trickle.

    def new_mailbox(self, address):
        return self.mailboxes.setdefault(address, Mailbox(address))

    def __enter__(self):
        self._server = server = ThreadingHTTPServer((HOST, 0), _Handler)
        server.google, server.tls = self, self._certificate.server_context()
        server.handle_error = _ignore_network_faults
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.port = server.server_port
        self.url = f"https://{HOST}:{self.port}"
        return self

    def __exit__(self, *exc_info):
        self._server.shutdown()
        self._server.server_close()

    @property
    def settings(self):
        """What points the connector here."""
        return {
            "auth_endpoint": f"{self.url}/auth",
            "token_endpoint": f"{self.url}/token",
            "api_endpoint": self.url,
            "imap_host": HOST,
            "ca_certificate": Path(self._certificate.ca_file).read_text(),
            "quota_per_minute": self.limits.quota,
        }

    def answer(self, method, target, headers, body):
        with self._lock:
            try:
                if target == "/token":
                    return self.oauth.token(dict(parse_qsl(body.decode())))
                self.limits.admit_request()
                if urlsplit(target).path in SENDING_PATHS:
                    return self.sending.answer(target, headers, body)
                if urlsplit(target).path in ("/batch", "/batch/gmail/v1"):
                    return self._batch(headers, body)
                return self._call(method, target, headers["Authorization"], body)
            except Refusal as refusal:
                return refusal.reply

    def _call(self, method, target, authorization, body=b""):
        url = urlsplit(target)
        query = parse_qs(url.query)
        self.calls.append((url.path, query))
        if method != "GET":
            self.writes.append(f"{method} {url.path}")
            query["body"] = body
        self.before_call(url.path, query)
        user, scopes = self.oauth.bearer(authorization)
        route, names = find_route(method, url.path)
        if route.scopes.isdisjoint(scopes):
            raise Refusal(403, "insufficientPermissions", "Insufficient Permission")
        if user not in self.mailboxes:
            raise Refusal(400, "failedPrecondition", "Precondition check failed.")
        self.limits.charge(user, route.units(query))
        if names and names[0] in self.limits.broken:
            raise self.limits.broken[names[0]]
        return Reply(200, route.answer(self.mailboxes[user], query, *names))

    def _batch(self, headers, body):
        head = f"Content-Type: {headers['Content-Type']}\r\n\r\n".encode()
        requests = message_from_bytes(head + body).get_payload()
        if len(requests) > 100:
            raise Refusal(400, "invalidArgument", "Too many requests in the batch.")
        parts = [self._part(request, headers["Authorization"]) for request in requests]
        self._random.shuffle(parts)
        content = b"".join(b"--batch_x\r\n%s\r\n" % part for part in self.alter_batch(parts))
        kind = {"Content-Type": "multipart/mixed; boundary=batch_x"}
        return Reply(200, content + b"--batch_x--\r\n", kind)

    def _part(self, request, authorization):
        line, _, rest = request.get_payload().partition("\n")
        method, target, _ = line.split()
        try:
            self.limits.maybe_fail()
            own = message_from_string(rest)["Authorization"]
            reply = self._call(method, target, own or authorization)
        except Refusal as refusal:
            reply = refusal.reply
        id = " ".join(request["Content-ID"].split())[1:-1]
        return (
            f"Content-Type: application/http\r\nContent-ID: <response-{id}>\r\n\r\n"
            f"HTTP/1.1 {reply.status} {HTTPStatus(reply.status).phrase}\r\n"
            "Content-Type: application/json; charset=UTF-8\r\n\r\n"
        ).encode() + reply.content


def _ignore_network_faults(request, address):
    with suppress(OSError):
        raise


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def finish(self):
        super().finish()
        self.request.close()

    def _answer(self):
        google = self.server.google
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            reply = google.answer(self.command, self.path, self.headers, body)
        except HangUp:
            self.close_connection = True
            return
        content = reply.content
        self.send_response(reply.status)
        for name, value in {**reply.headers, "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        pause = google.seconds_a_byte
        for piece in map(bytes, zip(content, strict=True)) if pause else [content]:
            self.wfile.write(piece)
            time.sleep(pause)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _answer

    def log_message(self, format, *args):
        pass
