from django.db import models
from django.utils import timezone

from core.limits import within_limits
from core.models import User
from vaults.models import Vault


class DataObjectQuerySet(models.QuerySet["DataObject"]):
    def visible_to(self, user: User | None) -> "DataObjectQuerySet":
        return within_limits(self.filter(vault__in=Vault.objects.visible_to(user)), user)


class DataObject(models.Model):
    """A named set of records. The package that registers its kind keeps the records."""

    vault = models.ForeignKey(Vault, models.PROTECT, related_name="data_objects")
    name = models.CharField(max_length=500)
    group = models.CharField(max_length=200, blank=True)
    kind = models.CharField(max_length=20)
    columns = models.JSONField(default=list)
    created_at = models.DateTimeField(default=timezone.now)

    objects = DataObjectQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["vault", "name"], name="data_object_name")]

    def __str__(self) -> str:
        return self.name
