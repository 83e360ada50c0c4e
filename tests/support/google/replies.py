import json
from dataclasses import dataclass, field


@dataclass
class Reply:
    status: int
    body: dict | bytes
    headers: dict = field(default_factory=lambda: {"Content-Type": "application/json"})

    @property
    def content(self):
        if isinstance(self.body, bytes):
            return self.body
        # Google leaves out what is empty.
        return json.dumps({k: v for k, v in self.body.items() if v not in ([], None)}).encode()


class Refusal(Exception):
    def __init__(self, status, reason, message="Refused"):
        detail = {"domain": "global", "reason": reason, "message": message}
        error = {"code": status, "message": message, "errors": [detail]}
        if status == 403:
            error["status"] = "PERMISSION_DENIED"
        self.reply = Reply(status, {"error": error})


class HangUp(Exception):
    """Close the connection with no reply."""
