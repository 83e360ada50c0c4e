"""Requests and responses, whether they travel alone or in a batch."""

import json
import uuid
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit


class Request:
    def __init__(self, method, url, headers, body=b""):
        self.method, self.url, self.body = method, url, body
        self.headers = {name.lower(): value for name, value in headers.items()}
        parts = urlsplit(url)
        self.segments = [unquote(each) for each in parts.path.strip("/").split("/")]
        # To Graph, a plus sign is not a space.
        self.query = dict(parse_qsl(parts.query.replace("+", "%2B")))

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))


@dataclass
class Response:
    status: int = 200
    body: dict | bytes = b""
    headers: dict = field(default_factory=dict)
    # How it is sent: "whole", "unannounced" (no length), "cut" (half), "stalled" or "never".
    delivery: str = "whole"

    @property
    def content(self):
        return json.dumps(self.body).encode() if isinstance(self.body, dict) else self.body


class Refusal(Exception):
    def __init__(self, status, code):
        self.response = error(status, code)


def error(status, code, retry_after=None):
    request = {"request-id": str(uuid.uuid4())}
    body = {"error": {"code": code, "message": "It went wrong.", "innerError": request}}
    return Response(status, body, request | ({"Retry-After": retry_after} if retry_after else {}))


def gateway_timeout():
    return Response(504, b"<html><body>Gateway Timeout</body></html>")
