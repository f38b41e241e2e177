"""From a supervisor with no nodes to a usable cluster. The order of the steps is what makes it fast."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial

from anykube import kubeconfig
from anykube.cluster import readiness
from anykube.cluster.api import Api, NotYet
from anykube.cluster.credentials import Keys
from anykube.cluster.handle import Handle
from anykube.cluster.images.builtin import add_builtin_images
from anykube.cluster.loading import pull_images
from anykube.cluster.waiting import Waiter
from anykube.files import write_atomically
from anykube.plan import addresses, storage
from anykube.plan.model import NodePlan
from anykube.plan.planner import plan_cluster
from anykube.progress import Progress
from anykube.sandbox.spec import PACKAGES, MachineSpec, Mount

_HOST_ONLY_PACKAGES = ("coredns",)


def bring_up(cluster: Handle, progress: Progress) -> None:
    background = ThreadPoolExecutor()
    try:
        _Startup(cluster, background).run(progress)
    finally:
        background.shutdown(wait=False, cancel_futures=True)


class _Startup:
    def __init__(self, cluster: Handle, background: ThreadPoolExecutor) -> None:
        self._cluster = cluster
        self._background = background
        self._supervisor = cluster.supervisor
        self._keys = Keys(cluster.folder.keys)
        self._plan = plan_cluster(cluster.record.spec, cluster.version, cluster.record.host)
        self._nodes = self._plan.nodes
        self._names = [node.name for node in self._nodes]
        self._wait = Waiter(self._supervisor, self._names).until

    def run(self, progress: Progress) -> None:
        with progress.step("Starting nodes"):
            self._keys.generate()
            self._supervisor.launch()
            self._boot_nodes()
            images = self._background.submit(self._add_images)
            self._publish_api()
        factor = self._supervisor.setup.timeout_factor
        with closing(Api(self._keys, self._cluster.record.api_port, timeout_factor=factor)) as api:
            with progress.step("Starting the control plane"):
                self._start_control_plane(api)
            with progress.step("Joining nodes"):
                self._join_nodes(api)
                self._wait("the built-in images", partial(_finished, images))
            with progress.step("Starting DNS"):
                self._wait_until_usable(api)

    def _boot_nodes(self) -> None:
        # Control planes come first, since the API server is the slowest to start.
        for node in self._nodes:
            self._supervisor.boot(self._machine(node))
            self._start("etcd", "kube-apiserver", "containerd", nodes=[node])
        self._supervisor.ask("route", subnet=str(addresses.SERVICES), via=self._nodes[0].address)

    def _add_images(self) -> None:
        record = self._cluster.record
        add_builtin_images(
            self._cluster.images,
            busybox=record.program("busybox", "busybox"),
            coredns=record.program("coredns", "coredns"),
        )
        pull_images(self._cluster, {node.name: node.images for node in self._nodes})

    def _publish_api(self) -> None:
        port = self._supervisor.ask("publish", port=0, target=(self._nodes[0].address, addresses.API_PORT))
        self._cluster.update(api_port=port)
        admin = self._keys.admin_kubeconfig(port, context=self._cluster.context)
        write_atomically(self._cluster.folder.kubeconfig, kubeconfig.dump(admin), mode=0o600)

    def _start_control_plane(self, api: Api) -> None:
        # A kubelet can register before the server is ready. Controllers would only back off.
        self._wait("kube-apiserver to listen", lambda: api.request("GET", "/version", tolerate=500))
        self._start("kubelet")
        self._wait("kube-apiserver to be ready", lambda: api.request("GET", "/readyz"))
        self._start("kube-controller-manager", "kube-scheduler")
        for addon in self._plan.addons:
            self._wait(f"the {addon['kind']} {addon['metadata']['name']}", partial(api.create, addon))

    def _join_nodes(self, api: Api) -> None:
        for node in self._nodes:
            # A kubelet may give its own Node neither a role nor a subnet.
            marks = {"metadata": {"labels": node.labels} if node.labels else {}, "spec": {"podCIDR": node.pod_subnet}}
            self._wait(f"{node.name} to register", partial(api.patch, f"/api/v1/nodes/{node.name}", marks))
            self._start("kube-proxy", nodes=[node])
        self._wait("the nodes", lambda: readiness.nodes_schedulable(api, self._names))

    def _wait_until_usable(self, api: Api) -> None:
        self._wait("the first pod", lambda: readiness.dns_running(api))
        for name in self._names:
            self._wait("cluster DNS", partial(readiness.dns_answers, self._supervisor, name))
        self._wait("the default ServiceAccount", lambda: readiness.pods_admitted(api, self._cluster.version.minor))
        self._wait("the nodes", lambda: readiness.nodes_schedulable(api, self._names))

    def _start(self, *components: str, nodes: Iterable[NodePlan] | None = None) -> None:
        """Start those of `components` that each node has."""
        for node in nodes or self._nodes:
            if services := [each.name for each in node.components if each.name in components]:
                self._supervisor.ask("start", machine=node.name, services=services)

    def _machine(self, node: NodePlan) -> MachineSpec:
        packages = [
            Mount(package.root, f"{PACKAGES}/{name}", read_only=True)
            for name, package in self._cluster.record.packages.items()
            if name not in _HOST_ONLY_PACKAGES
        ]
        files = {path: content for component in node.components for path, content in component.files.items()}
        return MachineSpec(
            name=node.name,
            addresses=[f"{node.address}/{addresses.NODES.prefixlen}"],
            subnets=[node.pod_subnet],
            files=node.files | files | self._keys.files_for(node),
            services={component.name: component.command for component in node.components},
            environment=node.environment,
            mounts=[*packages, Mount(str(self._supervisor.setup.volumes), storage.VOLUMES)],
            masked_sysctls=list(node.masked_sysctls),
        )


def _finished(work: Future[None]) -> None:
    if not work.done():
        raise NotYet("containerd has not taken them")
    work.result()
