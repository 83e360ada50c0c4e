from typing import Any

from django.apps import AppConfig

from common.registry import on_first_use


class SparkConfig(AppConfig):
    name = "spark"

    def ready(self) -> None:
        from core.accounts.users import deactivated

        deactivated.connect(_revoke_links)
        on_first_use(_install_built_ins)


def _install_built_ins() -> None:
    from spark.wiring import install_built_ins

    install_built_ins()


def _revoke_links(**signal: Any) -> None:
    from tables.links.service import revoke_all  # It brings in the query engine.

    revoke_all(signal["user"], signal["actor"])
