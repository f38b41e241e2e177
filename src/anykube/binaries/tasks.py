"""Concurrent work that stops promptly and cleans up when it is cancelled. That is why fetching uses asyncio."""

import asyncio
import os
import signal
import subprocess
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from anykube import locks

T = TypeVar("T")


def run(work: Coroutine[Any, Any, T]) -> T:
    """Runs `work` on its own thread, as the caller may have an event loop. Ctrl-C cancels it and awaits its end."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)
    ended = threading.Event()

    def drive() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(asyncio.wait([task]))
        finally:
            ended.set()

    # A daemon, or a process whose own daemon thread is downloading could not exit until that is done.
    threading.Thread(target=drive, daemon=True).start()
    try:
        ended.wait()
    except BaseException:
        with suppress(RuntimeError):  # The loop has just closed.
            loop.call_soon_threadsafe(task.cancel)
        ended.wait()
        raise
    return task.result()


async def together(works: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """The results in order. The first failure cancels the rest and is raised."""
    try:
        async with asyncio.TaskGroup() as group:
            started = [group.create_task(work) for work in works]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from failures.exceptions[0].__cause__
    return [task.result() for task in started]


async def in_thread(work: Callable[[threading.Event], None]) -> None:
    """On cancellation, sets the event and waits for `work`, so that it writes nothing after the clean-up."""
    cancelled = threading.Event()
    # Not the loop's own pool, in which host names are looked up.
    thread = ThreadPoolExecutor(1)
    future = asyncio.get_running_loop().run_in_executor(thread, work, cancelled)
    thread.shutdown(wait=False)
    try:
        await asyncio.shield(future)
    except asyncio.CancelledError:
        cancelled.set()
        await asyncio.gather(future, return_exceptions=True)
        raise


@asynccontextmanager
async def locked(
    directory: Path, *, shared: bool = False, on_wait: Callable[[], None] = lambda: None
) -> AsyncIterator[None]:
    with locks.opened(directory) as descriptor:
        if not locks.try_lock(descriptor, shared=shared):
            on_wait()
            while not locks.try_lock(descriptor, shared=shared):
                await asyncio.sleep(0.05)
        yield


async def command(*argv: str | Path, env: Mapping[str, str], cwd: Path | None = None) -> tuple[int, str]:
    """A command's status, and its two outputs as one text."""
    process = await asyncio.create_subprocess_exec(
        *argv,
        env=env,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        output, _ = await process.communicate()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.communicate()
        raise
    return await process.wait(), output.decode(errors="replace").strip()
