"""From nodes that are off to nodes that are usable. The order of the steps is what makes it fast."""

from collections.abc import Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

from anykube.cluster import launching, readiness
from anykube.cluster.api import Api, NotYet
from anykube.cluster.handle import Handle
from anykube.cluster.loading import pull_images
from anykube.cluster.machines import machine_spec, try_netfilter
from anykube.cluster.waiting import Waiter
from anykube.plan.model import NodePlan
from anykube.plan.planner import plan_cluster
from anykube.progress import Progress


def bring_up(cluster: Handle, progress: Progress) -> None:
    """Start a cluster that is new or stopped."""
    launching.launch(cluster)
    start_nodes(cluster, [node.name for node in cluster.record.spec.nodes], progress)
    cluster.update(initialized=True)


def start_nodes(cluster: Handle, names: Collection[str], progress: Progress) -> None:
    background = ThreadPoolExecutor()
    try:
        _Startup(cluster, names, background).run(progress)
    finally:
        background.shutdown(wait=False, cancel_futures=True)


class _Startup:
    def __init__(self, cluster: Handle, names: Collection[str], background: ThreadPoolExecutor) -> None:
        self._cluster = cluster
        self._background = background
        self._supervisor = cluster.supervisor
        self._plan = plan_cluster(cluster.record.spec, cluster.version, cluster.record.host)
        self._nodes = [node for node in self._plan.nodes if node.name in names]
        self._names = [node.name for node in self._nodes]
        self._wait = Waiter(self._supervisor, self._names).until
        # After a restart, the API goes on showing how things stood before it.
        self._since = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"

    def run(self, progress: Progress) -> None:
        with progress.step("Starting nodes"):
            # Control planes come first, since the API server is the slowest to start.
            for node in self._nodes:
                self._supervisor.boot(machine_spec(self._cluster, node))
                self._start("etcd", "kube-apiserver", "containerd", nodes=[node])
            furnishing = self._background.submit(self._furnish_nodes)
        with closing(Api(self._cluster)) as api:
            with progress.step("Waiting for the control plane"):
                self._start_control_plane(api)
            with progress.step("Joining nodes"):
                self._join_nodes(api)
                self._wait("the nodes' images", partial(_finished, furnishing))
            with progress.step("Waiting for DNS"):
                self._wait_until_usable(api)

    def _furnish_nodes(self) -> None:
        if not self._cluster.record.initialized:
            launching.make_builtin_images(self._cluster)
        try_netfilter(self._cluster, self._names[0])
        # A node that was away, or is new, gets what was loaded meanwhile.
        builtin = {image for node in self._plan.nodes for image in node.images}
        loaded = [image for image in self._cluster.images.names() if image not in builtin]
        pull_images(self._cluster, {node.name: [*node.images, *loaded] for node in self._nodes})

    def _start_control_plane(self, api: Api) -> None:
        # A kubelet can register before the server is ready. Controllers would only back off.
        self._wait("kube-apiserver to listen", lambda: api.request("GET", "/version", tolerate=500))
        self._start("kubelet")
        self._wait("kube-apiserver to be ready", lambda: api.request("GET", "/readyz"))
        self._start("kube-controller-manager", "kube-scheduler")
        if not self._cluster.record.initialized:
            for addon in self._plan.addons:
                self._wait(f"the {addon['kind']} {addon['metadata']['name']}", partial(api.create, addon))

    def _join_nodes(self, api: Api) -> None:
        for node in self._nodes:
            # A kubelet may give its own Node neither a role nor a subnet.
            marks = {"metadata": {"labels": node.labels} if node.labels else {}, "spec": {"podCIDR": node.pod_subnet}}
            self._wait(f"{node.name} to register", partial(api.patch, f"/api/v1/nodes/{node.name}", marks))
            self._start("kube-proxy", nodes=[node])
        self._wait("the nodes", lambda: readiness.nodes_schedulable(api, self._names, self._since))

    def _wait_until_usable(self, api: Api) -> None:
        self._wait("the first pod", lambda: readiness.dns_running(api, self._since))
        for name in self._names:
            self._wait("cluster DNS", partial(readiness.dns_answers, api, self._supervisor, name))
        self._wait("the default ServiceAccount", lambda: readiness.pods_admitted(api, self._cluster.version.minor))
        self._wait("the nodes", lambda: readiness.nodes_schedulable(api, self._names, self._since))

    def _start(self, *components: str, nodes: Iterable[NodePlan] | None = None) -> None:
        """Start those of `components` that each node has."""
        for node in nodes or self._nodes:
            if services := [each.name for each in node.components if each.name in components]:
                self._supervisor.ask("start", machine=node.name, services=services)


def _finished(work: Future[None]) -> None:
    if not work.done():
        raise NotYet("containerd has not taken them")
    work.result()
