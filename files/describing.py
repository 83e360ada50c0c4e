import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

from core.models import User
from files import blobs
from files.models import File
from files.search import for_listing


def describe_file(file: File) -> dict[str, Any]:
    return {
        "name": file.name,
        "size": file.blob.size,
        "sha256": file.blob_id,
        "content_type": file.content_type,
        "labels": [label.name for label in file.labels.all()],
    } | ({"locked": file.locked, "problem": file.problem} if file.problem else {})


def copy_out(file: File, folder: Path) -> str:
    # A folder each, since many files share a name.
    path = Path(str(file.pk), file.name)
    (folder / path.parent).mkdir(parents=True, exist_ok=True)
    with blobs.open_blob(file.blob_id) as stored, (folder / path).open("wb") as copy:
        shutil.copyfileobj(stored, copy)
    return path.as_posix()


def files_for_feed(ids: Collection[int], user: User) -> dict[int, dict[str, Any]]:
    files = for_listing(File.objects.visible_to(user).filter(pk__in=ids))
    return {file.pk: {"id": file.pk, **describe_file(file)} for file in files}
