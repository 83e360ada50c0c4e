import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, LoginError

from core.deadline import Deadline
from vaults.connectors.mail_server import MailServer, hang_up, network_faults_explained
from vaults.errors import ConnectionFault, Dropped, SignInNeeded, Unreachable

PORTS = {"tls": 993, "starttls": 143, "none": 143}
# Refusals that are the server's trouble and not the password's (RFC 5530).
PASSING_REFUSALS = ("[UNAVAILABLE]", "[INUSE]", "[LIMIT]", "[SERVERBUG]")


@contextmanager
def faults_explained(server: MailServer, deadline: Deadline) -> Iterator[None]:
    with network_faults_explained(server, deadline):
        try:
            yield
        except IMAPClientAbortError as error:
            raise Dropped(f"{server.where} closed the connection ({error}). Try again.") from None
        except IMAPClientError as error:
            raise Unreachable(f"{server.where} answered with an error: {error}") from None


@contextmanager
def signed_in(server: MailServer, password: str, deadline: Deadline) -> Iterator[IMAPClient]:
    with faults_explained(server, deadline):
        tls = server.tls_context() if server.security == "tls" else None
        timeout = deadline.timeout(server.timeout)
        client = IMAPClient(
            server.host, server.port, ssl=bool(tls), ssl_context=tls, timeout=timeout
        )
    client.normalise_times = False
    # IMAPClient turns on imaplib's tracing, which spells out every message even if nobody logs it.
    client._imap.debug = 0
    # It also sends some commands in pieces, each of which would wait for an acknowledgement.
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        with deadline.interrupting(lambda: hang_up(client.socket())):
            with faults_explained(server, deadline):
                _start_tls(client, server)
                _log_in(client, server, password)
            yield client
            # Only on this path: after a fault the server may be silent, or in mid-reply.
            with suppress(OSError, IMAPClientError):
                client.logout()
    finally:
        with suppress(OSError, IMAPClientError):
            client.shutdown()


def _start_tls(client: IMAPClient, server: MailServer) -> None:
    if server.security != "starttls":
        return
    if not client.has_capability("STARTTLS"):
        raise ConnectionFault(
            f"{server.where} does not offer STARTTLS, so the password was not sent. "
            "Use its TLS port."
        )
    client.starttls(server.tls_context())


def _log_in(client: IMAPClient, server: MailServer, password: str) -> None:
    try:
        # LOGIN carries printable ASCII only.
        if all(text.isascii() and text.isprintable() for text in (server.user, password)):
            client.login(server.user, password)
        else:
            client.plain_login(server.user, password)
    except LoginError as error:
        reply = str(error).removeprefix("b'").removesuffix("'").replace(password, "***")
        dropped = isinstance(error.__context__, IMAPClientAbortError)
        if dropped or any(code in reply for code in PASSING_REFUSALS):
            raise Unreachable(f"{server.where} cannot sign in just now: {reply}") from None
        raise SignInNeeded(
            f"{server.where} refused the user name or password of {server.user} ({reply}). "
            "Connect again with the right ones."
        ) from None
