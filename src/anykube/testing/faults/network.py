"""Packet filters in one node's own network namespace. They drop silently, as a broken network does."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ipaddress import ip_network

from anykube.cluster import ManagedCluster, Node
from anykube.errors import InputError
from anykube.plan.network import API_PORT, BRIDGE_PORT, IPTABLES_OF
from anykube.testing.faults import processes, targets

Rules = dict[int, list[str]]
"""By IP version."""

# In the mangle table, these come after a Service's address was replaced, and before kube-proxy accepts anything.
_HOOKS = ("INPUT", "FORWARD", "POSTROUTING")


@contextmanager
def filtered(node: Node, rules: Rules) -> Iterator[None]:
    # A name of its own, so that faults can be nested.
    chain = f"ANYKUBE-FAULT-{secrets.token_hex(4)}"
    with ExitStack() as undo:
        for family, lines in rules.items():
            undo.callback(_remove, node, family, chain)
            jumps = (f"-I {hook} -j {chain}" for hook in _HOOKS)
            _apply(node, family, f":{chain} - [0:0]", *(f"-A {chain} {line}" for line in lines), *jumps)
        yield


def isolation(node: Node) -> Rules:
    cluster = ManagedCluster.of(node)
    network = cluster.network
    if len(cluster.spec.nodes) == 1:
        raise InputError(
            f"{node.name} has no other node to be cut off from", remedy="Add a worker, or use `cut_off_api`."
        )
    rules: Rules = {}
    for family in network.node_families:
        # The gateway is how the test itself reaches the node.
        gateway = network.gateway(family)
        rules[family] = [*_without_bridge(gateway), f"-s {gateway} -j RETURN", f"-d {gateway} -j RETURN"]
        for subnet in (network.node_subnet(family), *map(ip_network, network.pod_subnets)):
            if subnet.version == family:
                rules[family] += [f"-i eth0 -s {subnet} -j DROP", f"-o eth0 -d {subnet} -j DROP"]
    return rules


def without_api(node: Node) -> Rules:
    cluster = ManagedCluster.of(node)
    spec, network = cluster.spec, cluster.network
    servers = [*spec.with_role("control-plane"), *spec.with_role("external-load-balancer")]
    spared = _control_planes_ports(node)
    rules: Rules = {}
    for family in network.node_families:
        own = network.address_of(spec.node(node.name), family)
        rules[family] = [
            *_without_bridge(network.gateway(family)),
            # This node's API server goes on serving everybody else.
            f"-i eth0 -d {own} -p tcp --dport {API_PORT} -j RETURN",
            f"-o eth0 -s {own} -p tcp --sport {API_PORT} -j RETURN",
            *(f"-s {own} -d {own} -p tcp --{end} {port} -j RETURN" for port in spared for end in ("sport", "dport")),
        ]
        for server in (network.address_of(each, family) for each in servers):
            rules[family] += [
                f"-d {server} -p tcp --dport {API_PORT} -j DROP",
                f"-s {server} -p tcp --sport {API_PORT} -j DROP",
            ]
    return rules


def _without_bridge(gateway: str) -> list[str]:
    return [f"-d {gateway} -p tcp --dport {BRIDGE_PORT} -j DROP", f"-s {gateway} -p tcp --sport {BRIDGE_PORT} -j DROP"]


def _control_planes_ports(node: Node) -> set[int]:
    """The local ports of the controller manager and the scheduler, which share kubelet's address and user."""
    components = (targets.running_on(node, name) for name in ("kube-controller-manager", "kube-scheduler"))
    return processes.ports_connected_to(node, [pid for each in components if each for pid in each.pids()], API_PORT)


def _remove(node: Node, family: int, chain: str) -> None:
    # A node that has started again meanwhile has lost it.
    if node.running and chain in node.exec(IPTABLES_OF[family], "--wait", "-t", "mangle", "-S"):
        _apply(node, family, *(f"-D {hook} -j {chain}" for hook in _HOOKS), f"-F {chain}", f"-X {chain}")


def _apply(node: Node, family: int, *lines: str) -> None:
    node.exec(f"{IPTABLES_OF[family]}-restore", "--wait", "--noflush", input="\n".join(["*mangle", *lines, "COMMIT\n"]))
