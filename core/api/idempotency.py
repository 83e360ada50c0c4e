"""A POST that is sent again under its Idempotency-Key gets the first answer, and does nothing."""

import hashlib
from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.http import HttpResponse, QueryDict
from rest_framework.request import Request

from common.errors import InvalidInput, SparkError
from common.text import fingerprint
from core.accounts.tokens import forget_old_answers
from core.api.errors import KeyReused
from core.models import KeptAnswer, Token

HEADER = "Idempotency-Key"
LONGEST_KEY = 255


class AlreadyAnswered(Exception):
    def __init__(self, kept: KeptAnswer) -> None:
        headers = kept.headers | {"Idempotent-Replayed": "true"}
        self.response = HttpResponse(bytes(kept.body), status=kept.status, headers=headers)


def claim(request: Request, token: Token) -> KeptAnswer:
    """The claim commits before the work starts, so of two requests at once only one does it."""
    key = request.headers[HEADER]
    if not 0 < len(key) <= LONGEST_KEY:
        raise InvalidInput(f"An {HEADER} has 1 to {LONGEST_KEY} characters.", field=HEADER)
    asked = fingerprint(request.path, _content_of(request.data))
    forget_old_answers()
    kept, is_first = KeptAnswer.objects.get_or_create(
        token=token, key=fingerprint(key), defaults={"request": asked}
    )
    if is_first:
        return kept
    if kept.request != asked:
        raise KeyReused("This key was used for another request. Use a new one.", field=HEADER)
    if kept.status is None:
        raise SparkError(
            f"The first request with this {HEADER} has not been answered. Try again shortly. "
            "If the server has restarted since, see whether it took effect, and use a new key."
        )
    raise AlreadyAnswered(kept)


def keep(kept: KeptAnswer, response: HttpResponse, is_withheld: bool) -> None:
    # A refusal did nothing, so its key is free for another try. A 500 may have done something.
    if response.status_code >= 400 and response.status_code != 500 and not is_withheld:
        kept.delete()
        return
    kept.status, kept.body = response.status_code, response.content
    kept.headers = {
        name: response[name] for name in ("Content-Type", "Location") if response.has_header(name)
    }
    kept.save()


def _content_of(data: Any) -> Any:
    """Not the raw body, since a form's boundary changes from one try to the next."""
    if isinstance(data, QueryDict):
        return {name: [_content_of(each) for each in values] for name, values in data.lists()}
    if isinstance(data, UploadedFile):
        digest = hashlib.sha256()
        for chunk in data.chunks():
            digest.update(chunk)
        data.seek(0)
        return [data.name, digest.hexdigest()]
    return data
