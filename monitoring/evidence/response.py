from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from core.models import User
from monitoring.evidence.pack import Pack
from monitoring.evidence.scope import Wanted


def pack_response(user: User, wanted: Wanted) -> StreamingHttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, wanted.file_name)}
    return StreamingHttpResponse(iter(Pack(user, wanted)), "application/zip", headers=headers)
