"""Starting the next cell's cluster before its turn.

With cores and memory to spare, that is while an earlier cell's command runs. Otherwise it is while that cell's cluster
is deleted, which mostly waits for the kernel. Only a cluster that shares nothing with other cells starts early.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack
from functools import partial

from anykube import settings
from anykube.cluster import ManagedCluster, Pinned, standby
from anykube.errors import AnykubeError
from anykube.host import checks
from anykube.host.capacity import capacity
from anykube.matrix.origins import Origin, Reserved
from anykube.matrix.watching import Interruptible, in_background
from anykube.progress import Progress

# For each cell that runs, and for the one that starts.
_CORES = 2
_MEMORY = 6 * 2**30
_MOST_NODES = 5
_PATIENCE = 0.2
_LONGEST_STEP = 10


class EarlyStarts:
    """The clusters of one run that start before their cells do. Any thread may call it."""

    def __init__(self, side_by_side: int, stop: threading.Event) -> None:
        self._setting = settings.choice("ANYKUBE_EARLY_START", "auto", "on", "off")
        self._side_by_side, self._stop = side_by_side, stop
        self._lock = threading.Lock()
        self._next: tuple[Origin, Pinned] | None = None
        self._started: dict[Origin, _EarlyStart] = {}

    def expect(self, origin: Origin, pinned: Pinned) -> None:
        """Name the cell that comes next."""
        with self._lock:
            self._next = None if origin in self._started else (origin, pinned)

    def on_command(self, running: Pinned) -> None:
        """A cell's command begins."""
        if (wanted := self._next) and (self._setting == "on" or self._has_room(running, wanted[1])):
            self._start_next()

    def on_pass(self) -> None:
        """A cell has passed, and has only its cluster to delete."""
        self._start_next()

    def take(self, origin: Origin, stack: ExitStack, progress: Interruptible) -> Reserved | None:
        """A cell's usable cluster, if it has started early. It is deleted when `stack` is closed."""
        with self._lock:
            if self._next and self._next[0] is origin:
                self._next = None
            started = self._started.pop(origin, None)
        return started.hand_over(stack, progress) if started else None

    def close(self, progress: Progress) -> None:
        """Delete the clusters whose cells never ran. The run must have been stopped."""
        with self._lock:
            left, self._started, self._next = [*self._started.values()], {}, None
        for started in left:
            started.discard(progress)

    def _has_room(self, *clusters: Pinned) -> bool:
        (cores, memory), cells = capacity(), self._side_by_side + 1
        if cores < _CORES * cells or memory < _MEMORY * cells or not all(map(_is_small, clusters)):
            return False
        # The running command may make a cluster of its own.
        nodes = 2 * _MOST_NODES
        findings = checks.inotify(nodes), checks.space(settings.state_dir(), nodes, overlay=True)
        return all(finding.status == "ok" for finding in findings)

    def _start_next(self) -> None:
        with self._lock:
            wanted, self._next = self._next, None
            if wanted and self._setting != "off" and not self._stop.is_set() and _can_start_early(wanted[1]):
                self._started[wanted[0]] = _EarlyStart(*wanted, self._stop)


class _EarlyStart(Progress):
    """One cluster that starts in the background. What it has to say is kept until somebody listens."""

    def __init__(self, origin: Origin, pinned: Pinned, stop: threading.Event) -> None:
        self._stack = ExitStack()
        self._said: list[Callable[[Progress], None]] = []
        self._has_cluster = False
        self._start: Future[Reserved] = in_background(partial(self._run, origin, pinned, Interruptible(self, stop)))

    def note(self, message: str) -> None:
        self._said.append(lambda progress: progress.note(message))

    def warn(self, message: str) -> None:
        self._said.append(lambda progress: progress.warn(message))

    def hand_over(self, stack: ExitStack, progress: Interruptible) -> Reserved | None:
        stack.callback(self.discard, progress)
        with progress.step("Waiting for the cluster, which has started early"):
            while not wait([self._start], _PATIENCE).done:
                progress.check()
        try:
            reserved = self._start.result()
            ManagedCluster.of(reserved.cluster).require_running()
        except (AnykubeError, OSError) as error:
            # An earlier cell may have starved it or deleted it, which must not count against this one.
            reason = str(error).partition("\n")[0]
            progress.warn(f"the cluster that started early is replaced: {reason}")
            self.discard(progress)
            return None
        self._tell(progress)
        return reserved

    def discard(self, progress: Progress) -> None:
        """Delete the cluster. One that is still starting does so itself, at its next step or when this process ends."""
        if wait([self._start], timeout=_LONGEST_STEP * settings.timeout_factor() * self._has_cluster).done:
            self._said.clear()
            self._stack.close()
            self._tell(progress)

    def _run(self, origin: Origin, pinned: Pinned, progress: Progress) -> Reserved:
        with ExitStack() as stack:
            reserved = origin.reserve(stack, progress, pinned.make)
            self._has_cluster = True
            reserved.cluster.first_start(progress)
            self._stack = stack.pop_all()
        return reserved

    def _tell(self, progress: Progress) -> None:
        while self._said:
            self._said.pop(0)(progress)


def _is_small(pinned: Pinned) -> bool:
    return len(pinned.spec.nodes) <= _MOST_NODES and not pinned.spec.simulated


def _can_start_early(pinned: Pinned) -> bool:
    # A compiler would starve the cells that run.
    return not pinned.is_from_source and standby.is_self_contained(pinned.spec)
