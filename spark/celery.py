"""The broker only wakes workers. What there is to do is in the database."""

from celery import Celery
from django.conf import settings

from core.wake import CLOCK_QUEUE

REDIS_OPTIONS = {
    "socket_connect_timeout": 2,
    "max_retries": 0,
    # The sweeper brings back what a dead worker held. If Redis kept track too, a task
    # that ends after Redis has restarted would take its worker down.
    "ack_emulation": False,
}

app = Celery(
    "spark",
    include=[
        "workflows.tasks",
        "ingestion.tasks",
        "files.tasks",
        "monitoring.expectations.tasks",
        "monitoring.reconciliation.tasks",
        "outbound.notifications.tasks",
    ],
)
app.set_default()
app.conf.update(
    task_ignore_result=True,
    task_default_queue="runs",
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_redirect_stdouts=False,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    beat_scheduler="django_celery_beat.schedulers:DatabaseScheduler",
    result_expires=None,
    beat_schedule={
        # For a password that came while a file was being saved, or a vault that was opened.
        "Try new passwords on locked files": {
            "task": "ingestion.retry_locked",
            "schedule": 60,
            "options": {"queue": "runs", "expire_seconds": 60},
        },
        "Check the senders of new emails": {
            "task": "ingestion.check_senders",
            "schedule": 5,
            "options": {"queue": "runs", "expire_seconds": 5},
        },
        "Start the workflows that are due": {
            "task": "workflows.tick",
            "schedule": 1,
            "options": {"queue": CLOCK_QUEUE, "expire_seconds": 30},
        },
        "Read the text of new files": {
            "task": "files.read_documents",
            "schedule": 5,
            "options": {"queue": "backfills", "expire_seconds": 5},
        },
        "Send the notifications that are due": {
            "task": "outbound.notify",
            "schedule": 3,
            "options": {"queue": "runs", "expire_seconds": 3},
        },
        "Prune old notifications": {
            "task": "outbound.prune_notifications",
            "schedule": 3600,
            "options": {"queue": "backfills", "expire_seconds": 3600},
        },
        "Check the expected deliveries": {
            "task": "monitoring.check_expectations",
            "schedule": 60,
            "options": {"queue": "runs", "expire_seconds": 60},
        },
        "Reconcile the mailboxes that are due": {
            "task": "monitoring.reconcile",
            "schedule": 3600,
            "options": {"queue": "backfills", "expire_seconds": 3600},
        },
        "Delete what is past its retention": {
            "task": "ingestion.enforce_retention",
            "schedule": 3600,
            "options": {"queue": "backfills", "expire_seconds": 3600},
        },
        "Prune idle runs": {
            "task": "workflows.prune",
            "schedule": 3600,
            "options": {"queue": "backfills", "expire_seconds": 3600},
        },
    },
)
if settings.REDIS_URL:
    app.conf.update(
        broker_url=settings.REDIS_URL,
        broker_transport_options=REDIS_OPTIONS,
    )
else:
    app.conf.update(
        broker_url="folder://localhost",
        broker_transport="spark.broker:Transport",
        broker_transport_options={"folder": str(settings.HOME / "broker")},
    )
