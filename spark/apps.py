from django.apps import AppConfig


class SparkConfig(AppConfig):
    name = "spark"

    def ready(self) -> None:
        import spark.celery  # noqa: F401  Makes it the app that tasks are sent through.
        from core.notices import register_notices
        from outbound.notifications import alerts
        from spark.backup import gap
        from spark.notices import unscheduled_workflows
        from workflows.engine import dispatch

        register_notices(unscheduled_workflows)
        register_notices(gap.paused_notices)
        dispatch.HOLDS["restore"] = gap.hold_run
        alerts.HOLDS["restore"] = gap.hold_notification
