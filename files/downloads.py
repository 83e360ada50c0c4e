from typing import IO

from core import audit
from files import blobs
from files.models import File


def open_download(file: File) -> IO[bytes]:
    content = blobs.open_blob(file.blob_id)
    audit.record("Downloaded a file", file, private=file.vault.is_personal)
    return content
