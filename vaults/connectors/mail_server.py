"""What IMAP, POP3 and SMTP accounts have in common."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal

from pydantic import Field

from core.deadline import Deadline
from core.schema import Schema
from core.text import counted
from vaults.errors import ConnectionFault, Dropped, Unreachable

Security = Literal["tls", "starttls", "none"]


class MailServer(Schema):
    host: str = Field(min_length=1, max_length=253, pattern=r"^[^\s/]+$")
    port: int = Field(ge=1, le=65535)
    user: str = Field(min_length=1, max_length=200, pattern=r"^[^\r\n]+$")
    security: Security = "tls"
    ca_certificate: str = Field("", title="CA certificate", description="A private CA, as PEM.")
    timeout: int = Field(60, ge=1, le=3600, description="Seconds of silence before giving up.")

    @property
    def address(self) -> str:
        return self.user if "@" in self.user else f"{self.user}@{self.host}"

    @property
    def where(self) -> str:
        return f"{self.host}:{self.port}"

    def tls_context(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cadata=self.ca_certificate or None)
        except (ssl.SSLError, TypeError):
            raise ConnectionFault(
                "The CA certificate cannot be read. Give it in PEM form.", field="ca_certificate"
            ) from None


def hang_up(sock: socket.socket) -> None:
    """Wake the thread that waits on this socket."""
    with suppress(OSError):
        socket.socket.shutdown(sock, socket.SHUT_RDWR)


@contextmanager
def network_faults_explained(server: MailServer, deadline: Deadline) -> Iterator[None]:
    try:
        try:
            yield
        except Exception:
            deadline.check()  # Then it was SPARK that hung up.
            raise
    except (ConnectionResetError, BrokenPipeError, ssl.SSLEOFError):
        raise Dropped(f"{server.where} closed the connection. Try again.") from None
    except ssl.SSLCertVerificationError as error:
        raise ConnectionFault(
            f"The certificate of {server.where} is not trusted: {error.verify_message.rstrip('.')}"
            ". Check the host name, or give the certificate of your own CA (--ca-file)."
        ) from None
    except TimeoutError:
        raise Unreachable(
            f"{server.where} was silent for {counted(server.timeout, 'second')}. "
            "Check that the server is up, and that the port and security are right."
        ) from None
    except ssl.SSLError as error:
        raise Unreachable(
            f"TLS with {server.where} failed ({error.reason}). "
            "Check that the port and the security (tls or starttls) belong together."
        ) from None
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise Unreachable(
            f"Cannot reach {server.where}: {reason}. "
            "Check the host and port, and that the server is up."
        ) from None
