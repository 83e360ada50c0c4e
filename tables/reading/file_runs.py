"""File Received gives each file of an email a run. Which run reads which?"""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import takewhile

from django.db.models import Exists, OuterRef, QuerySet

from common.deadline import OutOfTime
from common.errors import RetryableError, SparkError
from common.text import folded
from core import prepared
from core.models import Event
from files.events import FILE_RECEIVED
from files.models import File
from formats.fields.columns import FieldReading, TableOptions
from tables.loading.siblings import Content, content_of, may_repeat
from tables.reading.email_rows import parts_of
from tables.reading.inputs import Arrival, Input, files_inside, files_with, innermost
from tables.reading.layouts import is_read_elsewhere
from workflows.engine.step import Step
from workflows.models import TRIGGER_PATH
from workflows.registry import ACTIONS, TRIGGERS
from workflows.table import Table


def fires(step: Step, file: File) -> bool:
    """Whether the trigger lets this file through, if it does any other of its email."""
    trigger = step.run.parsed.trigger_settings
    settings = TRIGGERS["file_received"].settings.model_validate(trigger)
    labels = set(map(folded, settings.label))
    return settings.fits(file) and (
        not labels or any(folded(each.name) in labels for each in file.labels.all())
    )


def _announced(email: int) -> QuerySet[File]:
    quiet = Event.objects.filter(kind=FILE_RECEIVED, key=OuterRef("event_key"), quiet=True)
    return File.objects.filter(~Exists(quiet), attachment__email=email)


class FileRuns:
    """The runs of the files that came with this run's file. They may be under way together."""

    def __init__(self, step: Step, options: TableOptions, file: File, email: int) -> None:
        self._step, self._options, self._file, self._email = step, options, file, email
        self._contents: dict[int | None, Content | None] = {}

    @classmethod
    def of(cls, step: Step, options: TableOptions, arrival: Arrival) -> "FileRuns | None":
        """If it is the trigger's attachment. One that is given by hand has no runs beside it."""
        first = step.run
        while first.follows:
            first = first.follows
        trigger = first.parsed.trigger_type if first.reprocessing_id else first.trigger
        if trigger != "file_received" or arrival.is_whole_email or not arrival.email:
            return None
        ids = [pk for row in Table(step.run.step_at(TRIGGER_PATH))[:1] for pk in row.files]
        file = next(iter(files_with(ids)), None)
        if not file or set(arrival.files) != set(innermost([file])):
            return None
        return cls(step, options, file, arrival.email)

    @cached_property
    def all_reach_the_step(self) -> bool:
        """After an If or a filter, another file's run may never come here."""
        steps, own = self._step.run.parsed.steps, self._step.definition
        before = takewhile(lambda each: each.id != own.id, steps)
        return not any(
            ACTIONS[each.action].nests or each.action == "filter_rows" for each in before
        )

    @cached_property
    def _fired(self) -> list[File]:
        """The email's other files that have a run."""
        others = prepared.fetch(_announced, self._email)
        return [each for each in others if each != self._file and fires(self._step, each)]

    @property
    def files(self) -> list[File]:
        """All that the runs are handed between them."""
        return sorted(innermost([self._file, *self._fired]), key=lambda each: each.pk)

    def own(self, files: Sequence[File]) -> list[File]:
        """Without those that another run reads, as they are in a container too."""
        if not self.all_reach_the_step:
            return [each for each in files if not is_read_elsewhere(self._step, each.pk)]
        taken = innermost([each for each in _within(self._file) if each in self._fired])
        return [each for each in files if each not in taken]

    def original_of(self, source: Input, chosen: Sequence[Input]) -> Input | None:
        """The same report in another of the `chosen` files, which is read in its place."""
        kept: list[Input] = []
        if self.all_reach_the_step:
            for each in takewhile(lambda each: each.file != source.file, chosen):
                kept += [] if self._repeated(each, kept) else [each]
        else:
            kept = [each for each in chosen if is_read_elsewhere(self._step, each.file)]
        return self._repeated(source, kept)

    def _repeated(self, source: Input, others: Sequence[Input]) -> Input | None:
        for other in (each for each in others if may_repeat(source, each)):
            if (content := self._content(source)) and content == self._content(other):
                return other
        return None

    def _content(self, source: Input) -> Content | None:
        if source.file not in self._contents:
            try:
                with source.open() as stream:
                    reading = FieldReading(
                        stream,
                        source.name,
                        self._options,
                        self._step.deadline,
                        email=partial(parts_of, source.email),
                    )
                    names = [column["name"] for column in reading.columns]
                    rows = (dict(zip(names, cells, strict=True)) for *_, cells in reading.rows())
                    self._contents[source.file] = content_of(rows)
            except (OutOfTime, RetryableError):
                raise
            except SparkError:
                self._contents[source.file] = None  # Its own run says what is wrong.
        return self._contents[source.file]


def _within(file: File) -> Iterator[File]:
    yield file
    for each in files_inside([file]):
        yield from _within(each)
