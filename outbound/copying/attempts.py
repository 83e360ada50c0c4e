"""A copy is noted before it is made.

If its outcome is lost and the file is not there, it may have been collected: a person decides.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from django.db.models import Q, QuerySet

from common.errors import SparkError
from outbound.copying.destination import CannotPlace, Content, Destination, Found
from outbound.copying.items import Item
from workflows.engine.step import Step
from workflows.handling import effects
from workflows.models import Effect, Handling, Run

T = TypeVar("T")

# An effect's part is the copy's key. After the second comes the round of the run that asked.
BEGUN, ASKED = "copy begun", "copy in doubt, round"


class Uncertain(Exception):
    """An earlier attempt may have delivered it."""


def _states_of(item: Item, runs: Iterable[int | Run]) -> set[str]:
    about = Q(email=item.email) if item.email else Q(file=item.file)
    return set(Handling.objects.filter(about, run__in=runs).values_list("state", flat=True))


class Attempts:
    """Those with no known outcome, in a step's run and in the others whose copies count for it."""

    def __init__(self, step: Step, runs: Collection[int]) -> None:
        self._step, self._runs = step, runs
        self._open: dict[str, list[Effect]] = defaultdict(list)
        for each in self._rows.select_related("step"):
            self._open[each.part].append(each)

    @property
    def _rows(self) -> QuerySet[Effect]:
        own = Effect.objects.filter(step__run__in=self._runs, step__action=self._step.record.action)
        return own.filter(Q(result=BEGUN) | Q(result__startswith=ASKED))

    def is_open(self, key: str) -> bool:
        return key in self._open

    def begin(self, item: Item, key: str, also: Mapping[str, str]) -> None:
        """`also` has the effects that must count from now on, in case the copy arrives."""
        step = self._step
        if self.is_open(key) and not self._is_retried(item, key):
            with step.transaction():
                step.record.effects.filter(part=key).delete()
                effects.record(step, {key: f"{ASKED} {step.run.round}"})
                step.did_work()
            raise Uncertain
        with step.transaction():
            if self.is_open(key):
                self.close(key)
            effects.record(step, {key: BEGUN, **also})

    def _is_retried(self, item: Item, key: str) -> bool:
        """By a person who had been told. Neither a step's own retries nor a later run are that."""
        run = self._step.run
        passes = set(run.passes.values_list("pk", flat=True))
        just_now = run.pk, f"{ASKED} {run.round}"
        asked = {(e.step.run_id, e.result) for e in self._open[key] if e.result != BEGUN}
        was_told = any(pk in passes for pk, _ in asked - {just_now})
        # The retry of another file can bring this one along.
        states = _states_of(item, self._runs)
        return was_told and (not states or Handling.State.RUNNING in states)

    def is_dismissed(self, item: Item, key: str) -> bool:
        """That is how a person says that it arrived."""
        return self.is_open(key) and _states_of(item, self._runs) == {Handling.State.DISMISSED}

    def is_listed(self, item: Item) -> bool:
        """Whether another pass has left it needing attention."""
        return _states_of(item, self._step.run.passes) == {Handling.State.ATTENTION}

    def close(self, key: str, also: Collection[str] = ()) -> None:
        """Call it in a transaction, once the outcome is known."""
        if self._open.pop(key, None):
            self._rows.filter(part=key).delete()
        self._step.record.effects.filter(part__in=[key, *also]).delete()

    def give_up(self, key: str, also: Collection[str]) -> None:
        with self._step.transaction():
            self.close(key, also)


@dataclass
class NotingDestination:
    """The destination for one item. The caller closes an attempt that has succeeded."""

    destination: Destination
    attempts: Attempts
    item: Item
    also: Mapping[str, str]
    readable: bool

    def look(self, path: str, data: bytes) -> Found:
        return self.destination.look(path, data)

    def create(self, path: str, content: Content) -> bool:
        if not (made := self._write(self.destination.create, path, content)):
            self.attempts.give_up(content.key, self.also)
        return made

    def replace(self, path: str, content: Content) -> None:
        self._write(self.destination.replace, path, content)

    def _write(self, write: Callable[[str, Content], T], path: str, content: Content) -> T:
        self.attempts.begin(self.item, content.key, self.also)
        try:
            return write(path, content)
        except SparkError as error:
            if isinstance(error, CannotPlace) or self._is_absent(path, content):
                self.attempts.give_up(content.key, self.also)
            raise

    def _is_absent(self, path: str, content: Content) -> bool:
        with suppress(SparkError):
            return self.look(path, content.data) is not Found.SAME
        return False
