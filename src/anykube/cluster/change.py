"""Changing a cluster that exists: stopping and starting it or its nodes, adding nodes and add-ons, loading images.

Each change is noted in the cluster's journal and can be done again from its beginning, so every command here first
finishes what a killed one has left. Stopping keeps all data.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from ipaddress import ip_network
from itertools import count

from anykube import binaries
from anykube.cluster import addons, controllers, create, pause, pools, ports, start
from anykube.cluster.client import Api
from anykube.cluster.journal import LASTING, Change
from anykube.cluster.launch import route_services
from anykube.cluster.load import pull_images
from anykube.cluster.simulated import SimulatedNodes
from anykube.cluster.start import can_serve, start_nodes
from anykube.cluster.state import ClusterState
from anykube.cluster.wait import Waiter
from anykube.config.pools import Pool
from anykube.config.spec import ClusterSpec, NodeSpec
from anykube.controllers.api import UNSIMULATED_NODES
from anykube.errors import AnykubeError, ClusterError, InputError, full_disk
from anykube.host import checks
from anykube.images.store import ImageStore
from anykube.plan import skew
from anykube.plan.model import Manifest
from anykube.plan.network import BLOCK_SIZE
from anykube.plan.nodes import hosts_file
from anykube.progress import Progress
from anykube.supervisor import protocol
from anykube.text import counted
from anykube.versions import Version


def stop_cluster(cluster: ClusterState) -> None:
    with cluster.exclusively():
        _stop_cluster(cluster)


def start_cluster(cluster: ClusterState, progress: Progress) -> None:
    with cluster.exclusively(progress):
        _finish_restore(cluster, progress)
        if cluster.journal.find("pause") and _answers(cluster):
            pause.resume(cluster, progress)
        if not (cluster.journal.is_settled() and _answers(cluster)):
            _start_cluster(cluster, progress)
        _finish_interrupted(cluster, progress)
        _start_nodes(cluster, [node.name for node in cluster.record.spec.nodes], progress)
        # Those that had to wait for the control plane.
        _finish_interrupted(cluster, progress)
        if cluster.record.spec.pools:
            nodes = SimulatedNodes(cluster, Waiter(cluster.supervisor))
            _start_simulated(nodes, nodes.stopped())


def pause_cluster(cluster: ClusterState, progress: Progress) -> None:
    with cluster.exclusively(progress):
        if not cluster.journal.find("pause"):
            _finish_interrupted(cluster, progress)
        cluster.require_running()
        pause.pause(cluster)


def resume_cluster(cluster: ClusterState, progress: Progress) -> None:
    with cluster.exclusively(progress):
        cluster.require_running()
        if cluster.journal.find("pause"):
            pause.resume(cluster, progress)


def stop_node(cluster: ClusterState, name: str) -> None:
    with changing(cluster, Progress()):
        _stop_node(cluster, cluster.record.spec.node(name).name)


def start_node(cluster: ClusterState, name: str, progress: Progress) -> None:
    with changing(cluster, progress):
        _start_nodes(cluster, [cluster.record.spec.node(name).name], progress)


def stop_simulated(cluster: ClusterState, name: str) -> None:
    with changing(cluster, Progress()):
        _simulated(cluster, name).stop(name)


def start_simulated(cluster: ClusterState, name: str, progress: Progress) -> None:
    with changing(cluster, progress):
        _start_simulated(_simulated(cluster, name), [name])


def add_simulated(cluster: ClusterState, count: int, pool: Pool, progress: Progress) -> list[int]:
    """Add simulated nodes, and return their numbers."""
    if type(count) is not int or count < 1:
        raise InputError(f"{count!r} nodes cannot be added")
    cluster.require_running()
    spec = cluster.reload().spec
    if not spec.pools:
        # A download or a build may take minutes, for which no other command should have to wait.
        addons.fetch(cluster, spec.with_simulated(count, pool), progress)
    with cluster.exclusively(progress):
        half_added = [each.numbers for each in cluster.journal.interrupted() if each.action == "simulate"]
        _finish_interrupted(cluster, progress)
        _require_kwoks_node(cluster)
        had = cluster.record.spec.simulated
        for numbers in (numbers for numbers in half_added if len(numbers) == count and numbers[0] in had):
            # The same command again asks for the nodes that the killed one did not deliver.
            if had[numbers[0]].name == pool.name if pool.name else had[numbers[0]].is_like(pool):
                return [*numbers]
        spec = cluster.record.spec.with_simulated(count, pool)
        added = [number for number in spec.simulated if number not in had]
        pools.add(cluster, spec, added, progress)
        return added


def remove_simulated(cluster: ClusterState, count: int, pool: str | None, progress: Progress) -> None:
    """Remove the simulated nodes with the highest numbers."""
    with cluster.exclusively(progress):
        half_removed = [each.numbers for each in cluster.journal.interrupted() if each.action == "unsimulate"]
        _finish_interrupted(cluster, progress)
        _require_kwoks_node(cluster)
        if count in map(len, half_removed):
            return
        numbers = sorted(n for n, its in cluster.record.spec.simulated.items() if pool in (None, its.name))
        if type(count) is not int or not 0 < count <= len(numbers):
            whose = cluster.name if pool is None else f"the pool {pool} of {cluster.name}"
            raise InputError(f"{count!r} cannot be removed: {whose} has {counted(len(numbers), 'simulated node')}")
        pools.remove(cluster, numbers[-count:], progress)


def remove_one_simulated(cluster: ClusterState, number: int) -> None:
    with changing(cluster, Progress()):
        if number in cluster.record.spec.simulated:
            _require_kwoks_node(cluster)
            pools.remove(cluster, [number], Progress())


def require_skew(cluster: ClusterState, node: str, version: Version) -> None:
    spec = cluster.record.spec
    for server in (Version.parse(each.kubernetes or spec.kubernetes) for each in spec.with_role("control-plane")):
        skew.require_supported(node, version, server, remedy="Pick the control plane's version, or one just before it.")


def add_node(cluster: ClusterState, wanted: NodeSpec, progress: Progress) -> NodeSpec:
    if wanted.kubernetes is not None:
        cluster.require_running()
        found = binaries.locate(wanted.kubernetes, progress)
        require_skew(cluster, "the new node", found.version)
        found.make(progress)
        wanted = replace(wanted, kubernetes=str(found.version))
    with cluster.exclusively(progress):
        half_added = cluster.journal.nodes("add")
        _finish_interrupted(cluster, progress)
        require_control_plane(cluster)
        for node in cluster.record.spec.nodes:
            # The same command again asks for the node that the killed one did not deliver, not for a second.
            if node.name in half_added and replace(wanted, name=node.name, number=node.number) == node:
                return node
        spec = cluster.record.spec.with_nodes([wanted])
        cluster.plan(spec)
        if wanted.kubernetes:
            create.fetch_packages(cluster.plan(spec), cluster.record.host, progress)
        spec = _with_free_pod_cidrs(cluster, spec)
        if (finding := checks.inotify(1)).status == "problem":
            raise ClusterError(finding.detail, remedy=finding.remedy)
        _add_node(cluster, spec, spec.nodes[-1].name, progress)
        return spec.nodes[-1]


def remove_node(cluster: ClusterState, name: str) -> None:
    with cluster.exclusively():
        node = cluster.record.spec.node(name)
        if node.role != "worker":
            raise InputError(f"{node.name} is not a worker, and only workers can be removed")
        _finish_interrupted(cluster, Progress())
        if node in cluster.record.spec.nodes:
            require_control_plane(cluster)
            _remove_node(cluster, node.name)


def add_addon(cluster: ClusterState, names: Sequence[str], progress: Progress) -> None:
    # A download or a build may take minutes, for which no other command should have to wait.
    cluster.require_running()
    addons.fetch(cluster, cluster.reload().spec.with_addons(names), progress)
    with changing(cluster, progress):
        require_control_plane(cluster)
        addons.install(cluster, names, progress)


def load_images(
    cluster: ClusterState, add: Callable[[ImageStore], list[str]], nodes: Sequence[str] | None = None
) -> list[str]:
    """Put images on nodes, by default on all that run pods. `add` puts them in the store and returns their names."""
    with changing(cluster, Progress()):
        nodes = cluster.pod_nodes() if nodes is None else nodes
        with cluster.journal.doing("load", nodes):
            try:
                images = add(cluster.images)
            except (AnykubeError, OSError) as error:
                cluster.images.collect_garbage()
                if cause := full_disk(error, cluster.directory.path):
                    raise cause from None
                raise
            pull_images(cluster, dict.fromkeys(nodes, images))
        return images


def finish_interrupted(cluster: ClusterState, progress: Progress) -> None:
    with cluster.exclusively(progress):
        _finish_interrupted(cluster, progress)


@contextmanager
def changing(cluster: ClusterState, progress: Progress) -> Iterator[None]:
    with cluster.exclusively(progress):
        _finish_interrupted(cluster, progress)
        yield


def _finish_interrupted(cluster: ClusterState, progress: Progress) -> None:
    journal = cluster.journal
    _finish_restore(cluster, progress)
    cluster.require_unpaused()
    for change in journal.interrupted():
        if change.is_of_all_nodes:
            progress.note(f"Finishing the {change.action} of {cluster.name}, which was interrupted")
            if change.action == "stop":
                _stop_cluster(cluster)
            else:
                _start_cluster(cluster, progress)
    if not (journal.interrupted() and cluster.directory.is_running()):
        return

    names = [node.name for node in cluster.record.spec.nodes]
    for change in journal.interrupted():
        # The killed command had not yet recorded the node, or had already dropped it.
        if change.node and change.node not in names:
            journal.forget(change.node)
    for name in journal.nodes("stop"):
        _stop_node(cluster, name)
    if starting := [each.node for each in journal.interrupted() if each.action == "start" and each.node]:
        progress.note(f"Finishing the start of {', '.join(starting)}, which was interrupted")
        _start_nodes(cluster, set(starting) - {*journal.nodes("add"), *journal.nodes("remove")}, progress)
    if can_serve(cluster.record.spec, cluster.supervisor.running_machines()):
        for name in journal.nodes("remove"):
            progress.note(f"Finishing the removal of {name}, which was interrupted")
            _remove_node(cluster, name)
        for name in journal.nodes("add"):
            _add_node(cluster, cluster.record.spec, name, progress)
        for change in journal.interrupted():
            if change.installation:
                pending = ", ".join(change.installation.pending) or "the add-ons"
                progress.note(f"Finishing the installation of {pending}, which was interrupted")
                addons.carry_on(cluster, change.installation, progress)
            elif change.numbers:
                progress.note("Finishing the change of the simulated nodes, which was interrupted")
                _finish_simulated(cluster, change, progress)
    if loading := journal.nodes("load"):
        with journal.doing("load", loading):
            pull_images(cluster, dict.fromkeys(set(loading) & set(cluster.pod_nodes()), cluster.images.names()))


def _finish_restore(cluster: ClusterState, progress: Progress) -> None:
    if (change := cluster.journal.find("restore")) and change.snapshot:
        from anykube.cluster.snapshots.restoring import finish

        finish(cluster, *change.snapshot, progress)


def _finish_simulated(cluster: ClusterState, change: Change, progress: Progress) -> None:
    spec = cluster.record.spec
    if change.action == "unsimulate":
        pools.remove(cluster, change.numbers, progress)
    elif change.numbers[0] in spec.simulated:
        pools.add(cluster, spec, change.numbers, progress)
    else:
        cluster.journal.strike(change)


def _answers(cluster: ClusterState) -> bool:
    """Whether its supervisor takes requests. One that is ending holds its lock a little longer."""
    try:
        cluster.supervisor.running_machines()
    except ClusterError:
        return False
    return True


def _stop_cluster(cluster: ClusterState) -> None:
    try:
        with cluster.journal.doing("stop"):
            cluster.supervisor.shut_down(remove=False)
    except OSError as error:
        # Stopping a cluster is how one keeps it from filling the disk again.
        if not full_disk(error):
            raise
        cluster.supervisor.shut_down(remove=False)
    cluster.journal.forget(but=LASTING)


def _start_cluster(cluster: ClusterState, progress: Progress) -> None:
    if cluster.directory.is_running():
        cluster.supervisor.shut_down(remove=False)
    cluster.journal.forget(but=LASTING)
    create.prepare_restart(cluster, progress)
    start.start_all_nodes(cluster, progress)


def _stop_node(cluster: ClusterState, name: str) -> None:
    cluster.require_running()
    with cluster.journal.doing("stop", [name]):
        cluster.supervisor.ask(protocol.Halt(name, discard=False))
        route_services(cluster)
    cluster.journal.forget(name, but=LASTING)


def _start_nodes(cluster: ClusterState, names: Collection[str], progress: Progress) -> None:
    """Boot those of the nodes that are off, or that never became usable."""
    journal = cluster.journal
    fine = cluster.supervisor.running_machines() - set(journal.nodes("start"))
    if wanted := [name for name in names if name not in fine and name not in journal.nodes("remove")]:
        with journal.doing("start", wanted):
            start_nodes(cluster, wanted, progress)


def _add_node(cluster: ClusterState, spec: ClusterSpec, name: str, progress: Progress) -> None:
    with cluster.journal.doing("add", [name]):
        try:
            packages = cluster.record.own_packages
            if spec.node(name).kubernetes not in (None, spec.kubernetes):
                packages = packages | create.fetch_packages(cluster.plan(spec), cluster.record.host, progress)[name]
            cluster.update(spec=spec, packages=cluster.record.packages | {name: packages})
            # From here on, no other Node is given its pod CIDRs. One may have got them since they were chosen.
            controllers.run(cluster, cluster.plan())
            if _with_free_pod_cidrs(cluster, spec) != spec:
                raise ClusterError(f"another Node has just taken the pod CIDR of {name}", remedy="Try again.")
            _write_hosts(cluster, spec)
            start_nodes(cluster, [name], progress)
        except BaseException:
            with suppress(AnykubeError, OSError):
                _remove_node(cluster, name)
            raise


def _with_free_pod_cidrs(cluster: ClusterState, spec: ClusterSpec) -> ClusterSpec:
    """The spec with its last node renumbered, if a Node that the user made has the pod CIDRs of its number."""
    *others, new = spec.nodes
    listed: list[Manifest] = []
    with closing(Api(cluster)) as api:
        Waiter(cluster.supervisor).until(
            "the list of Nodes", lambda: listed.extend(api.get(UNSIMULATED_NODES)["items"])
        )
    held = {node["metadata"]["name"]: node["spec"].get("podCIDRs", []) for node in listed}
    own = held.pop(new.name, [])
    taken = [ip_network(cidr, strict=False) for cidrs in held.values() for cidr in cidrs]

    def is_free(node: NodeSpec) -> bool:
        cidrs = map(ip_network, cluster.record.network.pod_subnets_of(node))
        return not any(cidr.overlaps(each) for cidr in cidrs for each in taken)

    numbers = (number for number in count(new.number) if number not in {node.number for node in others})
    try:
        new = next(filter(is_free, (replace(new, number=number) for number in numbers)))
    except InputError as error:
        raise InputError(error.message, remedy="Delete a Node that you made, or use a larger subnet.") from None
    if spec.networking.shared_network and 2 + new.number >= BLOCK_SIZE:
        raise InputError(
            f"{cluster.name} has no address left for {new.name} on its shared network",
            remedy="Delete some of the Nodes that you made, which hold the pod CIDRs that go with its free addresses.",
        )
    if own and own != cluster.record.network.pod_subnets_of(new):
        raise InputError(
            f"there is a Node called {new.name} already, with another pod CIDR", remedy="Delete that Node first."
        )
    return replace(spec, nodes=(*others, new))


def _remove_node(cluster: ClusterState, name: str) -> None:
    with cluster.journal.doing("remove", [name]):
        cluster.supervisor.ask(protocol.Halt(name, discard=True))
        # Its pods go at once, since no kubelet is left to confirm that they have ended.
        with closing(Api(cluster)) as api:
            wait = Waiter(cluster.supervisor)
            wait.until(f"the Node {name} to go", partial(api.delete, f"/api/v1/nodes/{name}"))
            wait.until(f"the pods of {name} to go", partial(_delete_pods, api, name))
        spec = cluster.record.spec
        spec = replace(spec, nodes=tuple(node for node in spec.nodes if node.name != name))
        _write_hosts(cluster, spec)
        route_services(cluster)
        ports.withdraw(cluster, [each for each, port in cluster.record.ports.items() if port.node == name])
        cluster.update(spec=spec, packages={node.name: cluster.record.packages[node.name] for node in spec.nodes})
        controllers.run(cluster, cluster.plan())
    cluster.journal.forget(name)


def _delete_pods(api: Api, node: str) -> None:
    for pod in api.get(f"/api/v1/pods?fieldSelector=spec.nodeName={node}")["items"]:
        metadata = pod["metadata"]
        api.delete(f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}?gracePeriodSeconds=0")


def _write_hosts(cluster: ClusterState, spec: ClusterSpec) -> None:
    for name in cluster.supervisor.ask(protocol.Status()):
        cluster.supervisor.ask(protocol.WriteHosts(name, hosts_file(spec, cluster.record.network)))


def require_control_plane(cluster: ClusterState) -> None:
    if not can_serve(cluster.record.spec, cluster.supervisor.running_machines()):
        raise ClusterError(
            f"the control plane of {cluster.name} is stopped",
            remedy=f"Start it first: anykube start cluster -n {cluster.name}",
        )


def _require_kwoks_node(cluster: ClusterState) -> None:
    require_control_plane(cluster)
    cluster.require_digests()
    if (first := cluster.record.spec.with_role("control-plane")[0].name) not in cluster.supervisor.running_machines():
        raise ClusterError(
            f"{first}, which runs kwok, is stopped",
            remedy=f"Start it first: anykube start node {first} -n {cluster.name}",
        )


def _simulated(cluster: ClusterState, name: str) -> SimulatedNodes:
    if not cluster.record.spec.simulated_number(name):
        raise InputError(f"the cluster {cluster.name} no longer has the node {name}")
    _require_kwoks_node(cluster)
    return SimulatedNodes(cluster, Waiter(cluster.supervisor))


def _start_simulated(nodes: SimulatedNodes, names: Collection[str]) -> None:
    nodes.start(names)
    nodes.wait_until_schedulable([*nodes.register(), *names])
