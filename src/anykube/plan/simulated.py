"""Simulated nodes: their Node objects, and what the control plane is told for their number."""

from dataclasses import dataclass
from functools import cache
from ipaddress import IPv4Network, IPv6Network, ip_network

from anykube.config import pools
from anykube.config.pools import KWOK_LABELS, KWOK_TAINT, MOST_SIMULATED, POOL_LABEL, ZONE_LABEL, Pool
from anykube.config.spec import ClusterSpec
from anykube.config.units import parse_duration
from anykube.errors import InputError
from anykube.plan import replacements
from anykube.plan.context import Context
from anykube.plan.model import Manifest
from anykube.plan.network import Network

METRICS_HOST, METRICS_PORT = "kwok.anykube.internal", 10247
"""Where a Node says that its metrics are. Only metrics-server's pod knows the name, which leads to its loopback."""
RATE_LIMIT = {"qps": 5000, "burst": 10000}

# Nothing answers at these, so they come from ranges that no network uses.
_NODE_SUBNETS = {4: "241.0.0.0/16", 6: "fd6b:776f:6b01::/64"}
_POD_SUBNETS = {4: ("240.0.0.0/8", 22), 6: ("fd6b:776f:6b00::/48", 64)}
_CONDITIONS = {
    "MemoryPressure": ("False", "KubeletHasSufficientMemory"),
    "DiskPressure": ("False", "KubeletHasNoDiskPressure"),
    "PIDPressure": ("False", "KubeletHasSufficientPID"),
    "Ready": ("True", "KubeletReady"),
}


@dataclass(frozen=True)
class Scale:
    """The timing of a cluster with up to so many simulated nodes. It changes in steps, as that takes restarts."""

    most_nodes: int
    lease_seconds: int
    """A lease is renewed after a quarter of this, so that no step has much more than 100 renewals a second."""
    monitor_period: str
    """How often the controller manager looks at all nodes. One that has turned Ready may keep a taint until then."""
    metrics_seconds: int


_SCALES = (
    Scale(250, 40, "500ms", 10),
    Scale(1000, 120, "2s", 15),
    Scale(5000, 240, "10s", 60),
    Scale(MOST_SIMULATED, 600, "25s", 120),
)


def scale_of(spec: ClusterSpec) -> Scale:
    count = sum(len(pool.numbers) for pool in spec.pools)
    return next(scale for scale in _SCALES if count <= scale.most_nodes)


def lease_seconds(context: Context) -> int:
    """The length of a simulated node's lease, which is no more than a grace period that the user has set."""
    name = "kube-controller-manager"
    given = (*context.settings.extras[name].arguments, *replacements.wanted(context.cluster, name).args)
    periods = [each.partition("=")[2] for each in given if each.startswith("--node-monitor-grace-period=")]
    return max(1, int(min([scale_of(context.cluster).lease_seconds, *map(parse_duration, periods[-1:])])))


def client_flags(spec: ClusterSpec) -> dict[str, str]:
    """The flags that lift the rate limit of the scheduler or the controller manager."""
    return {f"kube-api-{name}": str(value) for name, value in RATE_LIMIT.items()} if spec.pools else {}


def monitor_flags(spec: ClusterSpec) -> dict[str, str]:
    scale = scale_of(spec)
    grace = {} if scale is _SCALES[0] else {"node-monitor-grace-period": f"{scale.lease_seconds}s"}
    return {"node-monitor-period": scale.monitor_period, **grace}


def kept_off(spec: ClusterSpec) -> Manifest:
    """The fields that keep a pod which tolerates every taint away from simulated nodes."""
    terms = [{"matchExpressions": [{"key": POOL_LABEL, "operator": "DoesNotExist"}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return {"affinity": {"nodeAffinity": required}} if spec.pools else {}


def subnets(network: Network) -> list[str]:
    """Where the addresses of simulated nodes and their pods are."""
    return [each for family in network.families for each in (_NODE_SUBNETS[family], _POD_SUBNETS[family][0])]


def require_room(first: Context) -> None:
    """Refuse simulated nodes for which the first control plane lacks the memory, or the network the addresses."""
    planes = len(first.cluster.with_role("control-plane"))
    count, memory = len(first.cluster.simulated), first.node.memory or first.host.memory // planes
    if count > pools.most_that_fit(memory):
        whose = first.node.name if first.node.memory else "this machine" if planes == 1 else "each control plane"
        raise InputError(
            f"{pools.describe_need(count)}, and {whose} has {memory / 2**30:,.1f} GiB",
            remedy=f"That holds up to {pools.most_that_fit(memory):,}.",
        )
    network = first.network
    for used in (*network.node_subnets, *network.pod_subnets, *network.service_subnets):
        if clash := next((each for each in subnets(network) if _subnet(each).overlaps(_subnet(used))), None):
            raise InputError(f"the subnet {used} overlaps {clash}, which simulated nodes use", remedy="Pick another.")


def address_of(number: int, family: int) -> str:
    return str(_subnet(_NODE_SUBNETS[family])[number])


def node(spec: ClusterSpec, network: Network, pool: Pool, number: int, *, architecture: str, now: str) -> Manifest:
    """A Node as its kubelet would register it. It is Ready from the start, which saves a write for each."""
    name, zone = spec.simulated_name(number), pool.zone_of(number)
    labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": architecture}
    labels |= pool.labels | KWOK_LABELS | {POOL_LABEL: pool.name} | ({ZONE_LABEL: zone} if zone else {})
    # Or the controller manager would write each Node again, to add them.
    labels |= {f"beta.{key}": labels[key] for key in ("kubernetes.io/os", "kubernetes.io/arch")}
    annotations = {KWOK_TAINT.key: KWOK_TAINT.value, "metrics.k8s.io/resource-metrics-path": metrics_path(name)}
    cidrs = [_pod_cidr(number, family) for family in network.families]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels, "annotations": annotations},
        "spec": {
            "podCIDR": cidrs[0],
            "podCIDRs": cidrs,
            "taints": [each.manifest() for each in (KWOK_TAINT, *pool.taints)],
        },
        "status": {
            "capacity": pool.resources,
            "allocatable": pool.resources,
            "conditions": healthy_conditions(now),
            "addresses": [
                *({"type": "InternalIP", "address": address_of(number, family)} for family in network.families),
                {"type": "Hostname", "address": name},
                {"type": "InternalDNS", "address": METRICS_HOST},
            ],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": METRICS_PORT}},
            "nodeInfo": {
                **node_versions(spec),
                "architecture": labels["kubernetes.io/arch"],
                "operatingSystem": labels["kubernetes.io/os"],
                "osImage": "simulated",
                "containerRuntimeVersion": "kwok://simulated",
            },
        },
    }


def node_versions(spec: ClusterSpec) -> dict[str, str]:
    return {"kubeletVersion": spec.kubernetes, "kubeProxyVersion": spec.kubernetes}


def metrics_path(name: str) -> str:
    return f"/metrics/nodes/{name}"


def healthy_conditions(now: str) -> list[Manifest]:
    times = {"lastHeartbeatTime": now, "lastTransitionTime": now}
    return [
        {"type": kind, "status": status, "reason": reason, "message": "kwok simulates this node", **times}
        for kind, (status, reason) in _CONDITIONS.items()
    ]


def unknown_conditions(now: str) -> list[Manifest]:
    """What the node controller writes once a node's grace period is over."""
    unknown = {"status": "Unknown", "reason": "NodeStatusUnknown", "message": "The simulated node was stopped."}
    return [{"type": kind, **unknown, "lastTransitionTime": now} for kind in _CONDITIONS]


def _pod_cidr(number: int, family: int) -> str:
    text, prefix = _POD_SUBNETS[family]
    subnet = _subnet(text)
    return f"{subnet[number * 2 ** (subnet.max_prefixlen - prefix)]}/{prefix}"


@cache
def _subnet(text: str) -> IPv4Network | IPv6Network:
    return ip_network(text)
