"""The cluster that a user asked for, with every default filled in."""

import re
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal, Self

from anykube.errors import InputError

Role = Literal["control-plane", "worker"]

MOST_NODES = 250
# It is the value of the label kubernetes.io/hostname.
_LONGEST_NODE_NAME = 63
_LABEL = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"


@dataclass(frozen=True)
class NodeSpec:
    name: str
    role: Role
    number: int
    """Picks the node's address and its pods' subnet."""


@dataclass(frozen=True)
class ClusterSpec:
    name: str
    nodes: tuple[NodeSpec, ...] = ()

    @classmethod
    def with_workers(cls, name: str, workers: int) -> Self:
        check_name(name)
        if not 0 <= workers < MOST_NODES:
            raise InputError(f"a cluster cannot have {workers} workers", remedy=f"Ask for 0 to {MOST_NODES - 1}.")
        spec = cls(name).with_node("control-plane")
        for _ in range(workers):
            spec = spec.with_node("worker")
        return spec

    def with_node(self, role: Role) -> Self:
        """With one more node, named as kind would: `NAME-worker`, `NAME-worker2`, and so on."""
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
        return replace(self, nodes=(*self.nodes, NodeSpec(name, role, number)))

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
