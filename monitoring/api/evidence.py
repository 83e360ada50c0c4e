from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import ValidationError
from rest_framework.request import Request

from core.api.views import ApiView
from core.errors import invalid
from monitoring.evidence.response import pack_response
from monitoring.evidence.scope import Wanted

PARAMETERS = [
    OpenApiParameter(
        field.alias or name,
        OpenApiTypes.STR if name == "sender" else OpenApiTypes.DATE,
        description=field.description or "",
    )
    for name, field in Wanted.model_fields.items()
]


class EvidencePackView(ApiView):
    @extend_schema(
        operation_id="evidence_pack_download",
        summary="Download an evidence pack",
        description="A ZIP of emails, attachments, hashes, loaded rows and reconciliation reports. "
        "Days are those of the workspace's time zone. Put commas between senders. "
        "Its `problems.csv` names each stored file that is missing or altered.",
        parameters=PARAMETERS,
        responses={(200, "application/zip"): OpenApiTypes.BINARY},
    )
    def get(self, request: Request) -> StreamingHttpResponse:
        given = {name: ",".join(values) for name, values in request.query_params.lists()}
        try:
            wanted = Wanted.model_validate(given)
        except ValidationError as error:
            raise invalid(error) from None
        return pack_response(self.user, wanted)
