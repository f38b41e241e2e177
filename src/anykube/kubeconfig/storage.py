"""Which file is the user's kubeconfig, and changing it safely beside other programs."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from anykube import settings
from anykube.errors import InputError
from anykube.files import write_atomically

LOCK_SECONDS = 20
ELSEWHERE = "or choose another file with --kubeconfig or KUBECONFIG."


def candidates(explicit: Path | None) -> list[Path]:
    listed = dict.fromkeys(Path(part) for part in os.environ.get("KUBECONFIG", "").split(os.pathsep) if part)
    return [explicit] if explicit else list(listed) or [Path.home() / ".kube" / "config"]


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises RuntimeError on a loop of links


def discards(path: Path) -> bool:
    return real_path(path) == Path(os.devnull)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot update {path}: {error.strerror}", remedy=f"Put that right, {ELSEWHERE}") from None


def require_writable(path: Path) -> None:
    target = real_path(path)
    folders = [next(folder for folder in file.absolute().parents if folder.exists()) for file in (path, target)]
    for place in [*folders, target] if target.exists() else folders:
        if not os.access(place, os.W_OK):
            raise InputError(f"Cannot update {path}: {place} is read-only", remedy=f"Make it writable, {ELSEWHERE}")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold client-go's lock. It goes by the name that was opened, so a link and its target have one each."""
    with ExitStack() as held:
        for file in dict.fromkeys([real_path(path.parent) / path.name, real_path(path)]):
            file.parent.mkdir(parents=True, exist_ok=True)
            lock = Path(f"{file}.lock")
            patience = LOCK_SECONDS * settings.timeout_factor()
            deadline = time.monotonic() + patience
            while not _try_lock(lock, held):
                if time.monotonic() > deadline:
                    raise InputError(
                        f"{path} is still locked after {patience:g} seconds",
                        remedy=f"If no other program is writing to it, remove {lock}.",
                    )
                time.sleep(0.02)
        yield


def _try_lock(lock: Path, held: ExitStack) -> bool:
    # Ctrl-C must not come between taking the lock and arranging for its release.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    try:
        lock.touch(0o600, exist_ok=False)
        held.callback(lock.unlink, missing_ok=True)
    except FileExistsError:
        return False
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return True


def replace_file(target: Path, content: bytes) -> None:
    if not target.exists():
        write_atomically(target, content, mode=0o600)
        return
    old = target.stat()
    draft = target.with_name(f".{target.name}.new")
    try:
        write_atomically(draft, content, mode=0o600)
        os.chown(draft, old.st_uid, old.st_gid)
        draft.chmod(old.st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
