from typing import Any

from django.apps import AppConfig
from django.conf import settings
from django.db.models import ProtectedError
from django.db.models.signals import pre_delete

from common.registry import on_first_use


class SparkConfig(AppConfig):
    name = "spark"

    def ready(self) -> None:
        from core.accounts.users import deactivated

        deactivated.connect(_revoke_links)
        pre_delete.connect(_keep_a_webhooks_holder, settings.AUTH_USER_MODEL)
        on_first_use(_install_built_ins)


def _install_built_ins() -> None:
    from spark.wiring import install_built_ins

    install_built_ins()


def _revoke_links(**signal: Any) -> None:
    from tables.links.service import revoke_all  # It brings in the query engine.

    revoke_all(signal["user"], signal["actor"])


def _keep_a_webhooks_holder(**signal: Any) -> None:
    """They still know its address, so a stand-in must go on counting as having seen it."""
    from workflows.models import Workflow

    if seen := Workflow.objects.filter(hook_holders=signal["instance"]):
        raise ProtectedError("They have seen a webhook's address.", {*seen})
