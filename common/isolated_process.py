"""Runs a reader of hostile documents in a process of its own, which can be limited and killed."""

import pickle
import resource
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from io import BufferedReader
from typing import IO, Any, Self, TypeVar

from common.deadline import Deadline
from common.errors import SparkError
from common.fork_server import Fork, is_safe_to_fork

Result = TypeVar("Result")

MOST_MEMORY = 2 << 30
_RESULT, _IMPORTED, _FAULT, _END = range(4)
# What the readers of each module have had to import, so that later ones find it loaded.
_needs: dict[str, tuple[str, ...]] = {}


class ReaderFailed(SparkError):
    """The reader crashed, ran out of memory, or raised something other than a SparkError."""


def run_isolated(
    reader: Callable[..., Iterable[Result]],
    *arguments: Any,
    deadline: Deadline,
    memory: int = MOST_MEMORY,
) -> Iterator[Result]:
    """What `reader(*arguments)` yields, as it comes. A SparkError that it raises is raised here.

    The reader is a function at the top of a module that imports no Django model. Its arguments
    and results are pickled, so yield many small values in batches.
    """
    with ReaderProcess(memory) as process:
        yield from process.run(reader, *arguments, deadline=deadline)


class ReaderProcess:
    """Runs one reader after another in the same process.

    A reader that fails, runs out of time or is not read to its end takes the process with it,
    and the next gets a new one.
    """

    def __init__(self, memory: int = MOST_MEMORY) -> None:
        self._memory = memory
        self._idle: Fork | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self._idle:
            self._idle.end()
            self._idle = None

    @property
    def is_used(self) -> bool:
        return self._idle is not None

    def run(
        self, reader: Callable[..., Iterable[Result]], *arguments: Any, deadline: Deadline
    ) -> Iterator[Result]:
        deadline.check()
        child, self._idle = self._idle or self._start(reader.__module__, deadline), None
        try:
            with deadline.interrupting(child.kill):
                _ask(child.requests, reader, arguments)
                yield from _results(child.results, reader.__module__, deadline)
        except BaseException:
            child.end()
            raise
        self._idle = child

    def _start(self, module: str, deadline: Deadline) -> Fork:
        return Fork(partial(_serve, self._memory), _needs.get(module, ()), deadline)


def _ask(pipe: Any, reader: object, arguments: object) -> None:
    with suppress(BrokenPipeError):  # The child has ended, and its results say why.
        pickle.dump(sys.path, pipe)
        pickle.dump((reader, arguments), pipe)
        pipe.flush()


def _results(pipe: Any, module: str, deadline: Deadline) -> Iterator[Any]:
    while True:
        try:
            kind, value = pickle.load(pipe)
        except (EOFError, pickle.UnpicklingError):
            deadline.check()
            raise ReaderFailed(
                "The file is damaged, or too large to read. Ask for a new or smaller copy."
            ) from None
        if kind == _END:
            return
        if kind == _FAULT:
            raise value
        if kind == _IMPORTED:
            _needs[module] = tuple(dict.fromkeys((*_needs.get(module, ()), *value)))
        else:
            yield value


def _serve(memory: int, requests: BufferedReader, pipe: IO[bytes]) -> None:
    def send(kind: int, value: object = None) -> None:
        pickle.dump((kind, value), pipe)
        pipe.flush()

    def read() -> None:
        loaded = set(sys.modules)
        try:
            sys.path[:] = pickle.load(requests)
            reader, arguments = pickle.load(requests)
            for result in reader(*arguments):
                send(_RESULT, result)
        finally:
            imported = [name for name in list(sys.modules) if name not in loaded]
            if imported and is_safe_to_fork():
                send(_IMPORTED, imported)

    with suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    try:
        while requests.peek(1):
            read()
            send(_END)
    except SparkError as error:
        send(_FAULT, error)
    except MemoryError:
        send(_FAULT, ReaderFailed("The file needs too much memory to read. Ask for a smaller one."))
    except Exception as error:
        why = f"{type(error).__name__}: {str(error)[:200]}"
        send(_FAULT, ReaderFailed(f"The file cannot be read ({why}). Ask for a new copy."))
