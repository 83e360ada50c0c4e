from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from vaults.models import Vault
from workflows.engine.leases import Lease
from workflows.models import StepRun
from workflows.table import Table

Watcher = Callable[[int, int], None]


class Step:
    """What an action is given: its run, and the only ways to write to it."""

    def __init__(self, lease: Lease, record: StepRun, watcher: Watcher | None = None) -> None:
        self.run = lease.run
        self.record = record
        self.output = Table(record)
        self._lease = lease
        self._watcher = watcher

    @property
    def dry_run(self) -> bool:
        return self.run.dry_run

    @property
    def cause(self) -> dict[str, Any]:
        """For the events that this step raises."""
        return {
            "run": self.run.pk,
            "workflows": [self.run.workflow_id] if self.run.workflow else [],
        }

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Every write of a step goes through here, so a replaced worker can write nothing."""
        rows_before = self.record.row_count
        try:
            with self._lease.transaction():
                yield
        except BaseException:
            self.record.row_count = rows_before
            raise

    def uses(self, vault: Vault) -> None:
        """Call it before showing anything from a vault: the run becomes as closed as it is."""
        with self.transaction():
            self.run.vaults.add(vault)

    def log(self, message: str, level: str = "info") -> None:
        with self.transaction():
            self.record.log.create(message=message, level=level)

    def warn(self, message: str) -> None:
        self.log(message, "warning")

    def progress(self, done: int, total: int) -> None:
        self._update(done=done, total=total)
        if self._watcher:
            self._watcher(done, total)

    def report(self, result: dict[str, Any], *, failures: str = "") -> None:
        """With `failures`, later steps still get what was done, but the run ends as failed."""
        self._update(result=result, error=failures)

    def _update(self, **fields: Any) -> None:
        for name, value in fields.items():
            setattr(self.record, name, value)
        with self.transaction():
            self.record.save(update_fields=list(fields))
