"""`Cluster` and `Node`, the public face of this package. Heavy modules are imported by the methods that need them."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from anykube.cluster import delete, exec
from anykube.cluster.state import ClusterState, new_id
from anykube.config.labels import check_labels, parse_taints
from anykube.config.pools import new_pool
from anykube.config.requests import ConfigSource, refuse_beside_snapshot, requested_spec, require_text
from anykube.config.spec import NodeSpec
from anykube.config.units import parse_bytes, parse_millicores
from anykube.errors import InputError
from anykube.progress import Progress

if TYPE_CHECKING:
    from anykube.cluster.snapshots.store import Snapshot
    from anykube.controllers.load_balancer import Service

StrPath = str | os.PathLike[str]

DRAIN_TIMEOUT = 120


class Cluster:
    """A real cluster on this machine. Get one from `create`, `get` or `all`.

    A `with` block deletes the cluster when it ends, and also if the process is killed meanwhile.
    """

    def __init__(self, state: ClusterState) -> None:
        self._state = state

    @classmethod
    def create(
        cls,
        name: str | None = None,
        *,
        kubernetes: str | None = None,
        origin: Literal["auto", "release", "source"] = "auto",
        runtime_mode: str | None = None,
        workers: int = 0,
        config: ConfigSource | None = None,
        simulated_nodes: int = 0,
        addons: Iterable[str] = (),
        host_ports: Iterable[int] = (),
        network: str | None = None,
        bridge: bool | None = None,
        snapshot: str | None = None,
        retain: bool = False,
        progress: Progress | None = None,
    ) -> Self:
        """Start a cluster and return once it is usable. Without a name, it gets its config's or a random one.

        `config` is a config file's path, or its content as a dictionary. `kubernetes` overrides its versions.
        `origin` is `--from`: whether to download the release, build its tag, or build only if there is no release.
        `addons` and `simulated_nodes` come besides the config's.
        `bridge` puts the API bridge between clients and the server.
        Clusters that are given the same `network` share it.
        With `snapshot`, it starts from that, and takes none of the options before it but `name`.
        If the cluster fails to start, it is deleted, unless `retain` is set. No kubeconfig of yours is touched.
        """
        from anykube.cluster.create import create_cluster, create_from_snapshot

        progress = progress or Progress()
        if snapshot is not None:
            refuse_beside_snapshot(
                kubernetes=kubernetes,
                origin=origin != "auto",
                runtime_mode=runtime_mode,
                workers=workers,
                config=config,
                simulated_nodes=simulated_nodes,
                addons=addons,
                host_ports=host_ports,
                network=network,
                bridge=bridge is not None,
            )
            name = f"anykube-{new_id()}" if name is None else name
            return cls(create_from_snapshot(name, snapshot, progress, retain=retain)._state)
        spec = requested_spec(
            progress,
            name=name,
            default_name=f"anykube-{new_id()}",
            config=config,
            kubernetes=kubernetes,
            workers=workers,
            host_ports=host_ports,
            addons=addons,
            simulated_nodes=simulated_nodes,
        )
        spec = spec.with_runtime_mode(runtime_mode).with_bridge(bridge).with_network(network)
        return cls(create_cluster(spec, progress, retain=retain, origin=origin)._state)

    @classmethod
    def get(cls, name: str | None = None) -> Self:
        """An existing cluster: by default `$ANYKUBE_CLUSTER`, which `anykube test` sets, or else `anykube`."""
        return cls(ClusterState.require(name))

    @classmethod
    def all(cls, *, progress: Progress | None = None) -> list[Self]:
        """All clusters but those on standby. One that cannot be read is left out, with a warning."""
        return [cls(each) for each in ClusterState.all(progress or Progress())]

    @property
    def name(self) -> str:
        return self._state.name

    @property
    def kubernetes(self) -> str:
        """The exact version, such as `v1.30.3`."""
        return self._state.record.spec.kubernetes

    @property
    def runtime_mode(self) -> str:
        """`standalone`, `nri` or `proxy`."""
        return self._state.record.spec.runtime_mode

    @property
    def addons(self) -> list[str]:
        """The add-ons that were asked for, and those that they need."""
        from anykube.plan.addons import optional

        return [*optional.with_needs(self._state.reload().spec.addons)]

    @property
    def running(self) -> bool:
        return self._state.directory.is_running()

    @property
    def paused(self) -> bool:
        return self._state.is_paused()

    @property
    def kubeconfig(self) -> Path:
        """A kubeconfig of the cluster's own, for its administrator."""
        return self._state.directory.kubeconfig

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point a program at this cluster, with a matching kubectl first on PATH."""
        return self._state.environment()

    @property
    def nodes(self) -> list["Node"]:
        """Its real nodes, the control plane first."""
        return [Node(self._state, spec) for spec in self._state.reload().spec.nodes]

    @property
    def simulated_nodes(self) -> list["Node"]:
        """The nodes that kwok simulates. They can be stopped, started and removed, and have no files or processes."""
        return [_SimulatedNode(self._state, number) for number in sorted(self._state.reload().spec.simulated)]

    def node(self, name: str) -> "Node":
        """A node by its name, with or without the cluster's name in front: `worker2` or `simulated-7` will do."""
        spec = self._state.reload().spec
        number = spec.simulated_number(name)
        return _SimulatedNode(self._state, number) if number else Node(self._state, spec.node(name))

    @property
    def services(self) -> list["Service"]:
        """The LoadBalancer Services that the `load-balancer` add-on has given an address."""
        from anykube.controllers.load_balancer import read_services

        self._state.require_running()
        found = read_services(self._state.directory.load_balancers).values()
        return sorted(found, key=lambda service: (service.namespace, service.name))

    def service(self, name: str, namespace: str = "default") -> "Service":
        """One of `services`. It is there by the time that its status shows an address."""
        for service in self.services:
            if (service.namespace, service.name) == (namespace, name):
                return service
        raise InputError(
            f"there is no LoadBalancer Service {namespace}/{name} with an address in {self.name}",
            remedy="The cluster needs the add-on load-balancer. If it has that, wait for the Service's status.",
        )

    def kubectl(self, *arguments: str, input: str = "", timeout: float | None = None) -> str:
        """Run the matching kubectl and return its output. Raises `CommandError` if it fails."""
        return self.exec("kubectl", *arguments, input=input, timeout=timeout)

    def exec(self, *command: str, inside: bool = False, input: str = "", timeout: float | None = None) -> str:
        """Run a command with `environment` and return its output. Raises `CommandError` if it fails.

        With `inside`, it runs in the cluster's network, where it reaches pods, Services and cluster DNS.
        """
        self._finish_interrupted(Progress())
        start = exec.inside(self._state) if inside else exec.on_host(self._state)
        return exec.capture(start, command, input=input, timeout=timeout)

    def load_image_archive(self, path: StrPath) -> list[str]:
        """Put the images of a Docker or OCI archive on every node, and return their full names."""
        from anykube.cluster.change import load_images
        from anykube.images.archive import load_archive

        return load_images(self._state, lambda store: load_archive(store, Path(path)))

    def load_binary(
        self,
        path: StrPath,
        *,
        tag: str,
        to: str | None = None,
        files: Mapping[str, StrPath] | None = None,
        user: str | int | None = None,
    ) -> str:
        """Make an image of a local program and its libraries, put it on every node, and return its full name.

        `to` is the program's path in the image. `files` maps further paths in the image to local files or directories.
        `user` is the `UID` or `UID:GID` that it runs as, by default root.
        """
        from anykube.cluster.change import load_images
        from anykube.images.program import build_program_image
        from anykube.images.users import parse_user

        build = partial(
            build_program_image,
            program=Path(path),
            tag=tag,
            to=to,
            files=[(Path(source), target) for target, source in (files or {}).items()],
            busybox=self._state.record.program("busybox", "busybox"),
            user=None if user is None else parse_user(str(user)),
        )
        return load_images(self._state, lambda store: [build(store)])[0]

    def load_go(
        self,
        package: StrPath,
        *,
        tag: str,
        to: str | None = None,
        files: Mapping[str, StrPath] | None = None,
        user: str | int | None = None,
    ) -> str:
        """Build a Go main package, such as `./cmd/manager`, and load its program as `load_binary` does."""
        from anykube.images.go import built

        self._state.require_running()
        # A Path drops the `./`, without which Go would look for an import path.
        with built(
            package if isinstance(package, str) else str(Path(package).absolute()), Path.cwd(), os.environ
        ) as program:
            return self.load_binary(program, tag=tag, to=to, files=files, user=user)

    def export_kubeconfig(self, path: StrPath | None = None) -> Path:
        """Merge the cluster's context into a kubeconfig, by default kubectl's, until the cluster is deleted."""
        return self._state.export_context(None if path is None else Path(path))

    def export_logs(self, folder: StrPath) -> None:
        """Copy every node's component and pod logs into `folder`."""
        from anykube.cluster.logs import export_logs

        export_logs(self._state, Path(folder))

    def stop(self) -> None:
        """End all of its processes, and keep its data."""
        from anykube.cluster import change

        change.stop_cluster(self._state)

    def start(self, *, progress: Progress | None = None) -> None:
        """Start all of its stopped nodes, and return once they are usable."""
        from anykube.cluster import change

        change.start_cluster(self._state, progress or Progress())

    def pause(self, *, progress: Progress | None = None) -> None:
        """Freeze all of its nodes' processes."""
        from anykube.cluster import change

        change.pause_cluster(self._state, progress or Progress())

    def resume(self, *, progress: Progress | None = None) -> None:
        """Thaw a paused cluster, and return once its API answers."""
        from anykube.cluster import change

        change.resume_cluster(self._state, progress or Progress())

    def upgrade(
        self,
        kubernetes: str,
        *,
        control_plane_only: bool = False,
        origin: Literal["auto", "release", "source"] = "auto",
        drain: bool = True,
        drain_timeout: float = DRAIN_TIMEOUT,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> list[str]:
        """Move the running cluster to a newer version, one minor at a time, and return the versions on the way."""
        from anykube.cluster.upgrades.steps import Options, upgrade_cluster

        options = Options(origin, drain_timeout if drain else None, dry_run)
        require_text(kubernetes)
        steps = upgrade_cluster(
            self._state, kubernetes, options, progress or Progress(), workers=not control_plane_only
        )
        return [*map(str, steps)]

    def save_snapshot(self, name: str, *, replace: bool = False, progress: Progress | None = None) -> "Snapshot":
        """Save its objects, volumes, images and nodes' files as of one moment. It may be running, paused or stopped."""
        from anykube.cluster.snapshots.saving import save

        return save(self._state, name, progress or Progress(), replace=replace)

    def restore_snapshot(self, name: str, *, progress: Progress | None = None) -> None:
        """Replace all that it holds by a snapshot, and return once it is usable again."""
        from anykube.cluster.snapshots.restoring import restore

        with self._state.exclusively(progress):
            restore(self._state, name, progress or Progress())

    def add_node(
        self,
        *,
        kubernetes: str | None = None,
        cpu: str | float | None = None,
        memory: str | int | None = None,
        labels: Mapping[str, str] | None = None,
        taints: Iterable[str] = (),
        progress: Progress | None = None,
    ) -> "Node":
        """Add a worker and return once it is usable. `cpu` and `memory` limit it, and are what pods can ask for.

        A taint is written as kubectl takes it: `KEY=VALUE:EFFECT`.
        """
        from anykube.cluster import change

        require_text(kubernetes)
        wanted = NodeSpec(
            "worker",
            kubernetes=kubernetes,
            millicores=None if cpu is None else parse_millicores(cpu),
            memory=None if memory is None else parse_bytes(memory),
            labels=dict(labels or {}),
            taints=parse_taints(taints),
        )
        check_labels(wanted.labels)
        return Node(self._state, change.add_node(self._state, wanted, progress or Progress()))

    def add_simulated_nodes(
        self,
        count: int,
        *,
        pool: str | None = None,
        resources: Mapping[str, str | float] | None = None,
        labels: Mapping[str, str] | None = None,
        taints: Iterable[str] = (),
        zones: Iterable[str] | int = (),
        progress: Progress | None = None,
    ) -> list["Node"]:
        """Add simulated nodes and return once they are schedulable. The options are the fields of a config's pool."""
        from anykube.cluster import change

        wanted = new_pool(pool, resources=resources, labels=labels, taints=taints, zones=zones)
        numbers = change.add_simulated(self._state, count, wanted, progress or Progress())
        return [_SimulatedNode(self._state, number) for number in numbers]

    def remove_simulated_nodes(self, count: int, *, pool: str | None = None, progress: Progress | None = None) -> None:
        """Remove the simulated nodes with the highest numbers, of one pool or of all, with their pods."""
        from anykube.cluster import change

        change.remove_simulated(self._state, count, pool, progress or Progress())

    def add_addon(self, name: str, *others: str, progress: Progress | None = None) -> None:
        """Install add-ons and return once they work. One that does not is taken away again."""
        from anykube.cluster import change

        change.add_addon(self._state, [name, *others], progress or Progress())

    def delete(self) -> None:
        """End the cluster and remove its files and exported contexts. Deleting it again does nothing."""
        delete.delete(self._state, Progress())

    def __enter__(self) -> Self:
        self._state.tie_to_this_process()
        return self

    def __exit__(self, *_: object) -> None:
        self.delete()

    def __repr__(self) -> str:
        return f"<Cluster {self.name} {self.kubernetes}>"

    def _finish_interrupted(self, progress: Progress) -> None:
        """Finish what a killed command has left half done, so that nothing runs against half a cluster."""
        if self._state.journal.interrupted() and not self._state.directory.is_changing():
            from anykube.cluster import change

            change.finish_interrupted(self._state, progress)
        self._state.require_unpaused()


class Node:
    """One of `Cluster.nodes` or `Cluster.simulated_nodes`."""

    def __init__(self, state: ClusterState, spec: NodeSpec) -> None:
        self._state = state
        self._spec = spec

    @property
    def name(self) -> str:
        """Its host name, and the name of its Node object."""
        return self._spec.name

    @property
    def role(self) -> str:
        """`control-plane`, `worker`, `external-etcd`, `external-load-balancer` or `simulated`."""
        return self._spec.role

    @property
    def kubernetes(self) -> str:
        """Its exact version."""
        spec = self._state.reload().spec
        return next((node.kubernetes for node in spec.nodes if node.name == self.name), None) or spec.kubernetes

    @property
    def address(self) -> str:
        """Its address on the cluster's private network."""
        return self._state.record.network.address_of(self._spec)

    @property
    def ports(self) -> dict[str, int]:
        """Its published ports, such as `80/tcp`, and the host's port for each."""
        published = (port for port in self._state.reload().ports.values() if port.node == self.name)
        return {f"{port.node_port}/{port.protocol.lower()}": port.host_port for port in published}

    @property
    def substitutes(self) -> list[str]:
        """The files of /proc and /sys that the config has replaced, for the node and its pods."""
        return list(self._spec.substitutes)

    @property
    def running(self) -> bool:
        return self._state.directory.is_running() and self.name in self._state.supervisor.running_machines()

    def exec(self, *command: str, input: str = "", timeout: float | None = None) -> str:
        """Run a command as the node's root and return its output. Raises `CommandError` if it fails."""
        return exec.capture(exec.in_node(self._state, self._machine), command, input=input, timeout=timeout)

    def read(self, path: str) -> str:
        return self.exec("cat", "--", path)

    def write(self, path: str, content: str) -> None:
        """Write a file in place, as cgroups and substitutes need it, and make its directory if there is none."""
        self.exec("sh", "-c", 'mkdir -p -- "$(dirname -- "$1")" && cat >"$1"', "write", path, input=content)

    def logs(self, service: str) -> str:
        """All that a component or an agent has written, if it runs as a process."""
        return self.read(f"/var/log/{service}.log")

    def stop(self) -> None:
        """Switch it off, as a power cut would. Its data stays."""
        from anykube.cluster import change

        change.stop_node(self._state, self.name)

    def start(self, *, progress: Progress | None = None) -> None:
        """Switch it on again, and return once it is usable."""
        from anykube.cluster import change

        change.start_node(self._state, self.name, progress or Progress())

    def upgrade(
        self,
        kubernetes: str | None = None,
        *,
        origin: Literal["auto", "release", "source"] = "auto",
        drain: bool = True,
        drain_timeout: float = DRAIN_TIMEOUT,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> list[str]:
        """Drain this worker and move it, by default to the control plane's version. Returns that, if it is new."""
        from anykube.cluster.upgrades.steps import Options, upgrade_node

        options = Options(origin, drain_timeout if drain else None, dry_run)
        require_text(kubernetes)
        return [*map(str, upgrade_node(self._state, self.name, kubernetes, options, progress or Progress()))]

    def remove(self) -> None:
        """Remove this worker with its files, its Node object and its pods. It is not drained first."""
        from anykube.cluster import change

        change.remove_node(self._state, self.name)

    def __repr__(self) -> str:
        return f"<Node {self.name}>"

    @property
    def _machine(self) -> str:
        return self.name


class _SimulatedNode(Node):
    def __init__(self, state: ClusterState, number: int) -> None:
        super().__init__(state, NodeSpec("worker", state.record.spec.simulated_name(number), number))

    @property
    def role(self) -> str:
        return "simulated"

    @property
    def address(self) -> str:
        from anykube.plan.simulated import address_of

        return address_of(self._spec.number, 4 if 4 in self._state.record.network.families else 6)

    @property
    def running(self) -> bool:
        from anykube.cluster.simulated import running_names

        return self.name in running_names(self._state)

    def stop(self) -> None:
        from anykube.cluster import change

        change.stop_simulated(self._state, self.name)

    def start(self, *, progress: Progress | None = None) -> None:
        from anykube.cluster import change

        change.start_simulated(self._state, self.name, progress or Progress())

    def remove(self) -> None:
        from anykube.cluster import change

        change.remove_one_simulated(self._state, self._spec.number)

    @property
    def _machine(self) -> str:
        raise InputError(f"{self.name} is simulated, so it has no processes and no files")
