from django.apps import AppConfig


class MonitoringConfig(AppConfig):
    name = "monitoring"

    def ready(self) -> None:
        from core.notices import register_notices
        from ingestion.deleting.emails import before_deleting
        from ingestion.turns import taking_turns
        from monitoring.emptying import forget_emails
        from monitoring.expectations.events import register_deliveries
        from monitoring.expectations.references import dangling_notices
        from monitoring.health.register import register_health
        from monitoring.reconciliation.action import RECONCILE
        from monitoring.today import delivery_notices
        from workflows.registry import register_action

        before_deleting.connect(forget_emails)
        register_health()
        register_deliveries()
        register_notices(delivery_notices)
        register_notices(dangling_notices)
        register_action(taking_turns(RECONCILE))
