import pytest

from core.models import User
from records.tokens import USUAL_SCOPES
from tests.support.api_client import token_for


class Agent:
    """Speaks to /mcp as a client of the handshake's era does."""

    def __init__(self, client, user, scopes=USUAL_SCOPES, **limits):
        self.client = client
        self.token, self.secret = token_for(user, "Bot", scopes, **limits)

    def post(self, method, **params):
        headers = {
            "Authorization": f"Bearer {self.secret}",
            "Accept": "application/json, text/event-stream",
        }
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return self.client.post("/mcp", message, "application/json", headers=headers)

    def result(self, tool, **arguments):
        return self.post("tools/call", name=tool, arguments=arguments).json()["result"]

    def __call__(self, tool, **arguments):
        result = self.result(tool, **arguments)
        assert not result["isError"], result
        return result["structuredContent"]

    def refusal(self, tool, **arguments):
        result = self.result(tool, **arguments)
        assert result["isError"], result
        return result["content"][0]["text"]

    def pages(self, tool, by="", **arguments):
        place = {}
        while None not in place.values():
            reply = self(tool, **place, **arguments)
            name = by or ("after" if "next_after" in reply else "offset")
            place = {name: reply[f"next_{name}"]}
            yield reply["untrusted"]


@pytest.fixture
def ann(db):
    return User.objects.create_user("ann", role="editor")


@pytest.fixture
def agent_of(client):
    return lambda *arguments, **limits: Agent(client, *arguments, **limits)


@pytest.fixture
def agent(agent_of, ann):
    return agent_of(ann)
