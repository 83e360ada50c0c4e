"""MCP on standard input and output. It needs no server: with no worker, it does the work."""

import asyncio
import threading
from collections.abc import Mapping
from typing import Any

from asgiref.sync import sync_to_async
from django.db import connections
from django.utils import timezone
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from common.errors import NotAllowed
from core.accounts import tokens
from core.accounts.actor import Actor
from core.accounts.users import first_admin
from records.tokens import USUAL_SCOPES
from spark.mcp.replies import Reply
from spark.mcp.server import server_for
from spark.mcp.tool import Caller, Tool
from workflows.models import Run
from workflows.runs.control import see_through

_ATTENDING = "attending"


def serve(secret: str | None) -> None:
    def call(tool: Tool[Any], given: Mapping[str, Any]) -> Reply:
        try:
            # Looked up each time, so that revoking a token ends a session that is open.
            return tool.call(given, Caller(_actor_of(secret), _attend))
        finally:
            connections.close_all()

    _actor_of(secret)
    try:
        asyncio.run(_listen(server_for(sync_to_async(call, thread_sensitive=False))))
    finally:
        # Python would wait for them too, but only once it has shut the pools that a run needs.
        for thread in threading.enumerate():
            if thread.name == _ATTENDING:
                thread.join()


async def _listen(server: Server[Any]) -> None:
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _actor_of(secret: str | None) -> Actor:
    # An empty variable is a token gone missing, which must not widen access.
    if secret is None:
        return _admin_with_usual_scopes()
    if actor := tokens.actor_of_token(secret.strip()):
        return actor
    raise NotAllowed("SPARK_TOKEN is unknown, expired or revoked. Make one with `spark token`.")


def _admin_with_usual_scopes() -> Actor:
    """Runs refer to their token, so one is stored. It has no secret, and is never listed."""
    admin = first_admin()
    unusable = {"name": "spark mcp", "scopes": USUAL_SCOPES, "revoked_at": timezone.now()}
    token, _ = admin.tokens.get_or_create(secret_hash=f"local {admin.pk}", defaults=unusable)
    return Actor.of(admin, token)


def _attend(*runs: Run) -> None:
    """On a thread, so that a reply need not wait for a long run."""

    def work() -> None:
        try:
            for run in runs:
                see_through(Run.objects.get(pk=run.pk))
        finally:
            connections.close_all()

    threading.Thread(target=work, name=_ATTENDING, daemon=False).start()
