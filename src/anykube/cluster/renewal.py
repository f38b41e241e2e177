"""Bringing the components of a running node in line with a changed plan, one at a time. Each step is safe to repeat."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from anykube.cluster import exec, load, machines, wait
from anykube.cluster.client import Api, NotYet
from anykube.cluster.state import ClusterState
from anykube.plan.controllers import LEADERS, leader_locks
from anykube.plan.model import Component, NodePlan
from anykube.plan.static_pods import MANIFESTS
from anykube.progress import Progress
from anykube.supervisor import protocol

# A server finishes its requests at once, and would then wait a minute for its watches to end.
_GRACE = 2
_KILL_AFTER_GRACE = f"""
for _ in $(seq {10 * _GRACE}); do kill -0 "$@" 2>/dev/null || exit 0; sleep 0.1; done
kill -KILL "$@" || true
"""


class Renewal:
    """The renewal of one node's components. Static pods are rewritten only when their turn comes."""

    def __init__(self, cluster: ClusterState, api: Api, name: str, progress: Progress) -> None:
        self._cluster, self._api, self._progress = cluster, api, progress
        self._node: NodePlan = next(node for node in cluster.plan().nodes if node.name == name)
        self._waiter = wait.Waiter(cluster.supervisor)
        self._waiter.watch_from_now(self._node)
        self.until = self._waiter.until
        self._later = {_manifest(each) for each in self._node.components if each.is_pod}
        if self._later:
            load.make_images(cluster, cluster.plan())
            load.pull_images(cluster, {name: [image.name for image in self._node.images]})
        followed = machines.follow_plan(cluster, self._node, later=self._later)
        self.outdated = followed.outdated
        self._warn_of(followed.edited)

    def renew(self, names: Sequence[str]) -> None:
        """Restart those of some components that the node has and that are outdated, and wait until each works."""
        components = {component.name: component for component in self._node.components}
        for component in (components[name] for name in names if name in components):
            with self._withheld(component), self._handing_over(component):
                if component.is_pod:
                    self._replace_pod(component)
                elif component.name in self.outdated:
                    machines.restart(self._cluster, self._node.name, component.name, grace=_GRACE)
                self._waiter.until(f"{component.name} on {self._node.name}", partial(self._works, component))

    def wait_for_mirror_pods(self) -> None:
        """kubelet cannot replace one while the API is away, and tries again when it restarts or a minute later."""

        def has_its_image(name: str, manifest: str) -> None:
            pod = self._api.get(f"/api/v1/namespaces/kube-system/pods/{name}-{self._node.name}")
            if (image := pod["spec"]["containers"][0]["image"]) not in manifest:
                raise NotYet(f"it still shows {image}")

        for each in (each for each in self._node.components if each.is_pod):
            if text := self._run('test ! -e "$1" || cat "$1"', _manifest(each)):
                self.until(f"the mirror pod of {each.name}", partial(has_its_image, each.name, text))

    def _replace_pod(self, component: Component) -> None:
        old = self._run(f"pidof {component.name} || true").split()
        self._later.discard(_manifest(component))
        edited = machines.follow_plan(self._cluster, self._node, later=self._later).edited
        self._warn_of([path for path in edited if path == _manifest(component)])
        is_current = partial(wait.static_pod_current, self._api, self._cluster, self._node.name, component.name)
        try:
            is_current()
        except NotYet:
            if len(old) == 1 and component.name not in LEADERS:
                self._run(_KILL_AFTER_GRACE, *old)
            if component.name == "etcd" and len(self._cluster.record.spec.with_role("control-plane")) == 1:
                self._waiter.until(f"etcd on {self._node.name}", self._etcd_is_back)
                return
            self._waiter.watch_static_pods(self._node, [component])
            self._waiter.until(f"the static pod {component.name} on {self._node.name}", is_current)

    def _etcd_is_back(self) -> None:
        try:
            wait.etcd_is_healthy(self._cluster, self._node.name)
        except NotYet:
            # kubelet calls the API before it starts the pod. A server without etcd would hold each call for 30 s.
            self._run("kill -KILL $(pidof kube-apiserver) 2>/dev/null || true")
            raise

    def _works(self, component: Component) -> None:
        if component.name == "etcd":
            wait.etcd_is_healthy(self._cluster, self._node.name)
        elif component.name == "kube-apiserver":
            wait.api_server_up(self._api, self._cluster, self._node)

    @contextmanager
    def _withheld(self, component: Component) -> Iterator[None]:
        """Keep new clients away from the node's API server, if that or its etcd may restart and there are others."""
        balancers = self._cluster.record.spec.with_role("external-load-balancer")
        if not (balancers and component.name in ("etcd", "kube-apiserver") and self._node.spec.role == "control-plane"):
            yield
            return
        ask, address = self._cluster.supervisor.ask, self._cluster.record.network.address_of(self._node.spec)
        ask(protocol.Withhold(balancers[0].name, address))
        yield
        if component.name == "kube-apiserver":
            ask(protocol.Withhold(balancers[0].name, None))

    @contextmanager
    def _handing_over(self, component: Component) -> Iterator[None]:
        """Drop the lease of a leader that has been replaced. Its successor would wait 15 s for that to run out."""
        is_replaced = component.is_pod or component.name in self.outdated
        if not (component.name in LEADERS and is_replaced):
            yield
            return
        locks = [path for path in leader_locks(self._node.version.minor) if path.endswith(component.name)]
        holder, processes = wait.leader_of(self._api, locks[0]), self._run(f"pidof {component.name} || true")
        yield
        has_ended = processes != self._run(f"pidof {component.name} || true")
        if has_ended and holder.startswith(f"{self._node.name}_") and wait.leader_of(self._api, locks[0]) == holder:
            for path in locks:
                self._waiter.until("the last leader's lease to go", partial(self._api.delete, path))

    def _run(self, script: str, *arguments: str) -> str:
        return exec.capture(exec.in_node(self._cluster, self._node.name), ["sh", "-c", script, "renew", *arguments])

    def _warn_of(self, edited: list[str]) -> None:
        for path in edited:
            self._progress.warn(f"you have changed {path} on {self._node.name}, so it does not get its new content")


def _manifest(component: Component) -> str:
    return f"{MANIFESTS}/{component.name}.yaml"
