"""The snapshots on this machine. Each is a private directory, which appears and disappears by a rename.

NAME/snapshot.json   its schema, its date, and the index of `own`
NAME/own/            the cluster's record, keys and images, laid out as in the cluster's directory
NAME/data            the nodes' files, which only the supervisor's user can read, or a link to where root keeps them

Whoever reads one holds a shared lock on its directory, and whoever makes or removes one an exclusive lock.
"""

import os
import re
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Self

import msgspec

from anykube import settings
from anykube.cluster import record as records
from anykube.cluster.record import Record
from anykube.config.spec import ClusterSpec
from anykube.errors import AnykubeError, DamagedError, InputError
from anykube.files import read_record, write_record
from anykube.locks import held, opened, try_lock
from anykube.progress import Progress
from anykube.sandbox import linux, trees
from anykube.sandbox.mounts import remove_tree
from anykube.supervisor import copies
from anykube.supervisor.client import LauncherError, Supervisor
from anykube.supervisor.directory import ClusterDirectory
from anykube.supervisor.setup import Setup

_SCHEMA = 1
_ABOUT = "snapshot.json"


class About(msgspec.Struct):
    id: str
    created: datetime
    index: trees.Index
    made_from: str | None = None
    """For the snapshot of a matrix file's `provision`, a digest of all that went into it."""


class Snapshot:
    """A saved cluster. Get one from `Cluster.save_snapshot`, `get` or `all`."""

    def __init__(self, path: Path, about: About, record: Record) -> None:
        self._path, self._about, self._record = path, about, record

    @classmethod
    def get(cls, name: str) -> Self:
        if not (path := directory_of(name)).exists():
            others = ", ".join(each.name for each in _shelf().glob("[!.]*/"))
            raise InputError(f"there is no snapshot named {name}", remedy=f"Pick one of: {others}." if others else None)
        try:
            about = msgspec.convert(read_record(path / _ABOUT, schema=_SCHEMA), About)
            if record := records.load(ClusterDirectory(path / "own")):
                return cls(path, about, record)
            raise DamagedError("its cluster's record is missing")
        except (FileNotFoundError, msgspec.ValidationError, DamagedError) as error:
            raise _damaged(name, error.message if isinstance(error, DamagedError) else str(error)) from None

    @classmethod
    def all(cls, *, progress: Progress | None = None) -> list[Self]:
        """All snapshots. One that cannot be read is left out, with a warning."""
        found = []
        for path in sorted(_shelf().glob("[!.]*/")):
            try:
                found.append(cls.get(path.name))
            except InputError as error:
                (progress or Progress()).warn(str(error))
        return found

    @property
    def name(self) -> str:
        return self._path.name

    @property
    def kubernetes(self) -> str:
        """The exact version of its control plane."""
        return self._record.spec.kubernetes

    @property
    def created(self) -> datetime:
        return self._about.created

    def delete(self) -> None:
        """Remove it. Clusters that started from it go on."""
        delete_snapshot(self.name)

    def __repr__(self) -> str:
        return f"<Snapshot {self.name} {self.kubernetes}>"


class StoredSnapshot(Snapshot):
    """A `Snapshot` for anykube's own commands."""

    @property
    def record(self) -> Record:
        return self._record

    @property
    def spec(self) -> ClusterSpec:
        """The spec of a new cluster that starts from it. Its addresses are taken, so it cannot share a network."""
        spec = self._record.spec
        networking = replace(spec.networking, shared_network=None)
        return replace(spec, networking=networking, records_calls=False, disposable=False, context_prefix="anykube")

    @property
    def about(self) -> About:
        return self._about

    @property
    def own(self) -> ClusterDirectory:
        return ClusterDirectory(self._path / "own")

    @property
    def data(self) -> Path:
        return _data_in(self._path)

    @contextmanager
    def verified(self, progress: Progress) -> Iterator[None]:
        """Check that it is whole, and keep it from being replaced or deleted while the block lasts."""
        with held(self._path, shared=True):
            if Snapshot.get(self.name)._about.id != self._about.id:
                raise InputError(f"the snapshot {self.name} has just been replaced", remedy="Try again.")
            with progress.step(f"Checking the snapshot {self.name}"), ThreadPoolExecutor(1) as meanwhile:
                own = meanwhile.submit(trees.index_of, self.own.path)
                try:
                    _privileged(self._path, rootless=self._record.host.rootless).with_copy("verify", self.data)
                except LauncherError as error:
                    if copies.DAMAGED not in error.cause:
                        raise
                    raise _damaged(self.name, error.cause.partition(copies.DAMAGED)[2]) from None
                if problem := trees.difference(self._about.index, own.result()):
                    raise _damaged(self.name, problem)
            yield


def directory_of(name: str) -> Path:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", name):
        raise InputError(f"{name[:100]!r} cannot name a snapshot", remedy="Use letters, digits, '_', '-' and '.'.")
    return _shelf() / name


def refuse_taken(name: str) -> None:
    if directory_of(name).exists():
        raise InputError(f"a snapshot named {name} already exists", remedy="Pick another name, or add --replace.")


@contextmanager
def drafting(name: str, *, replace: bool) -> Iterator[Path]:
    """A directory to fill. It becomes the snapshot if the block ends well, and is removed if not."""
    target = directory_of(name)
    _shelf().mkdir(mode=0o700, parents=True, exist_ok=True)
    _remove_leftovers()
    with ExitStack() as stack:
        stack.callback(_remove_leftovers)
        with held(_shelf(), shared=True):
            draft = Path(tempfile.mkdtemp(dir=_shelf(), prefix=".new-"))
            try_lock(stack.enter_context(opened(draft)))
        yield draft
        with held(_shelf()):
            if replace and target.exists():
                with held(target):
                    linux.exchange(draft, target)
            else:
                refuse_taken(name)
                draft.rename(target)


def describe(draft: Path, about: About) -> None:
    write_record(draft / _ABOUT, msgspec.to_builtins(about), schema=_SCHEMA, mode=0o600)


def delete_snapshot(name: str) -> bool:
    """Delete a snapshot even if it cannot be read, and say whether there was one."""
    if aside := _put_aside(directory_of(name)):
        with suppress(FileNotFoundError), held(aside):
            _remove(aside)
    _remove_leftovers()
    return aside is not None


def _put_aside(path: Path) -> Path | None:
    with suppress(FileNotFoundError), held(path):
        return path.rename(path.with_name(f".removed-{os.urandom(8).hex()}"))
    return None


def _remove_leftovers() -> None:
    with suppress(FileNotFoundError), opened(_shelf()) as shelf:
        for path in _shelf().glob(".*/") if try_lock(shelf) else ():
            with suppress(OSError, AnykubeError), opened(path) as lock:
                if try_lock(lock):
                    _remove(path)


def _remove(path: Path) -> None:
    if (data := _data_in(path)).exists():
        rootless = os.geteuid() != 0 and data.stat().st_uid == os.geteuid()
        _privileged(path, rootless=rootless).with_copy("discard", data)
    remove_tree(path)


def _data_in(path: Path) -> Path:
    if not (link := path / "data").is_symlink():
        return link
    # Root is about to work there.
    return settings.SYSTEM_DATA / f"snapshot.{link.readlink().name.removeprefix('snapshot.')}"


def _privileged(path: Path, *, rootless: bool) -> Supervisor:
    return Supervisor(Setup(str(path), str(_data_in(path)), "", {}, [], 0, settings.timeout_factor(), rootless, False))


def _damaged(name: str, why: str) -> DamagedError:
    return DamagedError(
        f"the snapshot {name} is damaged: {why}", remedy=f"Remove it with: anykube snapshot delete {name}"
    )


def _shelf() -> Path:
    return settings.state_dir() / "snapshots"
