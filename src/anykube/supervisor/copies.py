"""The privileged part of a snapshot: a copy of the nodes' files and the shared volumes, with its index."""

import os
import re
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from anykube.errors import ClusterError, InputError
from anykube.files import read_record, write_record
from anykube.sandbox import trees
from anykube.sandbox.mounts import remove_tree

if TYPE_CHECKING:
    from anykube.sandbox.machine import Machine

DAMAGED = "damaged: "
"""It tells the verdict of `verify` from a failure to run it."""

_SCHEMA = 1
_FILES, _INDEX = "files", "index.json"
# Every boot makes the rest anew.
_KEPT = re.compile(r"volumes(/.*)?|nodes(/[^/]+(/root(?!/var/lib/anykube$)(/.*)?)?)?", re.DOTALL)
_CONTAINERD = r"nodes/[^/]+/root/var/lib/containerd/io\.containerd\."
_OF_IMAGES = re.compile(
    rf"{_CONTAINERD}content\.v1\.content/blobs/|({_CONTAINERD}snapshotter\.v1\.overlayfs/snapshots/\d+/fs)/"
)
# A file that is being unpacked has today's date until it is whole, and then gets its layer's.
_SETTLING_TIME = 2


def save(data: Path, target: Path, machines: "Sequence[Machine]" = ()) -> None:
    """Copy a cluster's data. Its running machines are frozen meanwhile."""
    running = [machine for machine in machines if machine.running]
    target.mkdir(mode=0o700)
    with ExitStack() as frozen, ThreadPoolExecutor() as pool:

        def freeze(machine: "Machine") -> None:
            machine.freeze()
            frozen.callback(machine.thaw)

        for freezing in [pool.submit(freeze, machine) for machine in running if not machine.frozen]:
            freezing.result()
        written = {str(layer.relative_to(data)) for machine in running for layer in machine.written_layers()}
        settled = time.time() - _SETTLING_TIME

        def is_of_an_image(path: str, status: os.stat_result) -> bool:
            found = _OF_IMAGES.match(path)
            return found is not None and (not found[1] or (found[1] not in written and status.st_mtime < settled))

        shared = trees.copy(
            data, target / _FILES, shares=is_of_an_image, without=lambda path: not _KEPT.fullmatch(path)
        )
    write_record(target / _INDEX, {"files": trees.index_of(target / _FILES), "shared": shared}, schema=_SCHEMA)


def verify(copy: Path) -> None:
    try:
        problem = trees.difference(read_record(copy / _INDEX, schema=_SCHEMA)["files"], trees.index_of(copy / _FILES))
    except (InputError, FileNotFoundError, KeyError, AttributeError):
        problem = "the index of its nodes' files cannot be read"
    if problem:
        raise ClusterError(DAMAGED + problem)


def restore(copy: Path, data: Path) -> None:
    """Replace the data of a cluster that is stopped."""
    shared = set(read_record(copy / _INDEX, schema=_SCHEMA)["shared"])
    remove_tree(data)
    data.parent.mkdir(parents=True, exist_ok=True)
    trees.copy(copy / _FILES, data, shares=lambda path, _status: path in shared)
