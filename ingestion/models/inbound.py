from django.db import models

from vaults.models import HoldsSecret


class InboundEndpoint(HoldsSecret):
    """A mail service that has been set up to post to the Mailbox."""

    service = models.CharField(max_length=30, primary_key=True)
    config = models.JSONField(default=dict)
    last_success_at = models.DateTimeField(null=True, blank=True)
    last_error = models.TextField(blank=True)
    last_error_at = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return self.service

    @property
    def is_failing(self) -> bool:
        failed, worked = self.last_error_at, self.last_success_at
        return failed is not None and (worked is None or failed > worked)


class InboundReceipt(models.Model):
    """A token that a service has used, and which email it was for."""

    key = models.CharField(max_length=64, primary_key=True, help_text="A hash of the token.")
    digest = models.CharField(max_length=64)
    stored = models.BooleanField(default=False, help_text="Until then, a retry is welcome.")
    expires_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.key
