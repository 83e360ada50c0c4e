from django.urls import URLPattern, path

from core.web.settings_pages import SettingsPage, register_settings_page
from monitoring.web import evidence, expectations, health, reconciliations, today

register_settings_page(SettingsPage("settings-health", "Health", "heart-pulse", "Workspace", 60))

register_settings_page(SettingsPage("settings-holidays", "Holidays", "calendar-off", "Workspace"))

urlpatterns: list[URLPattern] = [
    path("reconciliation/", reconciliations.report_list, name="reconciliation-list"),
    path("reconciliation/start/", reconciliations.start, name="reconciliation-start"),
    path("reconciliation/<id:pk>/", reconciliations.report_detail, name="reconciliation-detail"),
    path("today/", today.today, name="today"),
    path("today/expectations/new/", expectations.edit, name="expectation-new"),
    path("today/expectations/<id:pk>/", expectations.edit, name="expectation-edit"),
    path("today/expectations/<id:pk>/delete/", expectations.delete, name="expectation-delete"),
    path("today/expectations/<id:pk>/waive/", expectations.waive, name="expectation-waive"),
    path("today/expect/<id:pk>/", expectations.expect_email, name="email-expect"),
    path("settings/holidays/", expectations.holidays, name="settings-holidays"),
    path("settings/holidays/<id:pk>/remove/", expectations.remove_holiday, name="holiday-remove"),
    path("settings/health/", health.health_settings, name="settings-health"),
    path("reconciliation/evidence/", evidence.evidence, name="evidence"),
    path("reconciliation/evidence/download/", evidence.evidence_download, name="evidence-download"),
]
