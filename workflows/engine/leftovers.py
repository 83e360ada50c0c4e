"""Hands what a run left unprocessed to the run that does it again."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from django.utils import timezone

from core.iterables import batched
from workflows.models import Run, Status, StepRun, Unprocessed
from workflows.registry import ACTIONS
from workflows.table import Row, Table


class Leftovers:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._taken: list[int] = []
        self._left: dict[tuple[str, int], list[Unprocessed]] = defaultdict(list)
        for each in run.unprocessed.all():
            self._left[_places(each.record, each.files)[0]].append(each)

    def in_place_of(self, handed: list[Row]) -> list[Row]:
        """The trigger's rows. If the run did the rest, they keep only the files that failed."""
        taken = self._take(handed)
        return taken if taken and self._run.partial else handed

    def hand_to(self, new: Run) -> None:
        """No save outputs an email twice, so the new run's save starts with those of the old."""
        places = list(enumerate(new.parsed.steps, 1))
        for step in self._run.steps.all():
            place = next((place for place in places if place[1].action == step.action), None)
            if self._left and place and self._is_source(step):
                places.remove(place)
                record = StepRun(run=new, path=str(place[0]), name=place[1].name)
                self._start_with(record, step)
        for ids in batched(self._taken, 500):
            self._run.unprocessed.filter(pk__in=ids).delete()

    def _is_source(self, step: StepRun) -> bool:
        action = ACTIONS[step.action]
        return action.brings_in or (action.looks_up and self._run.partial)

    def _start_with(self, record: StepRun, old: StepRun) -> None:
        if not (rows := self._take(Table(old))):
            return
        record.action, record.columns = old.action, old.columns
        if self._run.partial:  # It is done, so that the run has just what failed.
            record.status, record.finished_at = Status.SUCCEEDED, timezone.now()
            record.result = {"unfinished": True}
        record.save()
        Table(record).append(rows)

    def _take(self, rows: Iterable[Row]) -> list[Row]:
        taken = []
        for row in rows:
            places = _places(row.record, row.files)
            if own := [each for place in places for each in self._left.pop(place, [])]:
                self._taken += [each.pk for each in own]
                files = list(dict.fromkeys(pk for each in own for pk in each.files))
                taken.append(replace(row, files=files if all(e.files for e in own) else row.files))
        return taken


def _places(email: int | None, files: list[int]) -> list[tuple[str, int]]:
    """A file that failed is found by its email, whose row may not list a download's file."""
    return [("email", email)] if email else [("file", pk) for pk in files] or [("nothing", 0)]
