"""Whether a standby is the very cluster that a run would start now."""

import hashlib
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import msgspec

import anykube
from anykube import repository
from anykube.binaries.supply import provide_only
from anykube.cluster.state import ClusterState
from anykube.config.spec import ClusterSpec, ComponentSpec, ProcessSpec
from anykube.errors import InputError
from anykube.host.preflight import preflight
from anykube.plan.host import limits_of
from anykube.progress import Progress
from anykube.sandbox.devices import devices_at
from anykube.versions import Version

SNAPSHOT = "its snapshot"
_MOST_FILES = 10_000


def ingredients(
    spec: ClusterSpec, snapshot: str | None, packages: Iterable[str], progress: Progress
) -> Iterator[tuple[str, str]]:
    """All that goes into a cluster: a name for each part, and its digest."""
    yield "the cluster's version or config", _digest([spec.renamed("standby"), bool(snapshot)])
    if snapshot:
        from anykube.cluster.snapshots.store import StoredSnapshot

        yield SNAPSHOT, StoredSnapshot.get(snapshot).about.id
    source = Path(anykube.__path__[0])
    yield "anykube itself", _digest([sys.executable, *_listing(source, without="__pycache__")])
    host = preflight(limits_of(spec.oldest_minor), len(spec.nodes), devices=spec.devices).host
    yield "this machine or anykube's settings", _digest(host)
    versions = sorted({node.kubernetes or spec.kubernetes for node in spec.nodes})
    # A snapshot keeps its own.
    for name in () if snapshot else packages:
        roots = [
            provide_only([name], Version.parse(version), progress, containerd=spec.containerd)[name].root
            for version in versions
        ]
        yield f"the package {name}", _digest([[str(root), *_listing(root / "bin")] for root in roots])
    for device in spec.devices:
        yield device, _digest(sorted((str(path), number) for path, number in devices_at(Path(device)).items()))
    mounted = mounted_paths(spec)
    for path in sorted({*own_paths(spec), host.ca_bundle or ""} - {""}):
        yield path, _digest(_state(Path(path), is_mounted=path in mounted))


def obstacle(standby: ClusterState, spec: ClusterSpec, snapshot: str | None, progress: Progress) -> str | None:
    """Why it cannot serve as a cluster of `spec`."""
    if not standby.directory.is_running():
        return "it has stopped"
    made_of = standby.record.standby.ingredients if standby.record.standby else {}
    for part, digest in ingredients(spec, snapshot, standby.record.own_packages, progress):
        if made_of.get(part) != digest:
            return f"{part} has changed since it started"
    return None


def own_paths(spec: ClusterSpec) -> set[str]:
    """The user's files that a cluster mounts or runs."""
    return {*mounted_paths(spec), *(own.binary for own in _own(spec) if own.binary)}


def mounted_paths(spec: ClusterSpec) -> set[str]:
    mounts = (mount.host_path for node in spec.nodes for mount in node.mounts)
    return {*mounts, *(path for own in _own(spec) for path in own.files.values())}


def files_of_mount(directory: Path) -> list[object]:
    files = list(islice(_listing(directory), _MOST_FILES + 1))
    if len(files) > _MOST_FILES:
        raise InputError(
            f"--standby cannot tell whether the mounted directory {directory} changes: it has over {_MOST_FILES} files",
            remedy="Mount less of it, or run without --standby.",
        )
    return files


def _own(spec: ClusterSpec) -> list[ComponentSpec | ProcessSpec]:
    return [*spec.components.values(), *(process for node in spec.nodes for process in node.processes)]


def _state(path: Path, *, is_mounted: bool) -> object:
    if not path.exists():
        return None
    status = path.stat()
    # A mount goes on showing the file that it was made from, also once another has taken its name.
    identity = (status.st_dev, status.st_ino) if is_mounted else None
    # A socket has no content, and only root may be able to read a file's.
    content = files_of_mount(path) if path.is_dir() else repository.digest(path) or status.st_mtime_ns
    return identity, status.st_mode, content


def _listing(directory: Path, *, without: str = "") -> Iterator[object]:
    for parent, directories, files in os.walk(directory):
        directories[:] = sorted(name for name in directories if name != without)
        yield ascii((parent, directories))
        for name in sorted(files):
            try:
                status = os.stat(f"{parent}/{name}")  # noqa: PTH116 - far faster, and there are thousands
            except OSError:
                continue
            changed = status.st_ctime_ns if stat.S_ISREG(status.st_mode) else None
            yield ascii((name, status.st_ino, status.st_size, changed))


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(msgspec.to_builtins(value)).encode()).hexdigest()
