"""Recovery from a fault, which is over when every sign of life that showed before it shows again."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial

from anykube import settings
from anykube.cluster import Api, ManagedCluster, Node, NotYet
from anykube.errors import ClusterError, CommandError
from anykube.plan.controllers import NODE_LEASES
from anykube.plan.network import API_PORT
from anykube.sandbox.balancer import is_healthy
from anykube.testing.faults.processes import shell

Sign = Callable[[Api], object]
"""Raises `NotYet` or `CommandError` unless it shows."""

PATIENCE = 120

_POLL = 0.1
_ANSWER_TIME = 3
# A kubelet renews it every 10 s, and its node turns NotReady when it is 40 s old.
_FRESH_LEASE = timedelta(seconds=20)
_HTTP = {"etcd": "2381/health", "kubelet": "10248/healthz", "kube-proxy": "10256/healthz"}
_HTTPS = {
    "kube-apiserver": (API_PORT, "/readyz"),
    "kube-controller-manager": (10257, "/healthz"),
    "kube-scheduler": (10259, "/healthz"),
}


@contextmanager
def recovering(node: Node, signs: Iterable[Sign] = (), patience: float = PATIENCE) -> Iterator[None]:
    cluster = ManagedCluster.of(node)
    cluster.require_running()
    with closing(cluster.api()) as api:
        # The others are the work of an enclosing fault, or of a config that moved a port.
        expected = [sign for sign in (*signs, *_signs_of_cluster(cluster)) if _shows(partial(sign, api))]
    try:
        yield
    finally:
        with closing(ManagedCluster.of(node).api()) as api:
            for sign in expected:
                wait_until(f"{node.name} to recover from a fault", partial(sign, api), patience)


def wait_until(what: str, check: Callable[[], object], patience: float = PATIENCE) -> None:
    patience *= settings.timeout_factor()
    deadline = time.monotonic() + patience
    while True:
        try:
            check()
            return
        except (NotYet, CommandError) as state:
            if time.monotonic() > deadline:
                raise ClusterError(
                    f"waited {patience:.0f} s for {what}, but {state}",
                    remedy="See why with `anykube export logs`. On a slow machine, set ANYKUBE_TIMEOUT_FACTOR=3.",
                ) from None
        time.sleep(_POLL)


def is_well(node: Node, component: str, _: Api) -> None:
    """Ask a stock component itself. Others have no such address that we know of."""
    seconds = round(_ANSWER_TIME * max(1, settings.timeout_factor()))
    if component == "containerd":
        shell(node, f"busybox timeout {seconds} ctr version")
    elif component in _HTTP:
        shell(node, f"busybox timeout {seconds} busybox wget -q -Y off -O- http://127.0.0.1:{_HTTP[component]}")
    elif component in _HTTPS:
        port, path = _HTTPS[component]
        connection = ManagedCluster.of(node).socket_in(node.name)
        if not is_healthy(connection, ("127.0.0.1", port), path, timeout=seconds):
            raise NotYet(f"{component} does not say that it is well")


def _shows(sign: Callable[[], object]) -> bool:
    try:
        sign()
    except (NotYet, CommandError):
        return False
    return True


def _signs_of_cluster(cluster: ManagedCluster) -> Iterator[Sign]:
    """A fault of one node, such as the control plane's, can upset all others."""
    yield lambda api: api.request("GET", "/readyz")
    for name in cluster.pod_nodes():
        yield partial(_renews_its_lease, name)
        yield from cluster.readiness_checks(name)


def _renews_its_lease(node: str, api: Api) -> None:
    lease = api.get(f"{NODE_LEASES}/{node}")
    if datetime.now(UTC) - datetime.fromisoformat(lease["spec"]["renewTime"]) > _FRESH_LEASE:
        raise NotYet(f"{node} has not renewed its lease")
