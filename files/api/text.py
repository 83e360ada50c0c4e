from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from files.api.files import OneFileView
from files.reading import document_of


class FileTextSerializer(serializers.Serializer):
    text = serializers.CharField(allow_blank=True)
    note = serializers.CharField(allow_blank=True, help_text="Why text is missing, if any is.")
    failed = serializers.BooleanField(help_text="The file is locked or damaged.")


class FileTextView(OneFileView):
    @extend_schema(summary="Get a document's text", responses=FileTextSerializer)
    def get(self, request: Request, id: int) -> Response:
        """Of a PDF, DOCX, HTML or text file."""
        return Response(FileTextSerializer(document_of(self.file())).data)
