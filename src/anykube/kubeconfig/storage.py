"""Which file is the user's kubeconfig, and changing it safely beside other programs."""

import os
import signal
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from anykube import settings
from anykube.errors import InputError, full_disk
from anykube.files import real_path, remove_drafts, write_atomically

LOCK_SECONDS = 20
ELSEWHERE = "or choose another file with --kubeconfig or KUBECONFIG."
# It tells our lock from those of kubectl and kind, whose mode is 0. Unlike content, it is there from the first moment.
_OUR_LOCK_MODE = 0o500


def candidates(explicit: Path | None) -> list[Path]:
    """The kubeconfig files in use, in kubectl's order."""
    listed = dict.fromkeys(Path(part) for part in os.environ.get("KUBECONFIG", "").split(os.pathsep) if part)
    return [explicit] if explicit else list(listed) or [Path.home() / ".kube" / "config"]


def discards(path: Path) -> bool:
    return real_path(path) == Path(os.devnull)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        other = InputError(f"Cannot update {path}: {error.strerror}", remedy=f"Put that right, {ELSEWHERE}")
        raise full_disk(error, path) or other from None


def require_writable(path: Path) -> None:
    target = real_path(path)
    directories = [next(parent for parent in file.absolute().parents if parent.exists()) for file in (path, target)]
    for place in [*directories, target] if target.exists() else directories:
        if not os.access(place, os.W_OK):
            raise InputError(f"Cannot update {path}: {place} is read-only", remedy=f"Make it writable, {ELSEWHERE}")
    if target.exists() and os.geteuid() not in (0, target.stat().st_uid):
        raise InputError(f"Cannot update {path}: it belongs to another user", remedy=f"Make it yours, {ELSEWHERE}")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold client-go's lock, which is a file that exists for as long as somebody writes.

    Such a file outlives a writer that is killed. So we also hold a kernel lock on its directory, which does not:
    whoever has that one knows that a lock file of ours is stale.
    """
    patience = LOCK_SECONDS * settings.timeout_factor()
    deadline = time.monotonic() + patience

    def wait(remedy: str) -> None:
        if time.monotonic() > deadline:
            raise InputError(f"{path} is still locked after {patience:g} seconds", remedy=remedy)
        time.sleep(0.02)

    locks = _locks(path)
    with ExitStack() as held:
        for directory in sorted({lock.parent for lock in locks}):
            directory.mkdir(mode=0o755, parents=True, exist_ok=True)
            descriptor = os.open(directory, os.O_RDONLY)
            held.callback(os.close, descriptor)
            while not _try_flock(descriptor):
                wait("Another anykube is writing to it, or was suspended while it did. Try again.")
        for lock in locks:
            if _is_ours(lock):
                remove_drafts(real_path(path))
                lock.unlink(missing_ok=True)
            while not _try_lock(lock, held):
                wait(f"If no other program is writing to it, remove {lock}.")
        yield


def has_our_lock(path: Path) -> bool:
    return any(map(_is_ours, _locks(path)))


def _locks(path: Path) -> list[Path]:
    """The lock files. client-go locks the name that it opened, so a link and its target have one each."""
    return [Path(f"{file}.lock") for file in dict.fromkeys([real_path(path.parent) / path.name, real_path(path)])]


def _is_ours(lock: Path) -> bool:
    try:
        return lock.lstat().st_mode == stat.S_IFREG | _OUR_LOCK_MODE
    except FileNotFoundError:
        return False


def _try_flock(descriptor: int) -> bool:
    import fcntl  # The bridge imports this package, and needs no Linux.

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _try_lock(lock: Path, held: ExitStack) -> bool:
    # Ctrl-C must not come between taking the lock and arranging for its release.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    try:
        lock.touch(_OUR_LOCK_MODE, exist_ok=False)
        held.callback(lock.unlink, missing_ok=True)
    except FileExistsError:
        return False
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return True


def replace_file(path: Path, content: str, *, private: bool = False) -> None:
    """Write through any link. A `private` file, one that gains a key, is closed to all but its owner."""
    target = real_path(path)
    mode = (target.stat().st_mode & stat.S_IRWXU if target.exists() else 0o600) if private else None
    write_atomically(target, content, mode=mode)
