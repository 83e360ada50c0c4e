"""A throw-away Dovecot 2.3, serving IMAP and POP3 on loopback."""

import grp
import json
import os
import pwd
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory
from typing import Self

from tests.support.certificates import Certificates, ServerCertificate
from tests.support.environment import SCRATCH
from tests.support.mail_account import MailAccount
from tests.support.processes import HOST, MissingProgram, find_program, free_ports, running_server

PACKAGES = "dovecot-imapd dovecot-pop3d"


class Dovecot:
    """A context manager. `extra_config` comes last, so it overrides `dovecot.conf`."""

    host = HOST

    def __init__(
        self, extra_config: str = "", certificate: ServerCertificate | None = None
    ) -> None:
        self._extra_config = extra_config
        self._certificate = certificate
        self._accounts: list[MailAccount] = []
        self._as_root = os.geteuid() == 0
        # Dovecot refuses to read mail as root.
        self.owner = pwd.getpwnam("nobody") if self._as_root else pwd.getpwuid(os.geteuid())

    def __enter__(self) -> Self:
        program = _find_dovecot()
        with ExitStack() as stack:
            # Not under pytest's own folder, as `nobody` must reach it.
            self.directory = Path(stack.enter_context(TemporaryDirectory("-dovecot", dir=SCRATCH)))
            self.directory.chmod(0o755)
            token_port = stack.enter_context(_token_service(self._accounts))
            command = [program, "-F", "-c", self._write_config(token_port)]
            log = self.directory / "dovecot.log"
            stack.enter_context(running_server(command, ready=self._greets, log=log, grace=0.2))
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._cleanup.close()

    def new_account(self, user: str | None = None) -> MailAccount:
        account = MailAccount(self, user or f"ops{len(self._accounts) + 1}@fund.example")
        password_file = self.directory / "passwords" / account.user
        password_file.write_text(f"{account.user}:{{PLAIN}}{account.password}\n")
        password_file.chmod(0o644)
        self._accounts.append(account)
        return account

    def _greets(self) -> bool:
        with socket.create_connection((HOST, self.imap_port), timeout=5) as sock:
            return sock.recv(1024).startswith(b"* OK")

    def _write_config(self, token_port: int) -> Path:
        certificate = self._certificate or Certificates(self.directory).server
        self.ca_file = certificate.ca_file
        self.imap_port, self.imaps_port, self.pop3_port, self.pop3s_port = free_ports(4)
        for folder in (self.directory / "passwords", self.directory / "homes"):
            folder.mkdir()
            folder.chmod(0o755)
        oauth = self.directory / "oauth2.conf"
        oauth.write_text(
            f"tokeninfo_url = http://{HOST}:{token_port}/\nusername_attribute = email\n"
        )
        oauth.chmod(0o644)
        config = Template(Path(__file__).with_suffix(".conf").read_text()).substitute(
            vars(self) | vars(certificate) | self._system_users(), host=HOST
        )
        path = self.directory / "dovecot.conf"
        path.write_text(f"{config}{self._extra_config}\n")
        return path

    def _system_users(self) -> dict[str, str | int]:
        user, group = self.owner.pw_name, grp.getgrgid(self.owner.pw_gid).gr_name
        return {
            "uid": self.owner.pw_uid,
            "gid": self.owner.pw_gid,
            "login_user": "dovenull" if self._as_root else user,
            "internal_user": "dovecot" if self._as_root else user,
            "internal_group": "dovecot" if self._as_root else group,
        }


def _find_dovecot() -> Path:
    program = find_program("dovecot", install=PACKAGES, also_in=["/usr/sbin"])
    version = subprocess.check_output([program, "--version"], text=True).strip()
    if not version.startswith("2.3."):
        raise MissingProgram(f"Dovecot 2.3 is needed, not {version}. On Debian 12: {PACKAGES}")
    prefix = program.resolve().parent.parent
    for service in ("imap-login", "pop3-login"):
        find_program(service, install=PACKAGES, also_in=prefix.glob("lib*/dovecot"))
    return program


@contextmanager
def _token_service(accounts: list[MailAccount]) -> Iterator[int]:
    """Play the OAuth provider that Dovecot asks about each bearer token."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            user = next((a.user for a in accounts if self.path == f"/{a.token}"), None)
            body = json.dumps({"email": user} if user else {"error": "invalid_token"}).encode()
            self.send_response(200 if user else 401)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    with HTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
