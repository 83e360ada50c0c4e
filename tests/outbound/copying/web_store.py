"""A web server that keeps what is PUT. It says just enough more to stand in for Azure."""

from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote

from tests.support.web_server import web_server


class _Store(BaseHTTPRequestHandler):
    def do_GET(self):
        store, path = self.server, unquote(self.path.partition("?")[0])
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        store.requests.append(self)
        if not self.headers.get("Authorization", "").startswith(store.secret):
            self._answer(401)
        elif self.command == "POST":
            self._answer(store.post_statuses.pop(0) if store.post_statuses else 201)
        elif self.command == "PUT" and path in store.files and self.headers["If-None-Match"] == "*":
            self._answer(412)
        elif self.command == "PUT":
            store.files[path] = self.body
            self._answer(201)
        elif path in store.files:
            self._answer(200, store.files[path])
        else:
            self._answer(200 if "restype=container" in self.path else 404)

    do_HEAD = do_PUT = do_POST = do_GET

    def _answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.send_header("Content-Range", f"bytes 0-{len(body) - 1}/{len(body)}")
        self.send_header("x-ms-blob-type", "BlockBlob")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *args):
        pass


@contextmanager
def web_store(secret):
    with web_server() as server:
        server.RequestHandlerClass = _Store
        server.files, server.secret, server.post_statuses = {}, secret, []
        yield server
