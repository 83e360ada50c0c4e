from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from core.errors import SparkError

# For each scheme: the back end, and its option for the URL's host.
CLOUDS = {
    "s3": ("storages.backends.s3.S3Storage", "bucket_name"),
    "azure": ("storages.backends.azure_storage.AzureStorage", "azure_container"),
    "gs": ("storages.backends.gcloud.GoogleCloudStorage", "bucket_name"),
}


def storage_from(url: str, default: Path) -> dict[str, Any]:
    """A Django storage for a folder, or for `s3://bucket/prefix?option=value` and its like."""
    parts = urlsplit(url)
    if parts.scheme in ("", "file"):
        folder = Path(unquote(parts.path) if parts.scheme else url or default).expanduser()
        return {"BACKEND": "files.storage.DurableFolderStorage", "OPTIONS": {"location": folder}}
    if parts.scheme not in CLOUDS:
        raise SparkError("SPARK_STORAGE_URL must be a folder, or start with s3, azure or gs.")
    backend, bucket = CLOUDS[parts.scheme]
    options = {bucket: parts.netloc, "location": parts.path.strip("/")}
    return {"BACKEND": backend, "OPTIONS": options | dict(parse_qsl(parts.query))}
