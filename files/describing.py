from collections.abc import Collection
from typing import Any

from core.models import User
from files.models import File
from files.search import for_listing


def describe_file(file: File) -> dict[str, Any]:
    return {
        "name": file.name,
        "size": file.blob.size,
        "sha256": file.blob_id,
        "content_type": file.content_type,
        "labels": [label.name for label in file.labels.all()],
    }


def files_for_feed(ids: Collection[int], user: User) -> dict[int, dict[str, Any]]:
    files = for_listing(File.objects.visible_to(user).filter(pk__in=ids))
    return {file.pk: {"id": file.pk, **describe_file(file)} for file in files}
