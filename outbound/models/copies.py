from django.db import models
from django.utils import timezone

from workflows.models import Run


class Copy(models.Model):
    """A file that Copy Files has delivered."""

    key = models.CharField(
        max_length=64, db_index=True, help_text="A hash of the file, destination and path."
    )
    run = models.ForeignKey(Run, models.SET_NULL, null=True, blank=True, related_name="copies")
    destination = models.TextField()
    path = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "copies"

    def __str__(self) -> str:
        return f"Copy {self.pk}"
