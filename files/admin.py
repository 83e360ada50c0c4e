from django.contrib import admin

from core.admin import show
from files.models import Blob, File, Label

admin.site.register(Label)
show(Blob, "sha256", "size")
show(File, "name", "content_type", "created_at", search_fields=["name"], vault_path="vault")
