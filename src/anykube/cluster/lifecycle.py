"""Stopping and starting clusters and nodes, and adding and removing nodes. Stopping keeps all data."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial

from anykube.cluster import creation
from anykube.cluster.api import Api
from anykube.cluster.handle import Handle
from anykube.cluster.host import kernel
from anykube.cluster.launching import route_services
from anykube.cluster.planning import plan_here
from anykube.cluster.startup import bring_up, can_serve, start_nodes
from anykube.cluster.waiting import Waiter
from anykube.config.parts import NodeSpec
from anykube.config.spec import ClusterSpec
from anykube.errors import AnykubeError, ClusterError, InputError
from anykube.plan.nodes import hosts_file
from anykube.progress import Progress


def stop_cluster(cluster: Handle) -> None:
    with cluster.exclusively():
        cluster.supervisor.shut_down(remove=False)


def start_cluster(cluster: Handle, progress: Progress) -> None:
    with cluster.exclusively():
        if cluster.folder.is_running():
            running = cluster.supervisor.running_machines()
            if stopped := [node.name for node in cluster.record.spec.nodes if node.name not in running]:
                start_nodes(cluster, stopped, progress)
            return
        creation.renew(cluster, progress)
        bring_up(cluster, progress)


def stop_node(cluster: Handle, name: str) -> None:
    with cluster.exclusively():
        cluster.supervisor.ask("halt", machine=cluster.record.spec.node(name).name, discard=False)
        route_services(cluster)


def start_node(cluster: Handle, name: str, progress: Progress) -> None:
    with cluster.exclusively():
        node = cluster.record.spec.node(name)
        if node.name not in cluster.supervisor.running_machines():
            start_nodes(cluster, [node.name], progress)


def add_node(cluster: Handle, progress: Progress, *, millicores: int | None, memory: int | None) -> NodeSpec:
    with cluster.exclusively():
        spec = cluster.record.spec.with_nodes([NodeSpec("worker", millicores=millicores, memory=memory)])
        node = spec.nodes[-1]
        plan_here(spec, cluster.record.host, cluster.record.patch_files)
        _require_control_plane(cluster)
        if (finding := kernel.inotify(1)).status == "problem":
            raise ClusterError(finding.detail, remedy=finding.remedy)
        try:
            _change_nodes(cluster, spec)
            start_nodes(cluster, [node.name], progress)
        except BaseException:
            with suppress(AnykubeError):
                _remove(cluster, node)
            raise
        return node


def remove_node(cluster: Handle, name: str) -> None:
    with cluster.exclusively():
        node = cluster.record.spec.node(name)
        if node.role != "worker":
            raise InputError(f"{node.name} is not a worker, and only workers can be removed")
        _require_control_plane(cluster)
        _remove(cluster, node)


def _remove(cluster: Handle, node: NodeSpec) -> None:
    cluster.supervisor.ask("halt", machine=node.name, discard=True)
    # Its pods go at once, since no kubelet is left to confirm that they have ended.
    with _api(cluster) as (api, wait):
        wait.until(f"the Node {node.name} to go", partial(api.delete, f"/api/v1/nodes/{node.name}"))
        wait.until(f"the pods of {node.name} to go", partial(_delete_pods, api, node.name))
    spec = cluster.record.spec
    _change_nodes(cluster, replace(spec, nodes=tuple(each for each in spec.nodes if each != node)))
    cluster.update(published=[port for port in cluster.record.published if port.node != node.name])
    route_services(cluster)


def _delete_pods(api: Api, node: str) -> None:
    for pod in api.get(f"/api/v1/pods?fieldSelector=spec.nodeName={node}")["items"]:
        metadata = pod["metadata"]
        api.delete(f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}?gracePeriodSeconds=0")


@contextmanager
def _api(cluster: Handle) -> Iterator[tuple[Api, Waiter]]:
    with closing(Api(cluster)) as api:
        yield api, Waiter(cluster.supervisor)


def _change_nodes(cluster: Handle, spec: ClusterSpec) -> None:
    cluster.update(spec=spec)
    for name in cluster.supervisor.ask("status"):
        cluster.supervisor.ask("write_hosts", machine=name, content=hosts_file(spec))


def _require_control_plane(cluster: Handle) -> None:
    if not can_serve(cluster.record.spec, cluster.supervisor.running_machines()):
        raise ClusterError(
            f"the control plane of {cluster.name} is stopped",
            remedy=f"Start it first: anykube start cluster -n {cluster.name}",
        )
