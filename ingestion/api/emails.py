"""A saved email. Lists of them are the records of a data object."""

from typing import Any

from django.http import FileResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from core.api.views import ApiView
from core.web.untrusted import as_download
from files.api.files import BYTES, FileSerializer
from files.mime import safe_name
from ingestion.email_objects import COLUMNS, describe_email, open_original, with_files
from records.models import SavedEmail


class NotSavedSerializer(serializers.Serializer):
    name = serializers.CharField()
    reason = serializers.CharField()
    inside = serializers.CharField(required=False, help_text="Its container.")


class EmailSerializer(serializers.Serializer):
    id = serializers.IntegerField()
    data_object = serializers.IntegerField(help_text="Its id.")
    archived = serializers.BooleanField()
    received = serializers.DateTimeField()
    attachments = FileSerializer(many=True)
    attachments_not_saved = NotSavedSerializer(many=True)

    def get_fields(self) -> dict[str, Any]:
        texts = [column["name"] for column in COLUMNS if column["type"] == "text"]
        return super().get_fields() | {name: serializers.CharField() for name in texts}


class OneEmailView(ApiView):
    def email(self) -> SavedEmail:
        emails = with_files(SavedEmail.objects.visible_to(self.user))
        return get_object_or_404(emails, pk=self.kwargs["id"])


class EmailView(OneEmailView):
    @extend_schema(summary="Read a saved email", responses=EmailSerializer)
    def get(self, request: Request, id: int) -> Response:
        email = self.email()
        described = describe_email(email) | {
            "data_object": email.object_id,
            "archived": email.archived_at is not None,
            "attachments": [row.file for row in email.attachments.all() if row.file],
        }
        return Response(EmailSerializer(described).data)


class OriginalView(OneEmailView):
    @extend_schema(summary="Download the original message", responses=BYTES)
    def get(self, request: Request, id: int) -> FileResponse:
        email = self.email()
        return as_download(open_original(email), safe_name(f"{email}.eml"))
