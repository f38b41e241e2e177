"""Where a cell's clusters come from: a new one, the user's snapshot, or the snapshot that `provision` has left."""

import glob
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from anykube import repository
from anykube.cluster import ManagedCluster, Prepared, new_id, prepare_cluster, standby
from anykube.config.matrix import Matrix
from anykube.config.problems import quote
from anykube.config.spec import ClusterSpec
from anykube.errors import InputError
from anykube.matrix.cells import Cell
from anykube.progress import Progress

if TYPE_CHECKING:
    from anykube.cluster import StoredSnapshot

_MOST_FILES = 100_000


class Reserved(NamedTuple):
    cluster: ManagedCluster
    snapshot: str | None
    """The name of the snapshot that it comes from."""


class Origin:
    """The origin of one cell's clusters. `spec` is what the cell asks for, with exact versions."""

    def __init__(
        self,
        matrix: Matrix,
        cell: Cell,
        spec: ClusterSpec,
        base: "StoredSnapshot | None",
        environment: Mapping[str, str],
    ) -> None:
        self._matrix, self._cell, self._spec, self._base = matrix, cell, spec, base
        place = hashlib.sha256(os.fsencode(f"{matrix.folder} {cell.cluster}")).hexdigest()[:8]
        self.snapshot_name = f"provision-{cell.name[:70]}-{place}"
        self._made_from = self._digest(environment) if matrix.provision else None
        self._has_saved = False

    @cached_property
    def unprovisioned(self) -> Prepared:
        return prepare_cluster(self._spec, name=f"test-{new_id()}", snapshot=self._base)

    def provisioned(self) -> "StoredSnapshot | None":
        """The snapshot that the same `provision` has left, if there is one."""
        if self._made_from:
            from anykube.cluster import StoredSnapshot

            with suppress(InputError):
                if (found := StoredSnapshot.get(self.snapshot_name)).about.made_from == self._made_from:
                    return found
        return None

    def reserve(self, stack: ExitStack, progress: Progress, make: Callable[[Progress], None]) -> Reserved:
        """A cluster that has not started, and is deleted when `stack` is closed."""
        # What a standby cluster does not need before the command is imported late.
        from anykube.cluster import reserve

        def reserved(prepared: Prepared) -> Reserved:
            cluster = stack.enter_context(reserve(prepared, progress, make=make))
            return Reserved(cluster, prepared.snapshot.name if prepared.snapshot else None)

        if saved := self.provisioned():
            try:
                return reserved(prepare_cluster(for_an_attempt(saved.spec), name=f"test-{new_id()}", snapshot=saved))
            except InputError as error:
                progress.warn(f"{error.message}, so the cluster is provisioned anew")
        return reserved(self.unprovisioned)

    def slot(self) -> standby.Slot | None:
        """Where its standby is. There is none before `provision` has run."""
        place = f"{self._cell.name} {self._cell.cluster}"
        if not self._made_from:
            return standby.Slot(place, self._spec, self._base.name if self._base else None)
        saved = self.provisioned()
        return standby.Slot(place, for_an_attempt(saved.spec), saved.name) if saved else None

    def save(self, cluster: ManagedCluster, progress: Progress) -> None:
        assert self._made_from
        cluster.save_provisioned(self.snapshot_name, self._made_from, progress)
        self._has_saved = True

    def delete_saved(self) -> None:
        if self._has_saved and (saved := self.provisioned()):
            saved.delete()

    def _digest(self, environment: Mapping[str, str]) -> str:
        matrix = self._matrix
        parts = [
            {name: environment.get(name) for name in re.findall(r"\$\{?(\w+)", "\n".join(matrix.provision))},
            # Only a mount can bring patch files, and planning would slow a standby's run.
            self.unprovisioned.patch_files if any(node.mounts for node in self._spec.nodes) else {},
            *(matrix.provision, matrix.inside, self._cell.settings.env, self._spec.renamed("test")),
            self._base.about.id if self._base else None,
            sorted({str(file): repository.digest(file) for file in _files(matrix)}.items()),
        ]
        return hashlib.sha256(json.dumps(msgspec.to_builtins(parts)).encode()).hexdigest()


def for_an_attempt(spec: ClusterSpec) -> ClusterSpec:
    # Each attempt makes its cluster the first on a network of its own.
    return replace(spec.for_a_cell(), networking=replace(spec.networking, shared_network=None))


def _files(matrix: Matrix) -> Iterator[Path]:
    count = 0
    for pattern in matrix.provision_files:
        if not (matches := glob.glob(pattern, root_dir=matrix.folder, recursive=True, include_hidden=True)):  # noqa: PTH207
            raise InputError(
                f"provision: {quote(pattern)} matches no file in {matrix.folder}",
                remedy="Correct it, or make the file in `prepare`.",
            )
        for match in (matrix.folder / each for each in matches):
            for file in filter(Path.is_file, match.rglob("*") if match.is_dir() else [match]):
                if (count := count + 1) > _MOST_FILES:
                    raise InputError(
                        f"provision lists more than {_MOST_FILES:,} files", remedy="List only those that it reads."
                    )
                yield file
