"""The state of the clusters on this machine: finding them, claiming a name, and the locks and leases of each."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from anykube import kubeconfig, settings
from anykube.cluster import cell, environment, envtest
from anykube.cluster import record as records
from anykube.cluster.journal import Journal
from anykube.cluster.record import Record
from anykube.config.spec import ClusterSpec, check_name
from anykube.errors import ClusterError, InputError
from anykube.host.control_groups import may_move_processes
from anykube.images.store import ImageStore
from anykube.locks import held, opened, try_lock
from anykube.plan.network import API_PORT, API_PORT_NAME, BRIDGE_PORT, REGISTRY_PORT, url
from anykube.progress import Progress
from anykube.sandbox.mounts import remove_tree
from anykube.supervisor import protocol
from anykube.supervisor.client import Supervisor
from anykube.supervisor.directory import ClusterDirectory, Lease
from anykube.supervisor.setup import Setup

if TYPE_CHECKING:
    from anykube.plan.model import ClusterPlan


class Deleted(ClusterError):
    """The cluster is gone, or another has taken its name."""


class ClusterState:
    """One existing cluster, as the modules behind `Cluster` and `Node` share it."""

    def __init__(self, directory: ClusterDirectory, record: Record) -> None:
        self.directory = directory
        self.record = record
        self.lease: Lease | None = None
        """Set while the cluster is tied to this process."""
        self._changing = -1
        self._planned: tuple[ClusterSpec, ClusterPlan] | None = None

    @classmethod
    def claim(cls, name: str, record: Record, plan: "ClusterPlan") -> Self:
        """Make a new cluster's directory. It appears whole and tied to this process, or not at all."""
        cluster = cls(new_directory(name, record.cell), record)
        cluster._planned = record.spec, plan
        _clusters().mkdir(parents=True, exist_ok=True)
        remove_leftovers()
        with held(_clusters(), shared=True):
            draft = ClusterDirectory(Path(tempfile.mkdtemp(dir=_clusters(), prefix=".new-")))
            try:
                cluster.lease = Lease(draft)
                record.save(draft)
                for file in (draft.running_lock, draft.changing_lock, draft.supervisor_log, draft.cgroups):
                    file.touch()
                draft.path.rename(cluster.directory.path)
            except OSError:
                shutil.rmtree(draft.path)
                refuse_taken(name, record.cell)
                raise
        return cluster

    @classmethod
    def find(cls, name: str) -> Self | None:
        return cls.at(directory_of(name))

    @classmethod
    def at(cls, directory: ClusterDirectory) -> Self | None:
        record = records.load(directory)
        return cls(directory, record) if record else None

    @classmethod
    def require(cls, name: str | None) -> Self:
        """A cluster that the user may work with, by default the default one."""
        name = settings.default_cluster() if name is None else name
        if (found := cls.find(name)) and not found.directory.is_abandoned():
            if found.record.standby:
                raise InputError(
                    f"the cluster {name} is on standby, and stays untouched for the next run with --standby",
                    remedy=f"Pick another, or remove it with: anykube delete cluster -n {name}",
                )
            return found
        others = ", ".join(cluster.name for cluster in cls.all(Progress()))
        raise InputError(
            f"there is no cluster named {name}",
            remedy=f"Pick one with -n: {others}." if others else f"Start it with: anykube create cluster -n {name}",
        )

    @classmethod
    def all(cls, progress: Progress, *, standbys: bool = False) -> list[Self]:
        """All clusters. One that cannot be read is left out, with a warning."""
        clusters = []
        for directory in directories_by_name().values():
            try:
                if not directory.is_abandoned() and (cluster := cls.at(directory)):
                    clusters.append(cluster)
            except InputError as error:
                progress.warn(str(error))
        return [cluster for cluster in clusters if standbys or not cluster.record.standby]

    @property
    def name(self) -> str:
        """What this process calls it. The cell that made it knows it by the name that its script chose."""
        return cell.unqualified(self.directory.name, cell.current_id())

    @property
    def context(self) -> str:
        """Its name in a kubeconfig."""
        return f"{self.record.spec.context_prefix}-{cell.unqualified(self.directory.name, self.record.cell)}"

    @property
    def data(self) -> Path:
        """Where the nodes' files are."""
        return Path(self.record.data or self.directory.path / "data")

    @property
    def images(self) -> ImageStore:
        return ImageStore(self.directory.images)

    @property
    def journal(self) -> Journal:
        return Journal(self.directory)

    @property
    def supervisor(self) -> Supervisor:
        setup = Setup(
            directory_path=str(self.directory.path),
            data_path=str(self.data),
            id=self.record.id,
            packages={name: package.root for name, package in self.record.all_packages.items()},
            gateways=self.record.network.interfaces(None),
            registry_port=REGISTRY_PORT,
            timeout_factor=settings.timeout_factor(),
            rootless=self.record.host.rootless,
            may_move_processes=may_move_processes(),
        )
        return Supervisor(setup)

    @property
    def api_url(self) -> str:
        """Where the host reaches the API server."""
        if not (port := self.record.ports.get(API_PORT_NAME)):
            raise ClusterError(f"the cluster {self.name} has never started")
        return url(port.address, port.host_port)

    def plan(self, spec: ClusterSpec | None = None) -> "ClusterPlan":
        """The cluster's plan, or the one that it would have with another spec. The last one is remembered."""
        from anykube.cluster.prepare import plan_here

        spec = spec or self.record.spec
        if not self._planned or self._planned[0] != spec:
            self._planned = spec, plan_here(spec, self.record.host, self.record.patch_files)
        return self._planned[1]

    def require_running(self) -> None:
        if not self.directory.is_running():
            raise self.supervisor.not_running()

    def require_digests(self) -> None:
        """Refuse a cluster whose objects cannot follow a new plan, since an earlier release kept no list of them."""
        if self.record.objects is None:
            raise self.supervisor.of_another_release()

    def is_paused(self) -> bool:
        return bool(self.journal.find("pause")) and self.directory.is_running()

    def require_unpaused(self) -> None:
        if self.is_paused():
            raise ClusterError(
                f"the cluster {self.name} is paused", remedy=f"Run: anykube resume cluster -n {self.name}"
            )

    def pod_nodes(self) -> list[str]:
        """The running nodes that have a kubelet."""
        running = self.supervisor.running_machines()
        return [node.name for node in self.reload().spec.nodes if node.runs_pods and node.name in running]

    def environment(self, base: Mapping[str, str] = os.environ) -> dict[str, str]:
        """The variables that a command gets on top of `base`."""
        from anykube.shims import renew_shims

        # An earlier release may have started the cluster, and left it running.
        programs = self.directory.programs
        renew_shims(programs)
        if programs.exists() and not environment.assets_in(programs).exists():
            envtest.write_assets(environment.assets_in(programs), self.record.roots)
        variables = environment.variables(programs, self.directory.kubeconfig, self.record.spec, base)
        return variables | {"ANYKUBE_CLUSTER": self.name}

    def reload(self) -> Record:
        stored = records.load(self.directory)
        if stored is None or stored.id != self.record.id:
            raise Deleted(f"the cluster {self.name} was deleted")
        self.record = stored
        return stored

    def update(self, **changes: Any) -> None:
        self.record = replace(self.reload(), **changes)
        self.record.save(self.directory)

    @contextmanager
    def exclusively(self, progress: Progress | None = None) -> Iterator[None]:
        """Wait for any other command that is changing the cluster, and see what it has done."""
        self.reload()
        with self.directory.changing_lock.open("rb") as file:
            if not try_lock(file.fileno()):
                with (progress or Progress()).step(f"Waiting for another command that is changing {self.name}"):
                    fcntl.flock(file, fcntl.LOCK_EX)
            self.reload()
            self._changing = file.fileno()
            yield

    @property
    def changing_lock(self) -> int:
        """The descriptor by which we hold the cluster `exclusively`."""
        return self._changing

    def launch_supervisor(self) -> None:
        """Start the supervisor. Call this while holding the cluster `exclusively`."""
        self.supervisor.launch(holding=self._changing)

    def kubeconfig(self, *, internal: bool = False) -> dict[str, Any]:
        """A kubeconfig for the administrator. An `internal` one works in nodes and `--inside`."""
        from anykube.cluster.credentials import Keys
        from anykube.plan.model import MASTERS
        from anykube.plan.rbac import admin_groups

        record, server = self.reload(), self.api_url
        if internal and record.spec.bridge:
            server = url(record.network.gateway(), BRIDGE_PORT)
        elif internal:
            server = url(record.ports[API_PORT_NAME].node, API_PORT)
        # An earlier release made no binding for any other group. The next start will.
        groups = MASTERS if record.objects is None else admin_groups(record.spec)
        return Keys(self.directory.keys).admin_kubeconfig(server, context=self.context, groups=groups)

    def export_context(self, path: Path | None, *, internal: bool = False) -> Path:
        """Merge the cluster's context into a kubeconfig, by default kubectl's, and return that file's path."""
        target = kubeconfig.check(path, self.context, directory=self.directory.path).absolute()
        config = self.kubeconfig(internal=internal)
        # Noted first, so that deleting the cluster finds the context whenever we are interrupted.
        self.update(kubeconfigs=sorted({*self.record.kubeconfigs, str(target)}))
        return kubeconfig.merge(config, target, directory=self.directory.path)

    def tie_to_this_process(self) -> None:
        if self.lease is None:
            self.lease = Lease(self.directory)
            if self.directory.is_running():
                self.supervisor.ask(protocol.WatchLease())

    def outlive_this_process(self) -> None:
        if self.lease is not None:
            self.lease.cancel(self.directory)
            self.lease = None


def new_id() -> str:
    return os.urandom(4).hex()


def directory_of(name: str) -> ClusterDirectory:
    """Where the cluster of a name is, or would be. In a cell, those that its scripts made hide any of the same name."""
    check_name(name)
    own = _clusters() / cell.qualified(name, cell.current_id())
    return ClusterDirectory(own if own.exists() else _clusters() / name)


def new_directory(name: str, of_cell: str | None) -> ClusterDirectory:
    return ClusterDirectory(_clusters() / cell.qualified(name, of_cell))


def directories_by_name() -> dict[str, ClusterDirectory]:
    """The clusters that this process can name."""
    named = ((cell.unqualified(each.name, cell.current_id()), each) for each in all_directories())
    return {name: each for name, each in named if not cell.current_id() or directory_of(name) == each}


def all_directories() -> list[ClusterDirectory]:
    return [ClusterDirectory(path) for path in sorted(_clusters().glob("[!.]*/"))]


def refuse_taken(name: str, of_cell: str | None) -> None:
    is_given = name == os.environ.get("ANYKUBE_CLUSTER") and directory_of(name).path.exists()
    if is_given or new_directory(name, of_cell).path.exists():
        raise InputError(
            f"a cluster named {name} already exists",
            remedy=f"Pick another name with -n, or remove it with: anykube delete cluster -n {name}",
        )


def remove_leftovers() -> None:
    """Remove the hidden directories of killed commands. One on its way in or out has a shared lock on the parent."""
    with suppress(OSError), opened(_clusters()) as parent:
        if try_lock(parent):
            for leftover in (*_clusters().glob(".new-*"), *_clusters().glob(".removed-*")):
                remove_tree(leftover)


def _clusters() -> Path:
    return settings.state_dir() / "clusters"
