"""How a run tells what its cells are doing, without knowing who watches, and how their threads start and end."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol, TypeVar

from anykube.matrix.command import Echo
from anykube.matrix.results import CellResult
from anykube.progress import Progress

T = TypeVar("T")


class Watcher(Protocol):
    """What shows a run to the user. Any thread may call it."""

    @property
    def progress(self) -> Progress:
        """The progress of what belongs to no cell."""

    def echo(self, stream: int, data: bytes) -> None:
        """Takes the output of `prepare`."""

    def showing(self, cells: list[CellResult]) -> AbstractContextManager[None]:
        """A block that lasts while cells run."""

    def cell(self, cell: CellResult) -> AbstractContextManager[tuple[Progress, Echo]]:
        """A block that lasts while this cell runs. By its end, `cell` has its outcome."""


class Interrupted(BaseException):
    """The exception that unwinds a cell's thread, which no signal reaches."""


class Interruptible(Progress):
    """A cell's progress, which ends its thread at the next step once the run has been stopped."""

    def __init__(self, progress: Progress, stop: threading.Event) -> None:
        self._progress = progress
        self._stop = stop

    def check(self) -> None:
        if self._stop.is_set():
            raise Interrupted

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        self.check()
        with self._progress.step(title):
            yield

    def download(self, title: str, size: int | None) -> AbstractContextManager[Callable[[int], None]]:  # type: ignore[override]
        return self._progress.download(title, size)

    def note(self, message: str) -> None:
        self._progress.note(message)

    def warn(self, message: str) -> None:
        self._progress.warn(message)


def in_background(work: Callable[[], T]) -> Future[T]:
    """Runs `work` in a daemon thread. Python waits for a pool's threads, and Ctrl-C must not wait for a download."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
