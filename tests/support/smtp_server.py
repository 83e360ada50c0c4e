"""A real SMTP server on loopback, which keeps what it accepts and can be told to misbehave."""

from contextlib import ExitStack
from dataclasses import dataclass
from email import message_from_bytes, policy
from pathlib import Path

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.processes import free_ports

FROM_ADDRESS = "reports@contoso.example"


@dataclass(frozen=True)
class Received:
    sender: str
    recipients: list[str]
    raw: bytes
    options: list[str]

    @property
    def message(self):
        return message_from_bytes(self.raw, policy=policy.default)


class SmtpServer:
    """`options` are aiosmtpd's, such as `data_size_limit` and `enable_SMTPUTF8`."""

    def __init__(self, security="none", certificate=None, account=None, **options):
        self.received = []
        self.replies = {}  # For a sender or recipient, the reply that refuses it.
        self.data_replies = []  # Refusals of the next messages' content, one each.
        self.hang_up_after = set()  # Numbers, from 1, of messages to keep and not acknowledge.
        self.hang_up_at_quit = False
        self.recipient_limit = None
        self.messages_a_session = None
        self.on_message = lambda received: None  # Called before the 250.
        self.sessions = 0
        self.accepts_token = lambda user, token: False
        self.token_answers = []
        self.port, self.connection = free_ports(1)[0], None
        self._security, self._certificate, self._account = security, certificate, account
        if security != "none":
            option = "ssl_context" if security == "tls" else "tls_context"
            options[option] = certificate.server_context()
        self._controller = Controller(
            self,
            "127.0.0.1",
            self.port,
            server_hostname="localhost",
            authenticator=self._check_password,
            auth_require_tls=security == "starttls",
            **options,
        )

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *error):
        self._controller.stop()

    @property
    def messages(self):
        return [each.message for each in self.received]

    @property
    def recipients(self):
        """One entry for each copy that was delivered."""
        return [address for each in self.received for address in each.recipients]

    @property
    def config(self):
        config = {"host": "127.0.0.1", "port": self.port, "security": self._security}
        if self._security != "none":
            config["ca_certificate"] = Path(self._certificate.ca_file).read_text()
        return config | {"from_address": FROM_ADDRESS, "user": (self._account or [""])[0]}

    def connect(self, name="out", vault=None, sending=None, default=False, **config):
        """Store a connection to this server."""
        from vaults.models import Connection, Vault

        self.connection = Connection(name=name, kind="smtp", vault=vault or Vault.default())
        self.connection.config, self.connection.sending = self.config | config, sending or {}
        self.connection.secret = {"password": self._account[1] if self._account else ""}
        self.connection.is_default_sender = default
        self.connection.save()
        return self.connection

    def _check_password(self, server, session, envelope, mechanism, given):
        typed = (given.login.decode(), given.password.decode())
        return AuthResult(success=typed == self._account, handled=False)

    async def auth_XOAUTH2(self, server, arguments):
        server._reader._limit = 12288  # RFC 4954 lets this one line be so long.
        user, bearer, *_ = (await server.challenge_auth("")).decode().split("\1")
        if self.accepts_token(user.removeprefix("user="), bearer.removeprefix("auth=Bearer ")):
            return AuthResult(success=True)
        self.token_answers.append(await server.challenge_auth('{"status":"401"}'))
        return AuthResult(success=False, handled=False)

    async def handle_MAIL(self, server, session, envelope, address, options):
        session.messages = getattr(session, "messages", 0) + 1
        self.sessions += session.messages == 1
        if self._account and not session.authenticated:
            return "530 5.7.0 Authentication required"
        if self.messages_a_session and session.messages > self.messages_a_session:
            return "421 4.7.0 Too many messages in this session"
        if address in self.replies:
            return self.replies[address]
        envelope.mail_from, envelope.mail_options = address, options
        return "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if len(envelope.rcpt_tos) == self.recipient_limit:
            return "452 4.5.3 Too many recipients"
        if address in self.replies:
            return self.replies[address]
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.data_replies:
            return self.data_replies.pop(0)
        self.received.append(
            Received(envelope.mail_from, envelope.rcpt_tos, envelope.content, envelope.mail_options)
        )
        self.on_message(self.received[-1])
        if len(self.received) in self.hang_up_after:
            server.transport.abort()
        return "250 2.0.0 Queued"

    async def handle_QUIT(self, server, session, envelope):
        if self.hang_up_at_quit:
            server.transport.abort()
        return "221 Bye"


@pytest.fixture
def start_smtp(certificates):
    """`start_smtp("starttls", account=("ann", "secret"))` gives a server with no connection."""
    with ExitStack() as stack:
        yield (
            lambda security="none", certificate=certificates.server, **options: stack.enter_context(
                SmtpServer(security, certificate, **options)
            )
        )


@pytest.fixture
def smtp_server(db, start_smtp):
    """A server whose stored `connection` is named "out"."""
    server = start_smtp()
    server.connect()
    return server
