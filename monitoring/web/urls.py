from django.urls import URLPattern, path

from core.web.settings_pages import SettingsPage, register_settings_page
from monitoring.web import evidence, health

register_settings_page(SettingsPage("settings-health", "Health", "heart-pulse", "Workspace", 60))

urlpatterns: list[URLPattern] = [
    path("settings/health/", health.health_settings, name="settings-health"),
    path("reconciliation/evidence/", evidence.evidence, name="evidence"),
    path("reconciliation/evidence/download/", evidence.evidence_download, name="evidence-download"),
]
