"""Pausing a cluster and resuming it. The caller holds it exclusively.

Clocks run on in a pause. On waking, a leader that was in the middle of a renewal would give up, another replica would
take its lease, and the node controller would find every node silent. So the controller manager and the scheduler are
stopped first, between two renewals, and go on only when what they judge is fresh.
"""

import re
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus

import msgspec

from anykube.cluster import exec, wait
from anykube.cluster.bulk import Bulk, Call
from anykube.cluster.client import Api, NotYet, qualified_name, timestamp_now
from anykube.cluster.journal import Change
from anykube.cluster.start import can_serve
from anykube.cluster.state import ClusterState
from anykube.config.pools import POOL_LABEL, STOPPED_LABEL
from anykube.controllers.api import UNSIMULATED_NODES
from anykube.plan.controllers import LEADER_LEASES, LEADERS, NODE_LEASES
from anykube.plan.model import Manifest
from anykube.progress import Progress
from anykube.supervisor import protocol

_PAUSED = Change("pause", failed=True)
_RENEWAL_TIME = 3
_POLL = 0.01
# The user may have stopped a kubelet or its runtime, which then never catches up.
_NODES_TIME = 15
_OVERDUE = re.compile("container runtime is down|PLEG is not healthy")


class _Renewal(msgspec.Struct, rename="camel"):
    renew_time: datetime = datetime.min.replace(tzinfo=UTC)
    lease_duration_seconds: int = 0


class _Name(msgspec.Struct):
    name: str


class _Lease(msgspec.Struct):
    metadata: _Name
    spec: _Renewal


def pause(cluster: ClusterState) -> None:
    cluster.journal.hold(Change("pause", failed=True, pods=tuple(ready_pods(cluster))))
    machines = cluster.supervisor.ask(protocol.Status())
    awake = [name for name, status in machines.items() if status.running and not status.paused]
    with closing(Api(cluster)) as api, ThreadPoolExecutor() as pool:

        def hold(component: str) -> None:
            if can_serve(cluster.record.spec, awake):
                _wait_for_a_renewal(api, component)
            _signal(cluster, awake, component, "STOP")

        list(pool.map(hold, LEADERS))
        list(pool.map(cluster.supervisor.ask, (protocol.Pause(name, True) for name in awake)))


def resume(cluster: ClusterState, progress: Progress) -> None:
    machines = cluster.supervisor.ask(protocol.Status())
    running = [name for name, status in machines.items() if status.running]
    with progress.step(f"Resuming {cluster.name}"), closing(Api(cluster)) as api:
        with ThreadPoolExecutor() as pool:
            list(
                pool.map(
                    cluster.supervisor.ask, (protocol.Pause(name, False) for name in running if machines[name].paused)
                )
            )
        try:
            if can_serve(cluster.record.spec, running):
                wait.Waiter(cluster.supervisor).until(
                    "kube-apiserver to be ready", partial(api.request, "GET", "/readyz")
                )
                _let_leaders_go_on(cluster, api, running)
        finally:
            for component in LEADERS:
                _signal(cluster, running, component, "CONT")
            cluster.journal.strike(_PAUSED)


def ready_pods(cluster: ClusterState) -> list[str]:
    """The Ready pods on real nodes that would come back after a restart. In a pause, those from before it."""
    if not cluster.directory.is_running():
        return []
    if paused := cluster.journal.find("pause"):
        return [*paused.pods]
    if not can_serve(cluster.record.spec, cluster.supervisor.running_machines()):
        return []
    pods: list[Manifest] = []
    # Its user may have stopped the API server, and may still pause or save it.
    with closing(Api(cluster)) as api, suppress(NotYet):
        pods = api.get("/api/v1/pods")["items"]
    nodes = cluster.pod_nodes()
    return [
        qualified_name(pod)
        for pod in pods
        if pod["spec"].get("nodeName") in nodes and pod["spec"]["restartPolicy"] == "Always" and wait.is_ready(pod)
    ]


def _let_leaders_go_on(cluster: ClusterState, api: Api, running: list[str]) -> None:
    bulk = Bulk.of(cluster)
    simulated = bulk.metadata(f"/api/v1/nodes?labelSelector={POOL_LABEL},!{STOPPED_LABEL}")
    nodes = {*cluster.pod_nodes(), *(each.name for each in simulated)}
    alive = _wait_for_leases(bulk, nodes, cluster.supervisor.setup.timeout_factor)
    _wait_for_kubelets(cluster, api, alive)
    # The node controller may look before it has read those leases. It then either sees this heartbeat, or is refused
    # its verdict on an outdated Node and reads that anew.
    heartbeat = {"status": {"conditions": [{"type": "Ready", "lastHeartbeatTime": timestamp_now()}]}}
    bulk.send(Call("PATCH", f"/api/v1/nodes/{node}/status", heartbeat) for node in alive)
    for component in LEADERS if len(cluster.record.spec.with_role("control-plane")) > 1 else ():
        leader = wait.leader_of(api, f"{LEADER_LEASES}/{component}").partition("_")[0]
        _signal(cluster, {leader} & {*running}, component, "CONT")
        _wait_for_a_renewal(api, component)
    _wait_for_kubelets(cluster, api, alive)  # One's report may have come after its lease.


def _wait_for_kubelets(cluster: ClusterState, api: Api, nodes: set[str]) -> None:
    """A kubelet that reports before it has asked its runtime again says NotReady, until its next report."""
    deadline = time.monotonic() + _NODES_TIME * cluster.supervisor.setup.timeout_factor

    def have_caught_up() -> None:
        for node in (each for each in api.get(UNSIMULATED_NODES)["items"] if each["metadata"]["name"] in nodes):
            messages = (condition.get("message", "") for condition in node["status"].get("conditions", ()))
            if any(map(_OVERDUE.search, messages)) and time.monotonic() < deadline:
                raise NotYet(f"{node['metadata']['name']} is not Ready")

    wait.Waiter(cluster.supervisor).until("the kubelets", have_caught_up, pause=10 * _POLL)


def _wait_for_leases(bulk: Bulk, nodes: set[str], timeout_factor: float) -> set[str]:
    """Wait until the nodes' leases are less than half run out, or no more of them come. Returns those that are."""
    most, since = 0, time.monotonic()
    while True:
        leases = [each for each in bulk.items(NODE_LEASES, _Lease) if each.metadata.name in nodes]
        now = datetime.now(UTC)
        fresh = {
            each.metadata.name
            for each in leases
            if (now - each.spec.renew_time).total_seconds() <= each.spec.lease_duration_seconds / 2
        }
        if len(fresh) > most:
            most, since = len(fresh), time.monotonic()
        if len(fresh) == len(leases) or time.monotonic() > since + _NODES_TIME * timeout_factor:
            return fresh
        time.sleep(10 * _POLL)


def _wait_for_a_renewal(api: Api, component: str) -> None:
    """Return just after a leader has renewed its lease, or soon if it has none."""

    def renewed_at() -> object:
        answer = api.request("GET", f"{LEADER_LEASES}/{component}", tolerate=HTTPStatus.NOT_FOUND)
        return answer.json().get("spec", {}).get("renewTime")

    deadline = time.monotonic() + _RENEWAL_TIME
    with suppress(NotYet):
        last = renewed_at()
        while last and renewed_at() == last and time.monotonic() < deadline:
            time.sleep(_POLL)


def _signal(cluster: ClusterState, nodes: Iterable[str], component: str, name: str) -> None:
    for node in (node for node in nodes if cluster.record.spec.node(node).role == "control-plane"):
        exec.capture(
            exec.in_node(cluster, node), ["sh", "-c", f"kill -{name} $(pidof {component}) 2>/dev/null || true"]
        )
