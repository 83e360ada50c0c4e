from django.http import FileResponse, HttpRequest
from django.shortcuts import get_object_or_404

from core.web.access import for_viewers
from core.web.site import user_of
from files import blobs
from files.models import File


@for_viewers
def download(request: HttpRequest, pk: int) -> FileResponse:
    file = get_object_or_404(File.objects.visible_to(user_of(request)), pk=pk)
    # Never the sender's content type: the browser must not run what it is given.
    return FileResponse(
        blobs.open_blob(file.blob_id),
        as_attachment=True,
        filename=file.name,
        content_type="application/octet-stream",
    )
