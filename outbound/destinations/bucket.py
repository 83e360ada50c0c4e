"""What S3, Azure and Google Cloud Storage have in common."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from outbound.destinations.base import CannotPlace, Content, Found, Opener, Place
from vaults.connectors.cloud import cloud_storage, status_of

TAKEN = (409, 412)
LONGEST_NAME_BYTES = 1024

# Storage.save looks and then writes, so each provider's own conditional upload is used.
Upload = Callable[[Any, str, Content], object]


@dataclass(frozen=True)
class Bucket:
    storage: Any
    place: Place
    upload: Upload
    readable: bool = True

    def look(self, path: str, data: bytes) -> Found:
        name = self.place.below(path)
        if len(name.encode()) > LONGEST_NAME_BYTES:
            raise CannotPlace(f"Its path is over {LONGEST_NAME_BYTES:,} bytes. Shorten it.")
        if not self.storage.exists(name):
            return Found.NOTHING
        if self.storage.size(name) != len(data):
            return Found.OTHER
        with self.storage.open(name) as held:
            return Found.by(held.read() == data)

    def create(self, path: str, content: Content) -> bool:
        try:
            self.upload(self.storage, self.place.below(path), content)
        except Exception as error:
            if status_of(error) not in TAKEN:
                raise
            return False
        return True


@contextmanager
def _open(upload: Upload, place: Place) -> Iterator[Any]:
    with cloud_storage(place.connected, place.deadline) as storage:
        yield Bucket(storage, place, upload)


def _to_s3(storage: Any, name: str, content: Content) -> None:
    storage.bucket.Object(name).put(
        Body=content.data, ContentType=content.content_type, IfNoneMatch="*"
    )


def _to_azure(storage: Any, name: str, content: Content) -> None:
    from azure.storage.blob import ContentSettings

    kind = ContentSettings(content.content_type)
    storage.client.upload_blob(name, content.data, overwrite=False, content_settings=kind)


def _to_gcs(storage: Any, name: str, content: Content) -> None:
    storage.bucket.blob(name).upload_from_string(
        content.data, content.content_type, if_generation_match=0
    )


open_s3: Opener = partial(_open, _to_s3)
open_azure: Opener = partial(_open, _to_azure)
open_gcs: Opener = partial(_open, _to_gcs)
