"""A directory for all that an attempt, or `prepare`, must not leave behind: TMPDIR, a workspace, notes of clusters.

It is cleared away by the first of three: its owner; its owner's `programs.heir`, after a SIGKILL; the next run.
Whoever uses the directory holds a shared lock on it, so an exclusive one shows that all of them have ended.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from anykube import locks, programs, redaction
from anykube.cluster.enclosing import made_under
from anykube.errors import AnykubeError
from anykube.progress import Progress, Silent
from anykube.sandbox.mounts import refuse_mounts_below, remove_tree
from anykube.scrubbing import scrub

_PREFIX = "anykube-"
_MARK = "scratch-of-anykube-test"


@contextmanager
def scratch_directory(progress: Progress, *, published: Sequence[Path] = ()) -> Iterator[Path]:
    """A new scratch directory. If we are killed, the heir also removes secrets from the `published` directories."""
    with ExitStack() as stack:
        directory = Path(tempfile.mkdtemp(prefix=_PREFIX)).absolute()
        stack.enter_context(locks.held(directory, shared=True))
        variables = {**os.environ, **redaction.as_variables()}
        heir = stack.enter_context(programs.heir(__name__, directory, *published, env=variables))
        stack.callback(heir.kill)
        stack.callback(_clear, directory, progress)
        (directory / _MARK).touch()
        yield directory


def clear_abandoned(progress: Progress) -> None:
    """Removes the scratch directories of runs that were killed together with their heirs."""
    for mark in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_MARK}"):
        with suppress(OSError), locks.opened(mark.parent) as descriptor:
            is_ours = mark.parent.lstat().st_uid == os.geteuid() and not mark.parent.is_symlink()
            if is_ours and locks.try_lock(descriptor):
                _clear(mark.parent, progress)


def _clear(directory: Path, progress: Progress) -> None:
    try:
        # First, since what the command left in it may have filled the disk.
        with suppress(AnykubeError, OSError):
            _remove(directory / "tmp")
        for cluster in made_under(directory):
            progress.note(f"Deleting the cluster {cluster.name}, which a script left")
            cluster.delete()
        for part in [each for each in directory.iterdir() if each.is_dir()]:
            _remove(part)
        _remove(directory)
    except (AnykubeError, OSError) as error:
        progress.warn(f"{directory} is left for the next run to remove: {error}")


def _remove(directory: Path) -> None:
    try:
        remove_tree(directory)
    except PermissionError:
        # Go's module cache, for one, is read-only.
        refuse_mounts_below(directory)
        subprocess.run(["chmod", "-R", "u+rwX", directory], stderr=subprocess.DEVNULL, check=False)
        remove_tree(directory)


def _inherit(directory: Path, *published: Path) -> None:
    with locks.held(directory):
        for each in published:
            scrub(each, Silent())
        _clear(directory, Silent())


if __name__ == "__main__":
    _inherit(*map(Path, sys.argv[1:]))
