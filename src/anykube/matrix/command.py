"""Running the user's command: its output shown and kept, its time limited, and nothing of it left running."""

import os
import selectors
import signal
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from anykube.cluster.jobs import Job, Starter

_GRACE = 10
_TICK = 0.05
_CHUNK = 1024 * 1024


def run_command(
    start: Starter, command: Sequence[str], *, log: Path, timeout: float, echo: tuple[BinaryIO, BinaryIO]
) -> int | None:
    """Its exit status, or None if time ran out. `echo` gets its standard output and error as they come."""
    with ExitStack() as stack:
        output = _Output(stack.enter_context(log.open("wb", buffering=0)), stack)
        nothing = stack.enter_context(Path(os.devnull).open("rb"))
        job = start(command, (nothing.fileno(), output.pipe_to(echo[0]), output.pipe_to(echo[1])))
        # Also after a clean end, for what it left in the background.
        stack.callback(job.wait)
        stack.callback(job.send_signal, signal.SIGKILL)
        status = None
        try:
            status = output.copy_until_end(job, timeout)
        finally:
            if status is None:
                job.send_signal(signal.SIGTERM)
                output.copy_until_end(job, _GRACE)
        return status


class _Output:
    def __init__(self, log: BinaryIO, stack: ExitStack) -> None:
        self._log = log
        self._stack = stack
        self._pipes = stack.enter_context(selectors.DefaultSelector())

    def pipe_to(self, echo: BinaryIO) -> int:
        reader, writer = os.pipe()
        for end in (reader, writer):
            self._stack.callback(os.close, end)
        self._pipes.register(reader, selectors.EVENT_READ, echo)
        return writer

    def copy_until_end(self, job: Job, timeout: float) -> int | None:
        # The end of the job counts, not that of its pipes, which a daemon may hold for ever.
        deadline = time.monotonic() + timeout
        while (status := job.wait(0)) is None and time.monotonic() < deadline:
            self._copy(_TICK)
        self._copy(0)
        return status

    def _copy(self, patience: float) -> None:
        for pipe, _ in self._pipes.select(patience):
            data = os.read(pipe.fd, _CHUNK)
            self._log.write(data)
            # Whoever watched may have gone. The log still has it all.
            with suppress(OSError):
                pipe.data.write(data)
                pipe.data.flush()
