"""A cluster as anykube's other packages see it: `Cluster`, and the further operations that are not public."""

import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from io import BufferedReader
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal, Self

from anykube import kubeconfig
from anykube.cluster import cell, delete, exec, state
from anykube.cluster.cluster import Cluster, Node
from anykube.cluster.record import PackageUsed, PublishedPort
from anykube.cluster.state import ClusterState
from anykube.config.spec import ClusterSpec
from anykube.plan.network import Network
from anykube.progress import Progress
from anykube.supervisor import protocol
from anykube.supervisor.directory import ClusterDirectory
from anykube.versions import Version

if TYPE_CHECKING:
    from anykube.cluster.bulk import Bulk
    from anykube.cluster.client import Api

Status = Literal[
    "running", "stopped", "standby", "starting", "changing", "interrupted", "failed", "paused", "upgrading"
]


class ManagedCluster(Cluster):
    """A `Cluster` for anykube's own commands, matrix runs and probes. Users never get one."""

    @classmethod
    def of(cls, part: Cluster | Node) -> Self:
        """The cluster behind a public object, as it is now."""
        part._state.reload()
        return cls(part._state)

    @classmethod
    def find(cls, name: str) -> Self | None:
        """The cluster of a name, even if it is on standby or half deleted. Any text may be given."""
        found = ClusterState.find(name) if name in cls.names() else None
        return cls(found) if found else None

    @classmethod
    def at(cls, directory: Path) -> Self | None:
        """The cluster in a directory, which may belong to another `ANYKUBE_STATE`."""
        found = ClusterState.at(ClusterDirectory(directory))
        return cls(found) if found else None

    @classmethod
    def all_with_standbys(cls, progress: Progress) -> list[Self]:
        return [cls(each) for each in ClusterState.all(progress, standbys=True)]

    @staticmethod
    def names() -> list[str]:
        """The names of all clusters, those that cannot be read among them."""
        return [*state.directories_by_name()]

    @staticmethod
    def check_kubeconfig(spec: ClusterSpec, path: Path | None) -> Path:
        """The file that a new cluster's context would go into. It raises now if that could not be done later."""
        context, directory = f"{spec.context_prefix}-{spec.name}", state.new_directory(spec.name, cell.current_id())
        return kubeconfig.check(path, context, directory=directory.path)

    @property
    def id(self) -> str:
        return self._state.record.id

    @property
    def cell(self) -> str | None:
        """The id of the cell of `anykube test` that it belongs to."""
        return self._state.record.cell

    @property
    def directory(self) -> Path:
        return self._state.directory.path

    @property
    def spec(self) -> ClusterSpec:
        return self._state.record.spec

    @property
    def network(self) -> Network:
        return self._state.record.network

    @property
    def version(self) -> Version:
        return Version.parse(self.kubernetes)

    @property
    def packages(self) -> dict[str, PackageUsed]:
        return self._state.record.all_packages

    @property
    def ports(self) -> list[PublishedPort]:
        return list(self._state.record.ports.values())

    @property
    def api_url(self) -> str:
        return self._state.api_url

    @property
    def context(self) -> str:
        return self._state.context

    @property
    def exported_to(self) -> list[Path]:
        """The user's kubeconfigs that have its context."""
        return [*map(Path, self._state.record.kubeconfigs)]

    @cached_property
    def addon_users(self) -> set[str]:
        """The user names of its add-ons' ServiceAccounts."""
        accounts = (each["metadata"] for each in self._state.plan().objects if each["kind"] == "ServiceAccount")
        return {f"system:serviceaccount:{account['namespace']}:{account['name']}" for account in accounts}

    @property
    def upgraded_from(self) -> list[str]:
        return self._state.record.upgraded_from

    @property
    def is_rootless(self) -> bool:
        return self._state.record.host.rootless

    @property
    def has_been_usable(self) -> bool:
        return self._state.record.initialized

    @property
    def is_standby(self) -> bool:
        return self._state.record.standby is not None

    @property
    def is_abandoned(self) -> bool:
        """Whether it is on its way out, because it was deleted or the process that it was tied to has ended."""
        return self._state.directory.is_abandoned()

    @property
    def is_leased(self) -> bool:
        """Whether it is tied to a living process, such as `anykube test`."""
        return self._state.directory.lease.exists() and not self.is_abandoned

    def status(self, node: Node | None = None) -> Status:
        """The state of the cluster or of one node. What is half started is not `running`."""
        directory = self._state.directory
        if self.is_standby:
            return "starting" if directory.lease.exists() else "standby" if self.running else "stopped"
        if self.paused:
            return "paused" if not node or node.running else "stopped"
        for change in self._state.journal.changes() if self.running else ():
            if change.action == "upgrade" and (node is None or change.node == node.name):
                return "upgrading"
            if change.action in ("start", "stop", "add", "remove", "restore") and change.node in (
                None,
                node and node.name,
            ):
                return "failed" if change.failed else "changing" if directory.is_changing() else "interrupted"
        return "running" if (node or self).running else "stopped"

    def require_usable(self, progress: Progress) -> None:
        """Finish what a killed command has left, and fail unless the cluster runs."""
        self._finish_interrupted(progress)
        self._state.require_running()

    def require_running(self) -> None:
        self._state.require_running()

    def pod_nodes(self) -> list[str]:
        """The names of the running nodes that have a kubelet."""
        return self._state.pod_nodes()

    def first_start(self, progress: Progress) -> None:
        """Start a cluster that `reserve` has just made."""
        from anykube.cluster.start import start_all_nodes

        with self._state.exclusively():
            start_all_nodes(self._state, progress)

    def save_provisioned(self, name: str, made_from: str, progress: Progress) -> None:
        from anykube.cluster.snapshots.saving import save

        save(self._state, name, progress, replace=True, made_from=made_from)

    def assign_to_cell(self, cell_id: str, network: str) -> None:
        """Make a private cluster a cell's own, and the first on a network that the cell's scripts may share."""
        self._state.update(cell=cell_id, spec=self.spec.with_network(network))

    def set_paused(self, node: str, paused: bool) -> None:
        """Freeze or thaw all of a node's processes."""
        self._state.supervisor.ask(protocol.Pause(node, paused))

    def paused_nodes(self) -> set[str]:
        machines = self._state.supervisor.ask(protocol.Status()) if self.running else {}
        return {name for name, status in machines.items() if status.paused}

    def keep(self) -> None:
        """Let a cluster that is tied to this process outlive it."""
        if self.spec.disposable:
            self._state.update(spec=replace(self.spec, disposable=False))
        self._state.outlive_this_process()

    def delete_with(self, progress: Progress) -> None:
        """Delete it, and give any warning to `progress`."""
        delete.delete(self._state, progress)

    def delete_unless_kept(self, progress: Progress) -> None:
        delete.delete_if_tied(self._state, progress)

    def kubeconfig_text(self, *, internal: bool = False) -> str:
        """A kubeconfig for the administrator. An `internal` one works in nodes and `--inside`."""
        return kubeconfig.dump(self._state.kubeconfig(internal=internal))

    def export_context(self, path: Path | None, *, internal: bool = False) -> Path:
        return self._state.export_context(path, internal=internal)

    def environment_for(self, base: Mapping[str, str]) -> dict[str, str]:
        """`base`, with the variables that point a command at this cluster."""
        return exec.environment_for(self._state, base)

    def inside(self, environment: Mapping[str, str] | None = None, directory: Path | None = None) -> exec.Starter:
        """What starts commands in the cluster's network."""
        return exec.inside(self._state, environment, directory)

    def in_node(self, name: str) -> exec.Starter:
        """What starts commands as root in a node."""
        return exec.in_node(self._state, self.spec.node(name).name)

    def load_archive(self, path: Path | BufferedReader, nodes: Sequence[str] | None = None) -> list[str]:
        from anykube.cluster.change import load_images
        from anykube.images.archive import load_archive

        return load_images(self._state, partial(load_archive, path=path), nodes)

    def load_from_engine(self, engine: Path, image: str, nodes: Sequence[str] | None = None) -> str:
        """Load an image that docker or podman has, and return its full name."""
        from anykube.cluster.change import load_images
        from anykube.images.engines import load_saved

        return load_images(self._state, lambda store: [load_saved(store, engine, image)], nodes)[0]

    def api(self) -> "Api":
        """A new client of the API server, for the caller to close."""
        from anykube.cluster.client import Api

        return Api(self._state)

    def bulk_api(self) -> "Bulk":
        from anykube.cluster.bulk import Bulk

        cell.note_use()
        return Bulk.of(self._state)

    def running_simulated_nodes(self) -> set[str]:
        from anykube.cluster.simulated import running_names

        return running_names(self._state)

    def socket_in(self, node: str) -> socket.socket:
        """A new TCP socket in a node's network."""
        return self._state.supervisor.socket_in(node, socket.AF_INET, socket.SOCK_STREAM)

    def archive_logs(self, node: str, output: IO[bytes], below: str) -> None:
        """Write a directory of a node's /var/log as a tar archive."""
        self._state.supervisor.archive_logs(node, output, below)

    def learn_secrets(self) -> None:
        """From now on, hide the secrets among the variables of its config and its pods."""
        from anykube.cluster.logs import learn_secrets

        learn_secrets(self._state)

    def export_pod_logs(self, pod: dict[str, Any], target: Path) -> None:
        """Copy one pod's logs to where `export_logs` would put them."""
        from anykube.cluster.logs import export_pod_logs

        export_pod_logs(self._state, pod, target)

    @contextmanager
    def namespace(self, name: str) -> Iterator[None]:
        """Make a namespace that is ready for pods, and delete it with its pods when the block ends."""
        from anykube.cluster import wait

        path, until = f"/api/v1/namespaces/{name}", wait.Waiter(self._state.supervisor).until
        with closing(self.api()) as api:
            manifest = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
            until(f"the namespace {name}", partial(api.apply, manifest))
            self.wait_until_pods_are_admitted(name)
            yield
            # In this order, so that no controller makes new pods. The namespace itself takes seconds to go.
            until(f"the namespace {name} to go", partial(api.delete, path))
            until(f"the pods of {name} to go", partial(api.delete, f"{path}/pods?gracePeriodSeconds=0"))

    def wait_until_pods_are_admitted(self, namespace: str) -> None:
        from anykube.cluster import wait

        with closing(self.api()) as api:
            is_ready = partial(wait.pods_admitted, api, self._state, namespace)
            wait.Waiter(self._state.supervisor).until(f"the namespace {namespace}", is_ready)

    def readiness_checks(self, node: str) -> Iterator[Callable[["Api"], None]]:
        """The checks that a start makes of one node. Each raises `NotYet` unless it holds."""
        from anykube.cluster import wait

        yield partial(wait.nodes_schedulable, names=[node], since="")
        for readiness in self._state.plan().readiness_checks:
            for probe in readiness.probes:
                yield partial(wait.probe_passes, cluster=self._state, node=node, readiness=readiness, probe=probe)
