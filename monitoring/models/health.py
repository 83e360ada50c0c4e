from django.db import models
from django.utils import timezone

from vaults.models import HoldsSecret


class HealthCheck(HoldsSecret):
    """The turns of the check. There is one row, and its secret is the address to ping."""

    due_at = models.DateTimeField(default=timezone.now)
    checked_at = models.DateTimeField(null=True, blank=True)
    clock_put_back_at = models.DateTimeField(null=True, blank=True)
    pinged_at = models.DateTimeField(null=True, blank=True)
    ping_error = models.TextField(blank=True)

    def __str__(self) -> str:
        return "Health check"

    @classmethod
    def current(cls) -> "HealthCheck":
        return cls.objects.get_or_create(pk=1)[0]


class Symptom(models.Model):
    """An alarm that the check has seen lately. It tells a lasting one from a blip."""

    key = models.CharField(max_length=100, unique=True)
    since = models.DateTimeField()
    seen_at = models.DateTimeField()
    announced = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.key
