"""Waiting for a cluster: the loop that polls and watches for failing components, and the checks that it polls.

Each check raises `NotYet` until it holds.
"""

import os
import socket
import struct
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from ipaddress import ip_address
from typing import Any

from anykube.cluster import exec
from anykube.cluster.client import Api, NotYet, qualified_name
from anykube.cluster.state import ClusterState
from anykube.controllers.api import UNSIMULATED_NODES
from anykube.errors import AnykubeError, ClusterError, CommandError
from anykube.plan.apiserver import admission_needs
from anykube.plan.etcd import HEALTH
from anykube.plan.model import (
    Component,
    DnsProbe,
    KubectlProbe,
    LoadBalancerProbe,
    Manifest,
    NodePlan,
    Probe,
    Readiness,
    StatusProbe,
    TcpProbe,
)
from anykube.plan.network import API_PORT
from anykube.plan.static_pods import MANIFESTS
from anykube.sandbox.balancer import is_healthy
from anykube.supervisor import protocol
from anykube.supervisor.client import Supervisor
from anykube.versions import Version

UNSCHEDULABLE_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")

_PATIENCE = 120
_POLL = 0.04
_HEALTH_POLL = 0.25
_PROBE_TIME = 0.2
# One failure may be a race with another component's start. Three in a row are not.
_FATAL_FAILURES = 3
_TRIES_FOR_A_REPLICA = 9
_LOG_LINES = 15
_LINE_LENGTH = 400


class TimedOut(ClusterError):
    """What was waited for did not happen in time."""


class Waiter:
    """Polls checks, and fails early with the log of a watched node or component that has died."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._nodes: dict[str, NodePlan] = {}
        self._earlier_pod_logs: dict[tuple[str, str], set[str]] = {}
        self._earlier_exits: dict[tuple[str, str], int] = {}
        self._factor = supervisor.setup.timeout_factor
        self._next_health_check = 0.0

    def watch(self, node: NodePlan) -> None:
        self._nodes[node.name] = node

    def watch_from_now(self, node: NodePlan) -> None:
        """Watch a node that has run for a while, and whose components may have ended before."""
        self.watch(node)
        for name, statuses in self._supervisor.ask(protocol.Status())[node.name].exits.items():
            self._earlier_exits[node.name, name] = len(statuses)

    def watch_static_pods(self, node: NodePlan, components: Iterable[Component]) -> None:
        """From now on, count the restarts of those of `components` that are static pods."""
        for component in components:
            if component.is_pod:
                self._earlier_pod_logs[node.name, component.name] = self._pod_logs(node.name, component.name)

    def until(
        self,
        what: str,
        check: Callable[[], object],
        *,
        evidence: Callable[[], str] = str,
        pause: float = _POLL,
        lag: float = 0,
    ) -> None:
        """Call `check` until it stops raising `NotYet`. If time runs out, `evidence` ends the error's message.

        `lag` is how long it takes even on the quickest machine.
        """
        patience = lag + (_PATIENCE + 2 * len(self._nodes)) * self._factor
        deadline = time.monotonic() + patience
        while True:
            try:
                check()
                return
            except NotYet as state:
                self._check_health()
                if time.monotonic() > deadline:
                    raise TimedOut(
                        f"waited {patience:.0f} s for {what}, but {state}{evidence()}",
                        remedy="On a slow machine, set ANYKUBE_TIMEOUT_FACTOR=3.",
                    ) from None
            time.sleep(pause * self._factor)

    @contextmanager
    def blaming_stopped_nodes(self) -> Iterator[None]:
        """Replace an error by the log of a node that has died. Whichever step meets it first fails in its own way."""
        try:
            yield
        except AnykubeError as symptom:
            cause = None
            with suppress(ClusterError):  # The supervisor has died too.
                running = self._supervisor.running_machines()
                cause = next((self._stopped(node) for node in self._nodes if node not in running), None)
            if cause:
                raise cause from symptom
            raise

    def troubled_agents(self) -> Iterator[str]:
        """A warning for each component that has ended, and that the start did not fail for."""
        status = self._supervisor.ask(protocol.Status())
        for node in self._nodes.values():
            for name in (component.name for component in node.components if component.may_fail):
                if exits := status[node.name].exits.get(name):
                    yield f"{name} on {node.name} ended with status {exits[-1]}. {self._log_of(node.name, name)}"

    def _check_health(self) -> None:
        if time.monotonic() < self._next_health_check:
            return
        self._next_health_check = time.monotonic() + _HEALTH_POLL * self._factor
        status = self._supervisor.ask(protocol.Status())
        for node, plan in self._nodes.items():
            if not status[node].running:
                raise self._stopped(node)
            for name in (component.name for component in plan.components if not component.may_fail):
                if (
                    len(exits := status[node].exits.get(name, [])[self._earlier_exits.get((node, name), 0) :])
                    >= _FATAL_FAILURES
                ):
                    problem = f"{name} cannot start on {node}: it ends with status {exits[-1]}"
                    raise ClusterError(f"{problem}. {self._log_of(node, name)}")
        # With no API to ask, a static pod's restarts show only as one log for each try.
        for (node, component), earlier in self._earlier_pod_logs.items():
            tries = sorted(self._pod_logs(node, component) - earlier, key=_attempt)
            if len(tries) > 1 and _attempt(tries[-1]) - max(map(_attempt, earlier), default=-1) >= _FATAL_FAILURES:
                raise ClusterError(f"{component} cannot start on {node}. {self._log_of(node, tries[-2])}")

    def _stopped(self, node: str) -> ClusterError:
        return ClusterError(f"{node} stopped. {self._log_of(node, 'init')}")

    def _pod_logs(self, node: str, component: str) -> set[str]:
        return set(self._supervisor.ask(protocol.LogNames(node, f"pods/kube-system_*/{component}/*")))

    def _log_of(self, node: str, name: str) -> str:
        return quote_log(self._supervisor.ask(protocol.LogTail(node, name)))


def _attempt(pod_log: str) -> int:
    return int(pod_log.rpartition("/")[2])


def quote_log(log: str) -> str:
    lines = [line[:_LINE_LENGTH] for line in log.splitlines() if line.strip()][-_LOG_LINES:]
    return "\n    ".join(["The end of its log:", *lines]) if lines else "Its log is empty."


def api_server_up(api: Api, cluster: ClusterState, node: NodePlan) -> None:
    """One node's own API server is ready, which the load balancer would hide."""
    supervisor = cluster.supervisor
    connection = supervisor.socket_in(node.name, socket.AF_INET, socket.SOCK_STREAM)
    server = (cluster.record.network.address_of(node.spec), API_PORT)
    if not is_healthy(connection, server, "/readyz", timeout=3 * supervisor.setup.timeout_factor, tls=api.tls):
        raise NotYet("it does not say that it is ready")


def leader_of(api: Api, lease: str) -> str:
    """Who holds a lease, or nothing if nobody does or the API does not say."""
    with suppress(NotYet):
        answer = api.request("GET", lease, tolerate=HTTPStatus.NOT_FOUND)
        return str(answer.json().get("spec", {}).get("holderIdentity") or "")
    return ""


def etcd_is_healthy(cluster: ClusterState, node: str) -> None:
    """A member has a leader, and has caught up with it."""
    with cluster.supervisor.socket_in(node, socket.AF_INET, socket.SOCK_STREAM) as connection, suppress(OSError):
        connection.settimeout(3 * cluster.supervisor.setup.timeout_factor)
        connection.connect(HEALTH)
        connection.sendall(b"GET /health HTTP/1.0\r\n\r\n")
        if connection.recv(64)[9:12] == b"200":
            return
    raise NotYet("it does not say that it is healthy")


def listens(cluster: ClusterState, node: str, proxy: Component) -> None:
    try:
        exec.capture(exec.in_node(cluster, node), ["test", "-S", str(proxy.runtime_socket)])
    except CommandError:
        log = cluster.supervisor.ask(protocol.LogTail(node, proxy.name))
        raise NotYet(f"it has made no socket at {proxy.runtime_socket}. {quote_log(log)}") from None


def pods_listed(api: Api, names: Collection[str]) -> None:
    for name in names:
        api.get(f"/api/v1/namespaces/kube-system/pods/{name}")


def static_pod_current(api: Api, cluster: ClusterState, node: str, name: str) -> None:
    """A static pod has run since its manifest last changed, and is ready."""
    script = 'test ! -e "$1" || date -u -r "$1" +%Y-%m-%dT%H:%M:%SZ'
    if changed := exec.capture(
        exec.in_node(cluster, node), ["sh", "-c", script, "-", f"{MANIFESTS}/{name}.yaml"]
    ).strip():
        status = api.get(f"/api/v1/namespaces/kube-system/pods/{name}-{node}")["status"]
        if not any(each["ready"] and _start_of(each) >= changed for each in status.get("containerStatuses", [])):
            raise NotYet("kubelet has not replaced it")


def kubelet_has_settled(api: Api, name: str) -> None:
    """A kubelet has made its CSINode, if it said that it lacks one. That is the last thing that keeps it NotReady."""
    conditions = api.get(f"/api/v1/nodes/{name}")["status"].get("conditions", [])
    if any("CSINode" in condition.get("message", "") for condition in conditions):
        api.get(f"/apis/storage.k8s.io/v1/csinodes/{name}")


def nodes_schedulable(api: Api, names: Collection[str], since: str) -> None:
    nodes = {node["metadata"]["name"]: node for node in api.get(UNSIMULATED_NODES)["items"]}
    for name in names:
        if name not in nodes:
            raise NotYet(f"{name} has not registered")
        conditions = {condition["type"]: condition for condition in nodes[name]["status"].get("conditions", [])}
        if conditions.get("Ready", {}).get("status") != "True":
            raise NotYet(f"{name} is not Ready: {conditions.get('Ready', {}).get('message', 'it has no status')}")
        if conditions["Ready"]["lastHeartbeatTime"] < since:
            raise NotYet(f"{name} has not reported since it started")
        for taint in nodes[name]["spec"].get("taints", []):
            if taint["key"] in UNSCHEDULABLE_TAINTS:
                raise NotYet(f"{name} has the taint {taint['key']}")


def is_ready(pod: Manifest) -> bool:
    conditions = ((each["type"], each["status"]) for each in pod["status"].get("conditions", ()))
    return ("Ready", "True") in conditions and "deletionTimestamp" not in pod["metadata"]


def pods_back(api: Api, names: Collection[str], nodes: Collection[str], since: str) -> None:
    """Some pods have started again since a time and are Ready, and Services lead to their new addresses."""
    addresses = {}
    for pod in (pod for node in nodes for pod in api.get(f"/api/v1/pods?fieldSelector=spec.nodeName={node}")["items"]):
        name = qualified_name(pod)
        if name in names and "deletionTimestamp" not in pod["metadata"]:
            for container in pod["status"].get("containerStatuses", []):
                if _start_of(container) < since or not container["ready"]:
                    why = container["state"].get("waiting", {}).get("reason", "not ready")
                    raise NotYet(f"the container {container['name']} of {name} is {why}")
            if not is_ready(pod):
                raise NotYet(f"{name} is not Ready")
            addresses[pod["metadata"]["uid"]] = name, {each["ip"] for each in pod["status"].get("podIPs", ())}
    for endpoints in api.get("/api/v1/endpoints")["items"]:
        for subset in endpoints.get("subsets") or ():
            for kind in ("addresses", "notReadyAddresses"):
                for address in subset.get(kind, ()):
                    name, own = addresses.get(address.get("targetRef", {}).get("uid"), ("", set()))
                    if own and (kind != "addresses" or address["ip"] not in own):
                        raise NotYet(f"the Service {endpoints['metadata']['name']} does not lead to {name} yet")


def pods_admitted(api: Api, cluster: ClusterState, namespace: str) -> None:
    for path, field in admission_needs(Version.parse(cluster.record.spec.kubernetes).minor, namespace).items():
        if not api.get(path).get(field):
            raise NotYet(f"{path} has no {field}")


def rolled_out(api: Api, workload: Manifest, *, with_stopped_nodes: bool = False) -> None:
    """A Deployment or a DaemonSet has only pods of its present template, apart from those that are ending."""
    if not (found := api.find(workload)):
        return
    status = found["status"]
    if workload["kind"] == "Deployment":
        is_done = status.get("updatedReplicas", 0) >= status.get("replicas", 0)
    else:
        done = min(status.get("updatedNumberScheduled", 0), status.get("numberAvailable", 0))
        # A rolling update gets stuck at the first pod of a node that is off.
        is_done = with_stopped_nodes or done >= status.get("desiredNumberScheduled", 0)
    if status.get("observedGeneration", 0) < found["metadata"]["generation"] or not is_done:
        raise NotYet("it still has pods of its earlier version")


def workload_runs(api: Api, workload: Manifest, nodes: Collection[str], since: str) -> None:
    """An add-on's pods are ready. These are the first pods, so a node that cannot run any shows here."""
    if not _is_wanted(api, workload):
        return
    name, namespace = workload["metadata"]["name"], f"/api/v1/namespaces/{workload['metadata']['namespace']}"
    pods = _pods_of(api, workload)
    containers = [(pod, container) for pod in pods for container in pod["status"].get("containerStatuses", [])]
    ready = {pod["spec"]["nodeName"]: _start_of(container) for pod, container in containers if container["ready"]}
    if workload["kind"] == "DaemonSet":
        if all(node in ready and ready[node] >= since for node in nodes):
            return
    elif ready and not any(_is_starting(pod, since) for pod in pods if pod["spec"].get("nodeName") in nodes):
        return
    for pod, container in containers:
        is_looping = container["state"].get("waiting", {}).get("reason") == "CrashLoopBackOff"
        # A run that the node's stop cut short ends only now, for containerd, and kubelet may back off from that too.
        if is_looping and _last_start(container) >= since:
            raise ClusterError(f"{name} cannot start. {_log_of_pod(api, pod)}")
    warnings = [
        event
        for event in api.get(f"{namespace}/events?fieldSelector=type=Warning")["items"]
        if event["involvedObject"].get("name", "").startswith(f"{name}-")
        and event["metadata"]["creationTimestamp"] >= since
    ]
    failures = [event for event in warnings if event["reason"] in ("FailedCreatePodSandBox", "Failed")]
    if sum(event.get("count", 1) for event in failures) >= _FATAL_FAILURES:
        raise ClusterError(f"the pod of {name} cannot start: {failures[-1]['message']}")
    why = f": {warnings[-1]['message']}" if warnings else ""
    if not pods:
        raise NotYet(f"kube-controller-manager has made no pod for {name}{why}")
    if not warnings and not any(pod["spec"].get("nodeName") for pod in pods):
        raise NotYet(f"kube-scheduler has not placed {name}")
    raise NotYet(f"{name} is not ready{why}")


def _is_starting(pod: Manifest, since: str) -> bool:
    """Whether a pod is on its way, or still shows its state from before a time. One that is broken is neither."""
    containers = pod["status"].get("containerStatuses", [])
    reasons = {each["state"].get("waiting", {}).get("reason", "ContainerCreating") for each in containers}
    has_started = containers and all(_start_of(each) >= since and "running" in each["state"] for each in containers)
    return not has_started and reasons <= {"ContainerCreating"} and pod["status"]["phase"] != "Failed"


def is_on_stopped_nodes(api: Api, workload: Manifest, running: Collection[str]) -> bool:
    """Whether a Deployment has pods, and all of them on nodes that are off."""
    with suppress(NotYet):
        hosts = {pod["spec"].get("nodeName") for pod in _pods_of(api, workload)}
        return workload["kind"] == "Deployment" and bool(hosts) and hosts.isdisjoint({None, *running})
    return False


def log_of_workload(api: Api, workload: Manifest) -> str:
    """A further sentence for an error: the log of an add-on's pod, and of one that is not ready if there is such."""
    with suppress(NotYet, IndexError):
        started = (pod for pod in _pods_of(api, workload) if pod["status"].get("containerStatuses"))
        pod = sorted(started, key=lambda pod: pod["status"]["containerStatuses"][0]["ready"])[0]
        return f". {_log_of_pod(api, pod)}"
    return ""


def _pods_of(api: Api, workload: Manifest) -> list[Manifest]:
    selector = ",".join(map("=".join, workload["spec"]["selector"]["matchLabels"].items()))
    pods = api.get(f"/api/v1/namespaces/{workload['metadata']['namespace']}/pods?labelSelector={selector}")["items"]
    return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]


def _log_of_pod(api: Api, pod: Manifest) -> str:
    path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}/log"
    worst = min(pod["status"]["containerStatuses"], key=lambda each: (each["ready"], -each["restartCount"]))
    return quote_log(api.request("GET", f"{path}?container={worst['name']}").text)


def probe_passes(api: Api, cluster: ClusterState, node: str, readiness: Readiness, probe: Probe) -> None:
    try:
        match probe:
            case KubectlProbe():
                _kubectl_passes(cluster, node, probe)
            case LoadBalancerProbe():
                _is_balanced(api, cluster, node, probe)
            case StatusProbe():
                _has_status(api, probe)
            case _:
                # Each try goes to any one replica, and one that does not answer yet would fail a first pod.
                for _ in range(1 + _TRIES_FOR_A_REPLICA * (readiness.workload["spec"].get("replicas", 1) - 1)):
                    _answers(cluster, node, probe)
    except NotYet:
        if _is_wanted(api, readiness.workload):
            raise


def _kubectl_passes(cluster: ClusterState, node: str, probe: KubectlProbe) -> None:
    arguments = (argument.replace("{node}", node) for argument in probe.arguments)
    try:
        exec.capture(exec.on_host(cluster), ["kubectl", "--request-timeout=10s", *arguments])
    except CommandError as error:
        raise NotYet(f"kubectl says: {error.stderr.strip()}") from None


def _is_balanced(api: Api, cluster: ClusterState, node: str, probe: LoadBalancerProbe) -> None:
    metadata = {"name": probe.name, "namespace": probe.namespace}
    service = api.find({"apiVersion": "v1", "kind": "Service", "metadata": metadata})
    if not service or service["spec"]["type"] != "LoadBalancer":
        return
    if not (addresses := service["status"]["loadBalancer"].get("ingress")):
        raise NotYet(f"its Service {probe.namespace}/{probe.name} has no address")
    for address in addresses:
        _answers(cluster, node, TcpProbe(probe.what, address["ip"], service["spec"]["ports"][0]["port"]))


def _has_status(api: Api, probe: StatusProbe) -> None:
    answer = api.request("GET", probe.path, tolerate=HTTPStatus.NOT_FOUND)
    if answer.is_success and not answer.json().get("status", {}).get(probe.field):
        raise NotYet(f"its status has no {probe.field}")


def _answers(cluster: ClusterState, node: str, probe: DnsProbe | TcpProbe) -> None:
    """An add-on answers as it would a pod on `node`."""
    is_dns = isinstance(probe, DnsProbe)
    supervisor, family = cluster.supervisor, socket.AF_INET6 if ":" in probe.address else socket.AF_INET
    # A new port each time: the kernel would send retries from an old one the way that the first went.
    with supervisor.socket_in(node, family, socket.SOCK_DGRAM if is_dns else socket.SOCK_STREAM) as connection:
        connection.settimeout(_PROBE_TIME * supervisor.setup.timeout_factor)
        try:
            connection.connect((probe.address, probe.port))
            if isinstance(probe, DnsProbe) and not _resolves(connection, probe):
                raise NotYet(f"{probe.what} does not know {probe.name}")
        except OSError as error:
            raise NotYet(f"{node} cannot reach {probe.what}: {error}") from None


def _resolves(connection: socket.socket, probe: DnsProbe) -> bool:
    expected = ip_address(probe.answer)
    name = b"".join(bytes([len(label)]) + label for label in f"{probe.name}.".encode().split(b"."))
    record_type = 1 if expected.version == 4 else 28
    query = os.urandom(2) + struct.pack("!5H", 0x0100, 1, 0, 0, 0) + name + struct.pack("!2H", record_type, 1)
    connection.send(query)
    return expected.packed in connection.recv(512)[len(query) :]


def _is_wanted(api: Api, workload: Manifest) -> bool:
    """Whether the user has left a workload in place. A cluster without it must still be able to start again."""
    found = api.find(workload)
    return found is not None and bool(found["spec"].get("replicas", 1))


def _start_of(container: dict[str, Any]) -> str:
    return str(container["state"].get("running", {}).get("startedAt") or "")


def _last_start(container: dict[str, Any]) -> str:
    return str(container["lastState"].get("terminated", {}).get("startedAt") or "")
