"""The cluster that a user asked for, with every default filled in."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal, Self

from anykube.errors import InputError

Role = Literal["control-plane", "worker"]

MOST_NODES = 250
# It is the value of the label kubernetes.io/hostname.
_LONGEST_NODE_NAME = 63
_SMALLEST = {"control-plane": (500, 1024), "worker": (100, 256)}
_COMPONENT_PORTS = {2379, 2380, 2381, 6443, *range(10248, 10260), 10999}
_LABEL = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"


@dataclass(frozen=True)
class NodeSpec:
    name: str
    role: Role
    number: int
    """Picks the node's address and its pods' subnet."""
    millicores: int | None = None
    memory: int | None = None


@dataclass(frozen=True)
class ClusterSpec:
    name: str
    nodes: tuple[NodeSpec, ...] = ()
    host_ports: tuple[int, ...] = ()
    """Ports of the host's loopback that nodes and pods may reach."""

    @classmethod
    def named(cls, name: str) -> Self:
        check_name(name)
        return cls(name)

    @classmethod
    def with_workers(cls, name: str, workers: int) -> Self:
        if not 0 <= workers < MOST_NODES:
            raise InputError(f"a cluster cannot have {workers} workers", remedy=f"Ask for 0 to {MOST_NODES - 1}.")
        spec = cls.named(name).with_node("control-plane")
        for _ in range(workers):
            spec = spec.with_node("worker")
        return spec

    def with_node(self, role: Role, *, millicores: int | None = None, memory: int | None = None) -> Self:
        """With one more node, named as kind would: `NAME-worker`, `NAME-worker2`, and so on."""
        if len(self.nodes) >= MOST_NODES:
            raise InputError(f"a cluster can have at most {MOST_NODES} nodes")
        least_millicores, least_mebibytes = _SMALLEST[role]
        if millicores is not None and millicores < least_millicores:
            raise InputError(f"a {role} needs at least {least_millicores}m of CPU for its own components")
        if memory is not None and memory < least_mebibytes * 2**20:
            raise InputError(f"a {role} needs at least {least_mebibytes}Mi of memory, not {memory} bytes")
        names = {node.name for node in self.nodes}
        numbers = {node.number for node in self.nodes}
        candidates = (f"{self.name}-{role}{index if index > 1 else ''}" for index in count(1))
        name = next(name for name in candidates if name not in names)
        if excess := max(0, len(name) - _LONGEST_NODE_NAME):
            raise InputError(
                f"the cluster name {self.name!r} is too long",
                remedy=f"Keep it to {len(self.name) - excess} characters, so that its nodes' names fit.",
            )
        number = next(number for number in count() if number not in numbers)
        return replace(self, nodes=(*self.nodes, NodeSpec(name, role, number, millicores, memory)))

    def with_host_ports(self, ports: Iterable[int]) -> Self:
        ports = tuple(dict.fromkeys([*self.host_ports, *ports]))
        for port in ports:
            if not isinstance(port, int) or not 0 < port < 65536:
                raise InputError(f"{port!r} is not a port")
            if port in _COMPONENT_PORTS:
                raise InputError(f"nodes use port {port} themselves", remedy="Move the host's service to another.")
        return replace(self, host_ports=ports)

    def node(self, name: str) -> NodeSpec:
        for node in self.nodes:
            if node.name in (name, f"{self.name}-{name}"):
                return node
        names = ", ".join(node.name for node in self.nodes)
        raise InputError(f"the cluster {self.name} has no node named {name}", remedy=f"Pick one of: {names}.")

    def with_role(self, role: Role) -> list[NodeSpec]:
        return [node for node in self.nodes if node.role == role]


def check_name(name: str) -> None:
    if len(name) > 100 or not re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", name):
        raise InputError(
            f"{name[:100]!r} cannot name a cluster",
            remedy="Use lower-case letters, digits, '-' and '.', and begin and end with a letter or digit.",
        )
