from outbound.copying.action import COLUMNS, COPY_FILES
from outbound.destinations.base import NO_CONNECTION, register_destination
from outbound.destinations.bucket import open_azure, open_gcs, open_s3
from outbound.destinations.folder import open_folder
from outbound.destinations.http import open_http
from outbound.destinations.redis import open_redis
from outbound.destinations.sftp import open_sftp
from workflows.registry import register_action
from workflows.web.hooks import Extras, register_extras


def register_copy_files() -> None:
    register_destination(NO_CONNECTION, open_folder)
    register_destination("s3", open_s3)
    register_destination("azure", open_azure)
    register_destination("gcs", open_gcs)
    register_destination("sftp", open_sftp)
    register_destination("redis", open_redis)
    register_destination("http", open_http)
    register_action(COPY_FILES)
    register_extras(COPY_FILES, Extras("copy", columns=[column["name"] for column in COLUMNS]))
