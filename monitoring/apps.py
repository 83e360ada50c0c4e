from django.apps import AppConfig


class MonitoringConfig(AppConfig):
    name = "monitoring"

    def ready(self) -> None:
        from monitoring.expectations.events import register_deliveries
        from monitoring.health.register import register_health

        register_health()
        register_deliveries()
