from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from outbound.destinations.base import Content, Found, Place
from vaults.connectors.redis import RedisServer, redis_client

if TYPE_CHECKING:
    from redis import Redis


class RedisKeys:
    readable = True

    def __init__(self, client: "Redis", place: Place) -> None:
        self._client, self._place = client, place
        self._prefix = RedisServer.model_validate(place.connected.config).key_prefix

    def _key(self, path: str) -> str:
        return self._prefix + self._place.below(path)

    def look(self, path: str, data: bytes) -> Found:
        key = self._key(path)
        if (kind := self._client.type(key)) == b"none":
            return Found.NOTHING
        alike = kind == b"string" and self._client.strlen(key) == len(data)
        return Found.by(alike and self._client.get(key) == data)

    def create(self, path: str, content: Content) -> bool:
        return bool(self._client.set(self._key(path), content.data, nx=True))


@contextmanager
def open_redis(place: Place) -> Iterator[RedisKeys]:
    with redis_client(place.connected, place.deadline) as client:
        yield RedisKeys(client, place)
