"""Starting nodes, from off to usable.

`_start` gives the order. It takes the nodes through the stages of `plan.model.Stage`, and at each one the components
that wait for it are started. Which component waits for what is the planner's business, and so is what each add-on
needs. The shortcuts of a new cluster are in `fast_start`, which hears of each stage.
"""

from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import cached_property, partial

from anykube.cluster import addons, controllers, launch, load, machines, shared_network, wait
from anykube.cluster.client import Api, NotYet, name_of, timestamp_now
from anykube.cluster.fast_start import FastStart
from anykube.cluster.simulated import SimulatedNodes
from anykube.cluster.state import ClusterState
from anykube.config.spec import ClusterSpec
from anykube.errors import AnykubeError, ClusterError, DiskFullError
from anykube.host import checks
from anykube.plan.context import api_endpoint, etcd_members
from anykube.plan.controllers import leader_locks
from anykube.plan.model import Manifest, NodePlan, Stage
from anykube.progress import Progress
from anykube.text import counted

# The API server is the slowest to start, and it needs etcd.
_BOOT_ORDER = ("external-etcd", "control-plane", "external-load-balancer", "worker")


def _start(run: "Startup") -> None:
    with run.progress.step("Starting nodes"):
        for node in run.nodes:
            run.boot(node)
            run.reach(Stage.BOOTED, node)
        run.preload_images_in_background()
        if run.is_awaited(Stage.IMAGES_LOADED, Stage.RUNTIME_READY):
            run.wait_for_images(of_static_pods=run.has_static_pods() and not run.is_awaited(Stage.IMAGES_LOADED))
            run.reach(Stage.IMAGES_LOADED)
            run.wait_for_runtime_sockets()
        run.reach(Stage.RUNTIME_READY)
    if not run.has_quorum():
        run.start_without_api()
        return

    with run.progress.step("Waiting for the control plane"):
        run.wait_for_a_listener()
        run.reach(Stage.API_LISTENING)
        run.wait_for_api_servers()
        run.release_leader_locks()
        run.reach(Stage.API_READY)
        if run.has_static_pods():
            run.wait_for_images()
        run.apply_addons()
        run.start_awaited_controllers()

    with run.progress.step("Joining nodes"):
        for node in run.pod_nodes:
            run.configure(node)
            run.reach(Stage.REGISTERED, node)
        run.give_pod_cidrs()
        run.apply_records()
        run.wait_for_static_pods()
        run.wait_for_images()
        run.reach(Stage.JOINED)

    run.simulate_nodes()
    run.wait_for_controllers()
    if run.plan.runs_pods:
        run.wait_for_nodes_and_addons()
    run.wait_for_simulated_nodes()
    run.wait_until_pods_are_admitted()
    run.start_controllers()
    run.wait_for_saved_pods()
    run.report()


def start_all_nodes(
    cluster: ClusterState, progress: Progress, *, before_nodes: Callable[[], None] = lambda: None
) -> None:
    """Start a cluster that is new or stopped. The caller holds it exclusively."""
    plan, is_blank = cluster.plan(), not cluster.record.ports
    names = {node.name for node in plan.nodes} - set(cluster.journal.nodes("remove"))
    progress.milestone("the cluster is checked and planned")
    with cluster.journal.doing("start"):
        try:
            launch.launch(cluster, plan)
        except BaseException:
            # With no nodes and only some of its ports, it would pass for running.
            with suppress(AnykubeError):
                cluster.supervisor.shut_down(remove=False)
            raise
        progress.milestone("the supervisor runs")
        before_nodes()
        startup = Startup(cluster, names, progress, is_whole=True)
        startup.run(is_blank=is_blank)
        cluster.update(initialized=True, objects=startup.applied)


def start_nodes(cluster: ClusterState, names: Collection[str], progress: Progress) -> None:
    """Start some nodes of a cluster whose supervisor runs. The caller holds it exclusively."""
    Startup(cluster, names, progress, is_whole=False).run(is_blank=False)


def can_serve(spec: ClusterSpec, running: Collection[str]) -> bool:
    """Whether the API can answer with only these nodes."""
    members = etcd_members(spec)
    return (
        api_endpoint(spec).name in running
        and any(node.name in running for node in spec.with_role("control-plane"))
        and 2 * sum(member.name in running for member in members) > len(members)
    )


def _mirror_pods(node: NodePlan) -> list[str]:
    return [f"{each.name}-{node.name}" for each in node.components if each.is_pod]


class Startup:
    """One start of some nodes, and the steps that `_start` takes."""

    def __init__(self, cluster: ClusterState, names: Collection[str], progress: Progress, *, is_whole: bool) -> None:
        self.cluster = cluster
        self.plan = cluster.plan()
        self.progress = progress
        wanted = (node for node in self.plan.nodes if node.name in names)
        self.nodes = sorted(wanted, key=lambda node: _BOOT_ORDER.index(node.spec.role))
        self.pod_nodes = [node for node in self.nodes if node.spec.runs_pods]
        self.waiter = wait.Waiter(cluster.supervisor)
        self.background = ThreadPoolExecutor()
        self.applied = cluster.record.objects
        self._is_whole = is_whole
        self._is_new = not cluster.record.initialized
        self._is_blank = False
        self._fast_start: FastStart | None = None
        self._preloading_first: Future[None] = Future()
        self._preloading: Future[None] = Future()
        self._until_done = ExitStack()
        # After a restart, the API goes on showing how things stood before it.
        self._since = timestamp_now()

    @cached_property
    def api(self) -> Api:
        return self._until_done.enter_context(closing(Api(self.cluster)))

    def run(self, *, is_blank: bool) -> None:
        """`is_blank` says that the cluster has never been launched."""
        self._is_blank = is_blank
        try:
            with self.waiter.blaming_stopped_nodes(), self._until_done:
                self._until_done.callback(self.background.shutdown, wait=False, cancel_futures=True)
                self._fast_start = self._until_done.enter_context(closing(FastStart(self))) if is_blank else None
                _start(self)
                if self._fast_start:
                    self._fast_start.finish()
                shared_network.connect(self.cluster, self.progress)
        except BaseException as error:
            if not self._is_new:
                # What its user broke, they can fix only while it runs.
                with suppress(AnykubeError):
                    self._start_everything()
            # Components that cannot write fail in all sorts of ways.
            if isinstance(error, ClusterError) and checks.is_full(self.cluster.data):
                raise DiskFullError(self.cluster.data) from error
            raise

    def reach(self, stage: Stage, node: NodePlan | None = None) -> None:
        """Note that one node, or all, have reached a stage."""
        if self._fast_start:
            self._fast_start.at(stage, node)
        self.start_components(stage, node)

    def start_components(self, stage: Stage, only: NodePlan | None = None) -> None:
        """Start the components that wait for a stage. One that runs already is left alone."""
        for node in [only] if only else self.nodes:
            for component in node.components:
                if component.restarts_at is stage and not self._has_listed_static_pods(node):
                    machines.restart(self.cluster, node.name, component.name)
            due = [component for component in node.components if component.waits_for is stage]
            self.waiter.watch_static_pods(node, due)
            machines.start(self.cluster, node, *(component.name for component in due))

    def is_awaited(self, *stages: Stage) -> bool:
        return any(component.waits_for in stages for node in self.nodes for component in node.components)

    def has_static_pods(self) -> bool:
        return any(map(_mirror_pods, self.nodes))

    def boot(self, node: NodePlan) -> None:
        machines.boot(self.cluster, node)
        self.waiter.watch(node)
        self.progress.milestone(f"{node.name} has booted")

    def preload_images_in_background(self) -> None:
        """The static pods' images come first, since all else waits for those pods."""
        first = {
            node.name: [*load.BUILTIN, *(image.name for image in node.static_pod_images)]
            for node in self.pod_nodes
            if node.static_pod_images
        }

        def preload_first() -> None:
            if first:
                load.preload_images(self.cluster, self.plan, first)

        def rest_for(node: NodePlan) -> list[str]:
            wanted = load.images_for(self.cluster, self.plan, node)
            return [name for name in wanted if name not in first.get(node.name, ())]

        def preload_the_rest() -> None:
            self._preloading_first.result()
            for node in self.pod_nodes[:1]:
                machines.try_netfilter(self.cluster, node.name)
            load.preload_images(self.cluster, self.plan, {node.name: rest_for(node) for node in self.pod_nodes})
            self.progress.milestone("the nodes have their images")

        launch.route_services(self.cluster)
        self._preloading_first = self.background.submit(preload_first)
        self._preloading = self.background.submit(preload_the_rest)

    def wait_for_images(self, *, of_static_pods: bool = False) -> None:
        # A kubelet that has pods already would start them on the images that are about to be replaced.
        loading = self._preloading_first if of_static_pods and self._is_new else self._preloading

        def are_loaded() -> None:
            if not loading.done():
                raise NotYet("containerd has not taken them")
            loading.result()

        self.waiter.until("the nodes' images", are_loaded)

    def wait_for_runtime_sockets(self) -> None:
        for node in self.nodes:
            for proxy in (component for component in node.components if component.runtime_socket):
                self.waiter.until(f"{proxy.name} on {node.name}", partial(wait.listens, self.cluster, node.name, proxy))

    def has_quorum(self) -> bool:
        # One of ours that is not running has died, which the next wait reports.
        running = {*self.cluster.supervisor.running_machines(), *(node.name for node in self.nodes)}
        return can_serve(self.cluster.record.spec, running)

    def start_without_api(self) -> None:
        self._start_everything()
        self.wait_for_images()
        self.progress.warn("too much of the control plane is stopped for the API to answer")

    def wait_for_a_listener(self) -> None:
        self.waiter.until("kube-apiserver to listen", lambda: self.api.request("GET", "/version", tolerate=500))
        self.progress.milestone("kube-apiserver listens")
        if not self._is_blank and any(node.reports_on_pod_cidr for node in self.pod_nodes):
            # Its Node may have a pod CIDR already. Started any sooner, it would spend its one quick report on NotReady.
            self.waiter.until("kube-apiserver to be ready", lambda: self.api.request("GET", "/readyz"))

    def wait_for_api_servers(self) -> None:
        for node in self.nodes:
            if node.spec.role == "control-plane" and node.spec != api_endpoint(self.cluster.record.spec):
                is_up = partial(wait.api_server_up, self.api, self.cluster, node)
                self.waiter.until(f"kube-apiserver on {node.name}", is_up)
        self.waiter.until("kube-apiserver to be ready", lambda: self.api.request("GET", "/readyz"))
        self.progress.milestone("kube-apiserver is ready")

    def release_leader_locks(self) -> None:
        """If every control plane was off, so was the leader. Its successor would wait 15 s for the lease to run out."""
        starting = {node.name for node in self.nodes}
        if not self._is_blank and all(
            each.name in starting for each in self.cluster.record.spec.with_role("control-plane")
        ):
            for path in leader_locks(self.pod_nodes[0].version.minor):
                self.waiter.until("the last leader's lease to go", partial(self.api.delete, path))

    def apply_addons(self) -> None:
        if self._is_whole:
            if self.plan.admin_binding:
                self.waiter.until("the administrator's rights", partial(self.api.apply, self.plan.admin_binding))
            self.applied = addons.apply_plan(self.cluster, self.api, self.waiter, self.applied)

    def apply_records(self) -> None:
        if self._is_whole:
            # The release that kept no digests made none of these.
            digests = addons.apply_objects(self.api, self.waiter, self.plan.records, self.cluster.record.objects or {})
            self.applied = (self.applied or {}) | digests

    def start_controllers(self) -> None:
        controllers.run(self.cluster, self.plan)

    def start_awaited_controllers(self) -> None:
        if any(controller.is_awaited for controller in self.plan.controllers):
            self.start_controllers()

    def wait_for_controllers(self) -> None:
        for name in (controller.name for controller in self.plan.controllers if controller.is_awaited):
            self.waiter.until(f"the {name} controller", partial(controllers.is_ready, self.cluster, name))

    def configure(self, node: NodePlan) -> None:
        self.waiter.until(f"{node.name} to register", partial(self.api.mark_node, node))
        self.progress.milestone(f"{node.name} has registered")

    def give_pod_cidrs(self) -> None:
        for node in self.pod_nodes:
            if node.reports_on_pod_cidr:
                # If it still had to report NotReady, its next report would come 10 s later.
                self.waiter.until(f"kubelet on {node.name}", partial(wait.kubelet_has_settled, self.api, node.name))
            self.waiter.until(f"the pod CIDR of {node.name}", partial(self.api.give_pod_cidr, node))

    def wait_for_static_pods(self) -> None:
        for node in self.nodes:
            if pods := _mirror_pods(node):
                self.waiter.until(f"the static pods of {node.name}", partial(wait.pods_listed, self.api, pods))

    def simulate_nodes(self) -> None:
        if not self._starts_kwok():
            return
        spec, nodes = self.cluster.record.spec, SimulatedNodes(self.cluster, self.waiter)
        with self.progress.step(f"Registering {counted(len(spec.simulated), 'simulated node')}"):
            nodes.release_leases()
            self.reach(Stage.LEASES_RELEASED)
            if self._is_whole:
                nodes.start(nodes.stopped())
            nodes.register()
        self.progress.milestone("the simulated nodes have registered")

    def wait_for_simulated_nodes(self) -> None:
        if self._starts_kwok():
            spec, nodes = self.cluster.record.spec, SimulatedNodes(self.cluster, self.waiter)
            stopped = nodes.stopped()
            names = [name for name in map(spec.simulated_name, spec.simulated) if name not in stopped]
            with self.progress.step("Waiting for the simulated nodes"):
                nodes.wait_until_schedulable(names)
                if self.plan.runs_pods:
                    addons.wait_for_simulated(self.cluster, self.api, self.waiter, names)

    def wait_for_nodes_and_addons(self) -> None:
        names = [node.name for node in self.pod_nodes]
        schedulable = partial(wait.nodes_schedulable, self.api, names, self._since)
        checks = self.plan.readiness_checks
        with self.progress.step(f"Waiting for {', '.join(check.title for check in checks) or 'the nodes'}"):
            self.waiter.until("the nodes", schedulable)
            self.progress.milestone("the nodes are Ready and untainted")
            for check in checks:
                if self._has_changed(check.workload):
                    self.waiter.until(check.title, partial(wait.rolled_out, self.api, check.workload))
                addons.wait_until_ready(self.cluster, self.api, self.waiter, check, names, self._since, self.progress)
            self.waiter.until("the nodes", schedulable)

    def wait_until_pods_are_admitted(self) -> None:
        self.waiter.until("the default ServiceAccount", partial(wait.pods_admitted, self.api, self.cluster, "default"))

    def wait_for_saved_pods(self) -> None:
        if (pods := {*self.cluster.record.awaited_pods}) and self._is_whole:
            # First, so that a pod which never comes back fails only one start.
            self.cluster.update(awaited_pods=[])
            are_back = partial(wait.pods_back, self.api, pods, [node.name for node in self.pod_nodes], self._since)
            with self.progress.step(f"Waiting for the snapshot's {counted(len(pods), 'pod')}"):
                self.waiter.until("the snapshot's pods", are_back, pause=0.2, lag=len(pods))

    def report(self) -> None:
        self.progress.milestone("the cluster is ready")
        unknown = machines.unknown_settings(self.cluster, self.pod_nodes) if self._is_new else ()
        for warning in (*unknown, *self.waiter.troubled_agents()):
            self.progress.warn(warning)

    def _has_listed_static_pods(self, node: NodePlan) -> bool:
        """Whether a new kubelet has got through to the API by itself, so that a restart would only delay it."""
        if self._is_new:
            with suppress(NotYet):
                wait.pods_listed(self.api, _mirror_pods(node))
                return True
        return False

    def _starts_kwok(self) -> bool:
        return self.is_awaited(Stage.LEASES_RELEASED)

    def _has_changed(self, manifest: Manifest) -> bool:
        """Whether this start has updated an object that an earlier one made."""
        before, name = self.cluster.record.objects or {}, name_of(manifest)
        return name in before and before[name] != (self.applied or before)[name]

    def _start_everything(self) -> None:
        for node in self.nodes:
            machines.start(self.cluster, node, *(component.name for component in node.components))
        self.start_controllers()
