"""One existing cluster, as the modules behind `Cluster` and `Node` share it."""

import os
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from anykube import kubeconfig, settings
from anykube.cluster import record as records
from anykube.cluster.folder import ClusterFolder, Lease
from anykube.cluster.images.store import ImageStore
from anykube.cluster.record import Record
from anykube.cluster.supervisor.client import Supervisor
from anykube.cluster.supervisor.setup import Setup
from anykube.errors import InputError
from anykube.plan import addresses
from anykube.versions import Version


class Handle:
    def __init__(self, folder: ClusterFolder, record: Record, lease: Lease | None = None) -> None:
        self.folder = folder
        self.record = record
        self._lease = lease

    @classmethod
    def find(cls, name: str) -> Self | None:
        folder = records.folder_of(name)
        record = records.load(folder)
        return cls(folder, record) if record else None

    @classmethod
    def require(cls, name: str) -> Self:
        if found := cls.find(name):
            return found
        others = ", ".join(folder.name for folder in records.all_folders())
        raise InputError(
            f"there is no cluster named {name}",
            remedy=f"Pick one with -n: {others}." if others else f"Start it with: anykube create cluster -n {name}",
        )

    @property
    def name(self) -> str:
        return self.record.spec.name

    @property
    def context(self) -> str:
        return context_of(self.name)

    @property
    def version(self) -> Version:
        return Version.parse(self.record.kubernetes)

    @property
    def images(self) -> ImageStore:
        return ImageStore(self.folder.images)

    @cached_property
    def supervisor(self) -> Supervisor:
        setup = Setup(
            folder_path=str(self.folder.path),
            data_path=str(self.folder.path / "data"),
            id=self.record.id,
            runc=str(self.record.program("runc", "runc")),
            busybox=str(self.record.program("busybox", "busybox")),
            gateways=[f"{addresses.GATEWAY}/{addresses.NODES.prefixlen}"],
            registry_port=addresses.REGISTRY_PORT,
            timeout_factor=settings.timeout_factor(),
        )
        return Supervisor(setup)

    def require_running(self) -> None:
        if not self.folder.is_running():
            raise self.supervisor.not_running()

    def environment(self) -> dict[str, str]:
        return {
            "KUBECONFIG": str(self.folder.kubeconfig),
            "PATH": os.pathsep.join([str(self.folder.programs), os.environ.get("PATH", os.defpath)]),
            "ANYKUBE_CLUSTER": self.name,
            "ANYKUBE_KUBERNETES": str(self.version),
            "ANYKUBE_KUBERNETES_MINOR": self.version.series,
            "ANYKUBE_RUNTIME_MODE": "standalone",
        }

    def update(self, **changes: Any) -> None:
        self.record = replace(records.load(self.folder) or self.record, **changes)
        self.record.save(self.folder)

    def export_context(self, path: Path | None) -> Path:
        from anykube.cluster.credentials import Keys

        target = kubeconfig.check(path).absolute()
        config = Keys(self.folder.keys).admin_kubeconfig(self.record.api_port, context=self.context)
        # Noted first, so that deleting the cluster finds the context whenever we are interrupted.
        self.update(kubeconfigs=sorted({*self.record.kubeconfigs, str(target)}))
        return kubeconfig.merge(config, target)

    @property
    def is_tied(self) -> bool:
        return self._lease is not None

    def tie_to_this_process(self) -> None:
        if self._lease is None:
            self._lease = Lease(self.folder)
            if self.folder.is_running():
                self.supervisor.ask("watch_lease")

    def outlive_this_process(self) -> None:
        if self._lease is not None:
            self._lease.cancel(self.folder)
            self._lease = None

    def delete(self) -> None:
        if not self.supervisor.setup.is_current():
            return
        with ExitStack() as steps:
            steps.callback(self._remove)
            for path in (records.load(self.folder) or self.record).kubeconfigs:
                steps.callback(kubeconfig.remove, self.context, Path(path))

    def _remove(self) -> None:
        lease, self._lease = self._lease, None
        try:
            # From here on, whoever next sees the cluster finishes the job if we cannot.
            (lease or Lease(self.folder)).abandon()
        except FileNotFoundError:
            return
        self.supervisor.shut_down(remove=True)


def context_of(name: str) -> str:
    return f"anykube-{name}"
