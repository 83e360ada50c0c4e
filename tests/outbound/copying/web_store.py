"""A web server that keeps what is PUT. With a little more, it stands in for Azure and GCS."""

import json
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


class GcsStore(_Store):
    def do_GET(self):
        name = unquote(self.path.partition("?")[0].partition("/o/")[2])
        if name in self.server.files:
            self._describe(name)
        else:
            self._answer(404 if name else 200, b"{}")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        parts = body.split(b"\r\n--" + self.headers.get_param("boundary").encode())
        facts, data = (part.partition(b"\r\n\r\n")[2] for part in parts[:2])
        name = json.loads(facts)["name"]
        if name in self.server.files and "ifGenerationMatch=0" in self.path:
            self._answer(412, b"{}")
        else:
            self.server.files[name] = data
            self._describe(name)

    def _describe(self, name):
        data = self.server.files[name]
        facts = json.dumps({"name": name, "size": len(data)}).encode()
        self._answer(200, data if "alt=media" in self.path else facts)


@contextmanager
def web_store(secret="", handler=_Store):
    with web_server() as server:
        server.RequestHandlerClass = handler
        server.files, server.secret, server.post_statuses = {}, secret, []
        yield server
