"""Graph's front door: tokens, rights, throttling and batches."""

import base64
import json
import random
import threading
import time
from collections import Counter
from contextlib import contextmanager

from tests.support.microsoft.changing import change, is_a_change
from tests.support.microsoft.reading import Quirks, Reading
from tests.support.microsoft.sending import Sending
from tests.support.microsoft.wire import Refusal, Request, Response, error

AT_ONCE = 4


class Graph:
    def __init__(self, url, login, mailboxes, interfere):
        self._url, self._login, self._mailboxes, self._interfere = url, login, mailboxes, interfere
        self.quirks = Quirks()
        self.sending = Sending(url)
        self.latency = 0
        self.requests = 0  # By HTTP.
        self.calls = []  # What Microsoft meters: every request but a batch, and a batch's parts.
        self.writes = []
        self.most_at_once = 0
        self._running, self._lock, self._random = Counter(), threading.Lock(), random.Random(1)

    def answer(self, request):
        with self._lock:
            self.requests += 1
        grant = self._login.grant_of(request.headers.get("authorization", "").partition(" ")[2])
        if not grant or not any(each.startswith(self._url) for each in grant.scopes):
            return error(401, "InvalidAuthenticationToken")
        if request.segments != ["v1.0", "$batch"]:
            return self._call(request, grant, 1)
        return self._interfere(request) or self._batch(json.loads(request.body)["requests"], grant)

    def _batch(self, parts, grant):
        if len(parts) > 20 or not all(part["url"].startswith("/") for part in parts):
            return error(400, "BadRequest")
        replies = []
        for part in parts:
            request = Request(part["method"], f"/v1.0{part['url']}", part.get("headers", {}))
            reply = self._call(request, grant, min(len(parts), AT_ONCE))
            if reply.delivery != "whole":
                reply = error(502, "UnknownError")
            body = reply.body
            body = body if isinstance(body, dict) else base64.b64encode(body).decode()
            replies.append(
                {"id": part["id"], "status": reply.status, "headers": reply.headers, "body": body}
            )
        self._random.shuffle(replies)
        return Response(200, {"responses": replies})

    def _call(self, request, grant, weight):
        self.calls.append(request)
        if request.method != "GET":
            self.writes.append(request)
        try:
            box, rest = self._mailbox(request.segments[1:], grant)
            with self._admitted(box, weight):
                return self._interfere(request) or self._route(request, grant, box, rest)
        except Refusal as refusal:
            return refusal.response

    def _route(self, request, grant, box, rest):
        if is_a_change(request, rest):
            return change(request, grant, box, rest)
        if response := self.sending.answer(request, grant, box, rest):
            return response
        if request.method != "GET":
            return self._write(grant)
        if not rest:
            mail = box.address if box.hosted else None
            return Response(200, {"mail": mail, "userPrincipalName": box.login})
        if not box.hosted:
            raise Refusal(404, "MailboxNotEnabledForRESTAPI")
        return Reading(request, box, self.quirks, f"{self._url}/v1.0").answer(rest)

    def _write(self, grant):
        allowed = grant.allows("Mail.ReadWrite", "Mail.Send")
        return error(501, "NotImplemented") if allowed else error(403, "ErrorAccessDenied")

    def _mailbox(self, segments, grant):
        if segments[0] == "me":
            if not grant.user:
                raise Refusal(400, "BadRequest")
            return next(b for b in self._mailboxes.values() if b.login == grant.user), segments[1:]
        if not (box := self._mailboxes.get(segments[1])):
            raise Refusal(404, "ErrorInvalidUser")
        shared = grant.allows("Mail.Read.Shared", "Mail.ReadWrite.Shared")
        if grant.user not in (None, box.login) and not (shared and grant.user in box.delegates):
            raise Refusal(403, "ErrorAccessDenied")
        return box, segments[2:]

    @contextmanager
    def _admitted(self, box, weight):
        with self._lock:
            self.most_at_once = max(self.most_at_once, self._running[box] + weight)
            if self._running[box] + weight > AT_ONCE:
                raise Refusal(429, "ApplicationThrottled")
            self._running[box] += weight
        try:
            time.sleep(self.latency)
            yield
        finally:
            with self._lock:
                self._running[box] -= weight
