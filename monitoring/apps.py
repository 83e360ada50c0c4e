from django.apps import AppConfig


class MonitoringConfig(AppConfig):
    name = "monitoring"

    def ready(self) -> None:
        from core.notices import register_notices
        from monitoring.expectations.events import register_deliveries
        from monitoring.health.register import register_health
        from monitoring.reconciliation.action import RECONCILE
        from monitoring.today import delivery_notices
        from workflows.registry import register_action

        register_health()
        register_deliveries()
        register_notices(delivery_notices)
        register_action(RECONCILE)
