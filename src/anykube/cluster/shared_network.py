"""Networks that clusters share, as kind's clusters share one of Docker's.

There is no network apart from its clusters. Each has its own bridge, with the same subnets and its own block of their
addresses, and each pair of running clusters has a link between their bridges. A cluster that is alone pays nothing.
"""

import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from ipaddress import ip_network

from anykube import settings
from anykube.cluster import exec
from anykube.cluster.state import ClusterState, all_directories
from anykube.config.spec import ClusterSpec
from anykube.errors import AnykubeError, ClusterError, InputError
from anykube.locks import held
from anykube.plan.network import BLOCKS, IPTABLES_OF
from anykube.progress import Progress
from anykube.supervisor import protocol

_CHAIN = "ANYKUBE-SHARED-NETWORK"


@contextmanager
def with_free_block(spec: ClusterSpec) -> Iterator[ClusterSpec]:
    """The spec with a block that no other cluster of its network has. Record the cluster before the block ends."""
    if not (network := spec.networking.shared_network):
        yield spec
        return
    with _taking_turns():
        taken = {member.record.network.block for member in _members(network)}
        if (block := next((each for each in range(BLOCKS) if each not in taken), None)) is None:
            raise InputError(f"the network {network} has {BLOCKS} clusters already", remedy="Delete one of them.")
        yield replace(spec, networking=replace(spec.networking, block=block))


def connect(cluster: ClusterState, progress: Progress) -> None:
    """Link a cluster whose nodes have just started with the others that run on its network."""
    if not (network := cluster.record.spec.networking.shared_network):
        return
    with _taking_turns():
        # One that does not answer yet will do this itself.
        peers = [each for each in _members(network) if each.record.id != cluster.record.id and _answers(each)]
        for peer in peers:
            try:
                _link(cluster, peer)
            except ClusterError as error:
                if _answers(peer):
                    progress.warn(f"{cluster.name} and {peer.name} cannot reach each other: {error}")
        for member in [cluster, *peers] if peers else []:
            _masquerade(member, must=member is cluster)


@contextmanager
def _taking_turns() -> Iterator[None]:
    (directory := settings.state_dir() / "networks").mkdir(parents=True, exist_ok=True)
    with held(directory):
        yield


def _members(network: str) -> Iterator[ClusterState]:
    for directory in all_directories():
        with suppress(InputError):
            if (found := ClusterState.at(directory)) and found.record.spec.networking.shared_network == network:
                yield found


def _answers(cluster: ClusterState) -> bool:
    try:
        return cluster.directory.is_running() and bool(cluster.supervisor.running_machines())
    except ClusterError:
        return False


def _link(one: ClusterState, other: ClusterState) -> None:
    ends = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with ends[0], ends[1]:
        for near, far, end in ((one, other.record, ends[0]), (other, one.record, ends[1])):
            names = {node.name: far.network.interfaces(node) for node in far.spec.nodes}
            near.supervisor.ask(protocol.Link(far.id, names), [end.fileno()])


def _masquerade(cluster: ClusterState, *, must: bool) -> None:
    """Have pods reach the other clusters under their node's address. Those may well have the same pod subnet."""
    network = cluster.record.network
    if not cluster.record.spec.networking.default_cni:
        return
    script = []
    for pods in map(ip_network, network.pod_subnets):
        run, jump = f"{IPTABLES_OF[pods.version]} --wait -t nat", f"POSTROUTING -s {pods} -j {_CHAIN}"
        script.append(
            f"{run} -C {jump} 2>/dev/null || {{ {run} -N {_CHAIN} || {run} -F {_CHAIN};"
            f" {run} -A {_CHAIN} -d {network.own_block(pods.version)} -j RETURN;"
            f" {run} -A {_CHAIN} -d {network.node_subnet(pods.version)} -j MASQUERADE; {run} -A {jump}; }}"
        )

    def apply(node: str) -> None:
        exec.capture(exec.in_node(cluster, node), ["sh", "-ec", "\n".join(script)])

    try:
        machines = cluster.supervisor.ask(protocol.Status())
        with ThreadPoolExecutor() as pool:
            list(pool.map(apply, (node for node in cluster.pod_nodes() if not machines[node].paused)))
    except (AnykubeError, KeyError):
        # Another cluster may be stopping, or still starting.
        if must:
            raise
