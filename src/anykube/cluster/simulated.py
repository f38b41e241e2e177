"""Simulated nodes in the API: registering and removing their Nodes, switching them off and on, and waiting for them."""

from collections.abc import Collection, Iterable
from contextlib import closing, suppress
from functools import partial

import msgspec

from anykube import settings
from anykube.cluster.bulk import METADATA_LIST, Bulk, Call
from anykube.cluster.client import Api, NotYet, timestamp_now
from anykube.cluster.state import ClusterState
from anykube.cluster.wait import UNSCHEDULABLE_TAINTS, TimedOut, Waiter
from anykube.config.pools import POOL_LABEL, STOPPED_LABEL
from anykube.controllers.api import UNSIMULATED_NODES
from anykube.plan import simulated
from anykube.plan.addons import kwok
from anykube.plan.controllers import NODE_LEASES
from anykube.supervisor import protocol

NODES = "/api/v1/nodes"
_POLL = 0.1


class _Entry(msgspec.Struct):
    """A taint or a condition."""

    key: str = ""
    type: str = ""
    status: str = ""


class _Part(msgspec.Struct, rename="camel"):
    name: str = ""
    namespace: str = ""
    node_name: str = ""
    taints: list[_Entry] = []
    conditions: list[_Entry] = []


class _Object(msgspec.Struct):
    """The few fields of a Node or a pod that are looked at here."""

    metadata: _Part
    spec: _Part
    status: _Part

    @property
    def is_ready(self) -> bool:
        return any((each.type, each.status) == ("Ready", "True") for each in self.status.conditions)

    @property
    def path_of_pod(self) -> str:
        return f"/api/v1/namespaces/{self.metadata.namespace}/pods/{self.metadata.name}"


class SimulatedNodes:
    """The simulated nodes of a running cluster. Each step is safe to repeat."""

    def __init__(self, cluster: ClusterState, waiter: Waiter) -> None:
        self._cluster, self._waiter, self._api = cluster, waiter, Bulk.of(cluster)

    def stopped(self) -> set[str]:
        return {each.name for each in self._api.metadata(f"{NODES}?labelSelector={POOL_LABEL},{STOPPED_LABEL}")}

    def release_leases(self) -> None:
        """Delete the leases of a kwok that has ended, so that any lease is a sign of the next one."""
        managed = {each.name for each in self._api.metadata(f"{NODES}?labelSelector={kwok.SELECTOR}")}
        self._api.send(Call("DELETE", f"{NODE_LEASES}/{name}") for name in managed & self._leases())

    def register(self) -> list[str]:
        """Make the Nodes that the spec has and the API lacks, and return their names."""
        record, present = self._cluster.record, self._registered()
        spec = record.spec
        self._cluster.supervisor.ask(protocol.KeepInside(simulated.subnets(record.network)))
        missing = {n: pool for n, pool in spec.simulated.items() if spec.simulated_name(n) not in present}
        node = partial(simulated.node, spec, record.network, architecture=settings.architecture(), now=timestamp_now())
        self._api.send(Call("POST", NODES, node(pool, number)) for number, pool in missing.items())
        return [*map(spec.simulated_name, missing)]

    def remove(self, names: Collection[str]) -> None:
        """Remove Nodes with their pods, which go at once, since nothing is left to confirm that they have ended."""
        # The user may have made a Node of such a name.
        names = {*names} - {each.name for each in self._api.metadata(UNSIMULATED_NODES)}
        self._api.send(Call("DELETE", f"{NODES}/{name}") for name in names)
        self._api.send(Call("DELETE", f"{pod.path_of_pod}?gracePeriodSeconds=0") for pod in self._pods_on(names))
        self._api.send(Call("DELETE", f"{NODE_LEASES}/{name}") for name in self._leases() & {*names})

    def stop(self, name: str) -> None:
        """Take a node from kwok, and do at once what the node controller would do after its grace period."""
        now, path = timestamp_now(), f"{NODES}/{name}"
        self._api.send([Call("PATCH", path, {"metadata": {"labels": {STOPPED_LABEL: "true"}}})])
        self._api.send([Call("PATCH", f"{path}/status", {"status": {"conditions": simulated.unknown_conditions(now)}})])
        unready = {"status": {"conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": now}]}}
        ready = (pod for pod in self._pods_on([name]) if pod.is_ready)
        self._api.send(Call("PATCH", f"{pod.path_of_pod}/status", unready) for pod in ready)

        def is_tainted() -> None:
            if any(not _obstacle(node, ready=False) for node in self._nodes(name)):
                raise NotYet("kube-controller-manager has not tainted it")

        self._waiter.until(f"{name} to turn unschedulable", is_tainted)

    def start(self, names: Iterable[str]) -> None:
        self._api.send(
            Call("PATCH", f"{NODES}/{name}", {"metadata": {"labels": {STOPPED_LABEL: None}}}) for name in names
        )

    def report_version(self) -> None:
        spec = self._cluster.record.spec
        versions = {"status": {"nodeInfo": simulated.node_versions(spec)}}
        self._api.send(
            Call("PATCH", f"{NODES}/{spec.simulated_name(number)}/status", versions) for number in spec.simulated
        )

    def wait_until_schedulable(self, names: Iterable[str]) -> None:
        """Wait until nodes are Ready, untainted and kwok's. Time runs out only if none gets any further."""
        pending = list(names)

        def advance(most: int) -> None:
            nonlocal pending
            # Listing thousands is slow. They get ready in their order, so the last one tells when it is worth it.
            if problems := self._problems(pending[-1:]):
                raise NotYet(problems[pending[-1]])
            problems = self._problems(pending)
            if len(pending := list(problems)) > most:
                raise NotYet(problems[pending[-1]])

        while pending:
            try:
                self._waiter.until("the simulated nodes", partial(advance, len(pending) - 1), pause=_POLL)
            except TimedOut:
                before, pending = pending, list(self._problems(pending))
                if len(pending) == len(before):
                    raise

    def _problems(self, names: Collection[str]) -> dict[str, str]:
        only = next(iter(names)) if len(names) == 1 else None
        nodes, leases = {node.metadata.name: node for node in self._nodes(only)}, self._leases(only)

        def problem(name: str) -> str | None:
            if name not in nodes:
                return "has not registered, or a Node that is not simulated has its name"
            return _obstacle(nodes[name]) or (None if name in leases else "has no lease from kwok")

        return {name: f"{name} {found}" for name in names if (found := problem(name))}

    def _registered(self) -> set[str]:
        return {each.name for each in self._api.metadata(f"{NODES}?labelSelector={POOL_LABEL}")}

    def _nodes(self, only: str | None) -> list[_Object]:
        return self._api.items(f"{NODES}?labelSelector={POOL_LABEL}&{_named(only)}", _Object)

    def _leases(self, only: str | None = None) -> set[str]:
        return {each.name for each in self._api.metadata(f"{NODE_LEASES}?{_named(only)}")}

    def _pods_on(self, nodes: Collection[str]) -> list[_Object]:
        selector = f"spec.nodeName={next(iter(nodes))}" if len(nodes) == 1 else ""
        wanted = {*nodes}
        return [
            pod
            for pod in self._api.items(f"/api/v1/pods?fieldSelector={selector}", _Object)
            if pod.spec.node_name in wanted
        ]


def running_names(cluster: ClusterState) -> set[str]:
    """The simulated nodes that kwok keeps alive. While the API does not answer, there are none."""
    spec = cluster.reload().spec
    if (
        not cluster.directory.is_running()
        or cluster.is_paused()
        or spec.with_role("control-plane")[0].name not in cluster.pod_nodes()
    ):
        return set()
    with suppress(NotYet), closing(Api(cluster)) as api:
        listing = api.request(
            "GET", f"{NODES}?labelSelector={POOL_LABEL},!{STOPPED_LABEL}", headers={"Accept": METADATA_LIST}
        )
        return {each["metadata"]["name"] for each in listing.json()["items"] or ()}
    return set()


def _named(name: str | None) -> str:
    return f"fieldSelector=metadata.name={name}" if name else ""


def _obstacle(node: _Object, *, ready: bool = True) -> str | None:
    if ready and not node.is_ready:
        return "is not Ready"
    return next((f"has the taint {taint.key}" for taint in node.spec.taints if taint.key in UNSCHEDULABLE_TAINTS), None)
