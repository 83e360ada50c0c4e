"""Public DKIM keys, from DNS."""

from urllib.parse import urlsplit

import dns.exception
import dns.name
import dns.resolver
from django.conf import settings

from core.errors import PassingError

LOOKUP_SECONDS = 4.0


class Keys:
    """It asks once for each name, so that a backlog from one sender costs one lookup."""

    def __init__(self) -> None:
        self._records: dict[bytes, bytes | None] = {}

    def __call__(self, name: bytes, timeout: float = 0) -> bytes:
        """Empty if there is no such key."""
        if name not in self._records:
            self._records[name] = _look_up(name)
        if (record := self._records[name]) is None:
            raise PassingError("DNS gave no answer about the key of its signature.")
        return record


def _look_up(name: bytes) -> bytes | None:
    try:
        answer = _resolver().resolve(dns.name.from_text(name), "TXT", lifetime=LOOKUP_SECONDS)
    except (dns.exception.Timeout, dns.resolver.NoNameservers, OSError):
        return None
    except dns.resolver.NoResolverConfiguration:
        return None
    except dns.exception.DNSException:  # No such name or record, or no name at all.
        return b""
    return b"".join(answer[0].strings)


def _resolver() -> dns.resolver.Resolver:
    resolver = dns.resolver.Resolver(configure=not settings.DNS)
    if settings.DNS:
        server = urlsplit(f"//{settings.DNS}")
        resolver.port = server.port or 53
        resolver.nameservers = [server.hostname or ""]
    return resolver
