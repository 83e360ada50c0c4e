"""messages.send, as JSON and as media."""

import json
import uuid
from base64 import urlsafe_b64decode

from tests.support.google.api import SCOPE
from tests.support.google.replies import Refusal, Reply
from tests.support.outbox import Delivered, parsed

PATH = "/gmail/v1/users/me/messages/send"
PATHS = (PATH, f"/upload{PATH}")
SENDING = {f"{SCOPE}send", f"{SCOPE}modify", "https://mail.google.com/"}


class Sending:
    def __init__(self, google):
        self._google = google
        self.delivered = []
        self.after_accepting = []  # Exceptions to raise in place of the next answers.
        self.size_limit = 36_700_160

    def answer(self, target, headers, body):
        google = self._google
        google.writes.append(f"POST {PATH}")
        user, scopes = google.oauth.bearer(headers["Authorization"])
        if SENDING.isdisjoint(scopes):
            raise Refusal(403, "insufficientPermissions", "Insufficient Permission")
        google.limits.charge(user, 100)
        mail = parsed(self._raw(target, headers, body))
        mail.replace_header("Message-ID", f"<{uuid.uuid4().hex}@mail.gmail.example>")
        kept = mail.as_bytes()
        if not (delivered := Delivered.of(mail)).recipients:
            raise Refusal(400, "invalidArgument", "Recipient address required")
        self.delivered.append(delivered)
        id = google.mailboxes[user].add(kept, folder="SENT", also=())
        if self.after_accepting:
            raise self.after_accepting.pop(0)
        return Reply(200, {"id": id, "threadId": id, "labelIds": ["SENT"]})

    def _raw(self, target, headers, body):
        as_media = target.startswith("/upload")
        if len(body) > (self.size_limit if as_media else 5 * 1024 * 1024):
            raise Refusal(413, "uploadTooLarge", "Request too large")
        if not as_media:
            return urlsafe_b64decode(json.loads(body)["raw"] + "==")
        if "uploadType=media" not in target or headers["Content-Type"] != "message/rfc822":
            raise Refusal(400, "badContent", "Media type is not supported")
        return body
