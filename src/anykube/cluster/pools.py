"""Changing how many simulated nodes a running cluster has. The caller holds the cluster exclusively."""

from collections.abc import Sequence
from contextlib import closing, suppress

from anykube.cluster import addons, machines, wait
from anykube.cluster.client import Api
from anykube.cluster.renewal import Renewal
from anykube.cluster.simulated import SimulatedNodes
from anykube.cluster.state import ClusterState
from anykube.config.spec import ClusterSpec
from anykube.errors import AnykubeError
from anykube.plan.addons import kwok
from anykube.plan.controllers import LEADERS
from anykube.progress import Progress
from anykube.text import counted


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
    first, *others = (node for node in cluster.plan().nodes if node.spec.role == "control-plane")
    with progress.step("Scaling the control plane"):
        for node in (node for node in (*others, first) if node.name in running):
            renewal = Renewal(cluster, api, node.name, progress)
            renewal.renew(LEADERS)
        addons.follow_plan(cluster, api, waiter, progress)
        renewal.renew([kwok.NAME])
        machines.start(cluster, first, kwok.NAME)
    return waiter
