"""Nodes as Python callers describe them, in the shape of a config's `nodes`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import msgspec

from anykube.config.parts import NodeSpec, Role
from anykube.config.quantities import parse_bytes, parse_millicores
from anykube.config.spec import MOST_NODES, ClusterSpec
from anykube.errors import InputError


class _Resources(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    cpu: str | float | None = None
    memory: str | int | None = None


class _Node(msgspec.Struct, forbid_unknown_fields=True):
    role: Role
    replicas: Annotated[int, msgspec.Meta(ge=1, le=MOST_NODES)] = 1
    resources: _Resources = _Resources()


def spec_with_nodes(name: str, nodes: Sequence[Mapping[str, Any]]) -> ClusterSpec:
    try:
        described = msgspec.convert(nodes, list[_Node])
    except msgspec.ValidationError as error:
        raise InputError(f"nodes: {error}") from None
    if sum(node.replicas for node in described if node.role == "control-plane") != 1:
        raise InputError("nodes: a cluster needs exactly one control-plane")
    spec = ClusterSpec.named(name)
    for node in sorted(described, key=lambda node: node.role):
        cpu, memory = node.resources.cpu, node.resources.memory
        for _ in range(node.replicas):
            spec = spec.with_nodes(
                [
                    NodeSpec(
                        node.role,
                        millicores=None if cpu is None else parse_millicores(cpu),
                        memory=None if memory is None else parse_bytes(memory),
                    )
                ]
            )
    return spec
