from django.apps import AppConfig


class SparkConfig(AppConfig):
    name = "spark"

    def ready(self) -> None:
        import spark.celery  # noqa: F401  Makes it the app that tasks are sent through.
        from core.notices import register_notices
        from spark.notices import unscheduled_workflows

        register_notices(unscheduled_workflows)
