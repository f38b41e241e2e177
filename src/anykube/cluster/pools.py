"""Changing how many simulated nodes a running cluster has. The caller holds the cluster exclusively."""

from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from functools import partial

from anykube.cluster import addons, machines, wait
from anykube.cluster.client import Api
from anykube.cluster.simulated import SimulatedNodes
from anykube.cluster.state import ClusterState
from anykube.config.spec import ClusterSpec
from anykube.errors import AnykubeError
from anykube.plan.addons import kwok
from anykube.plan.controllers import leader_locks
from anykube.plan.model import NodePlan
from anykube.progress import Progress
from anykube.text import counted
from anykube.versions import Version

_LEADERS = ("kube-controller-manager", "kube-scheduler")


def add(cluster: ClusterState, spec: ClusterSpec, numbers: Sequence[int], progress: Progress) -> None:
    """Give a cluster the nodes of these numbers, which `spec` has. If they do not get ready, they are taken away."""
    packages, names = addons.fetch(cluster, spec, progress), [*map(spec.simulated_name, numbers)]
    with cluster.journal.doing("simulate", numbers=numbers), closing(Api(cluster)) as api:
        try:
            cluster.update(spec=spec, packages=packages)
            waiter = _follow_plan(cluster, api, progress)
            with progress.step(f"Adding {counted(len(numbers), 'simulated node')}"):
                nodes = SimulatedNodes(cluster, waiter)
                nodes.register()
                nodes.wait_until_schedulable(names)
                if cluster.plan().runs_pods:
                    addons.wait_for_simulated(cluster, api, waiter, names)
        except AnykubeError:
            with suppress(AnykubeError, OSError):
                remove(cluster, numbers, progress)
            raise


def remove(cluster: ClusterState, numbers: Sequence[int], progress: Progress) -> None:
    spec = cluster.record.spec
    with cluster.journal.doing("unsimulate", numbers=numbers), closing(Api(cluster)) as api:
        with progress.step(f"Removing {counted(len(numbers), 'simulated node')}"):
            SimulatedNodes(cluster, wait.Waiter(cluster.supervisor)).remove([*map(spec.simulated_name, numbers)])
        cluster.update(spec=spec.without_simulated(numbers))
        _follow_plan(cluster, api, progress)


def _follow_plan(cluster: ClusterState, api: Api, progress: Progress) -> wait.Waiter:
    """Give the control plane, kwok and the add-ons the settings that go with the number of nodes."""
    waiter, running = wait.Waiter(cluster.supervisor), cluster.supervisor.running_machines()
    planes = [node for node in cluster.plan().nodes if node.spec.role == "control-plane" and node.name in running]
    with progress.step("Scaling the control plane"):
        outdated: dict[str, Collection[str]] = {}
        for node in planes:
            outdated[node.name] = machines.follow_plan(cluster, node)
            waiter.until(f"the static pods of {node.name}", partial(wait.static_pods_current, api, cluster, node))
        for component in _LEADERS:
            _restart(cluster, api, waiter, component, [node for node in planes if component in outdated[node.name]])
        addons.follow_plan(cluster, api, waiter, progress)
        first = planes[0]
        if kwok.NAME in outdated[first.name] or not machines.is_active(cluster, first.name, kwok.NAME):
            machines.stop(cluster, first.name, kwok.NAME)
            SimulatedNodes(cluster, waiter).release_leases()
        for node in planes:
            # Also those that a killed command has stopped.
            machines.start(cluster, node, *_LEADERS, kwok.NAME)
    return waiter


def _restart(cluster: ClusterState, api: Api, waiter: wait.Waiter, component: str, nodes: list[NodePlan]) -> None:
    for node in nodes:
        machines.stop(cluster, node.name, component)
    # Or the new leader would wait 15 s for the lease of the old one.
    for path in leader_locks(Version.parse(cluster.record.spec.kubernetes).minor) if nodes else ():
        if path.endswith(component):
            waiter.until("the last leader's lease to go", partial(api.delete, path))
    for node in nodes:
        machines.start(cluster, node, component)
