"""Streamable HTTP under WSGI: each request gets a server of its own, and one JSON reply."""

from collections.abc import Mapping
from typing import Any

import httpx2
from asgiref.sync import async_to_sync, sync_to_async
from django.http import HttpResponse
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from core.models import User
from spark.mcp.server import server_for
from spark.mcp.tool import Caller


def answer(user: User, headers: Mapping[str, str], body: bytes) -> HttpResponse:
    # Under async_to_sync, the tool comes back to the request's thread and its connection.
    server = server_for(sync_to_async(lambda tool, given: tool.call(given, Caller(user))))
    reply = async_to_sync(_exchange)(server, headers, body)
    return HttpResponse(reply.content, "application/json", reply.status_code)


async def _exchange(
    server: Server[Any], headers: Mapping[str, str], body: bytes
) -> httpx2.Response:
    """The SDK's transport is an ASGI app, which is called here in memory."""
    manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
    raw = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers.items()]
    request = httpx2.Request("POST", "http://localhost/mcp", headers=raw, content=body)
    async with manager.run():
        reply = await httpx2.ASGITransport(manager.handle_request).handle_async_request(request)
        await reply.aread()
    return reply
