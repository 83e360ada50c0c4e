import errno
import socket

from core.errors import SparkError


def bind(host: str, port: int, option: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=512)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SparkError(
                f"Port {port} on {host} is taken. Stop what uses it, or give another {option}."
            ) from None
        raise SparkError(f"Cannot listen on port {port} of {host}: {error.strerror}.") from None
