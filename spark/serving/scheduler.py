from typing import Any

from django.utils import timezone
from django_celery_beat.schedulers import DatabaseScheduler


class Scheduler(DatabaseScheduler):
    """Celery's own waits for a clock that was put back to come round again."""

    def tick(self, *args: Any, **options: Any) -> float:
        now = timezone.now()
        for entry in (self._schedule or {}).values():
            if entry.model.last_run_at > now:
                entry.last_run_at = entry.model.last_run_at = now
                self._heap = None  # It holds the times of the next calls.
        return super().tick(*args, **options)
