"""Pools of simulated nodes: what their nodes have, and how many of them a machine can hold."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from anykube.config import labels as syntax
from anykube.config.labels import Taint
from anykube.config.units import parse_thousandths
from anykube.errors import InputError

MOST_SIMULATED = 16_000
POOL_LABEL = "anykube.io/simulated-pool"
"""Every simulated node has it, and no other."""
STOPPED_LABEL = "anykube.io/stopped"
ZONE_LABEL = "topology.kubernetes.io/zone"
KWOK_LABELS = {"type": "kwok"}
KWOK_TAINT = Taint("kwok.x-k8s.io/node", "fake", "NoSchedule")

_RESOURCES = {"cpu": "32", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "110"}
_OWN_LABELS = (POOL_LABEL, STOPPED_LABEL, *KWOK_LABELS, "kubernetes.io/hostname")
# The cluster's own pods select these, and tolerate every taint.
_ROLE_LABELS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
_MOST_ZONES = 100
# As benchmarks/scale measures them, rounded up.
_CONTROL_PLANE_BYTES, _BYTES_PER_NODE = 2**30, 400 * 2**10


@dataclass(frozen=True)
class Pool:
    """Simulated nodes that are alike, apart from their zones."""

    name: str = ""
    resources: dict[str, str] = field(default_factory=lambda: dict(_RESOURCES))
    labels: dict[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    """Those besides kwok's own."""
    zones: tuple[str, ...] = ()
    numbers: tuple[int, ...] = ()
    """One for each of its nodes. It picks the node's name, zone, address and pod CIDR."""

    def zone_of(self, number: int) -> str | None:
        return self.zones[(number - 1) % len(self.zones)] if self.zones else None

    def is_like(self, other: "Pool") -> bool:
        return replace(other, name=self.name, numbers=self.numbers) == self


def new_pool(
    name: str | None = None,
    *,
    resources: Mapping[str, str | float] | None = None,
    labels: Mapping[str, str] | None = None,
    taints: Iterable[str] = (),
    zones: Iterable[str] | int = (),
) -> Pool:
    """A checked pool without nodes."""
    amounts = {key: str(amount) for key, amount in (resources or {}).items()}
    for resource, amount in amounts.items():
        check_resource(resource, amount)
    for key, value in (labels or {}).items():
        check_label(key, value)
    pool = Pool(name or "", _RESOURCES | amounts, dict(labels or {}), parse_taints(taints), parse_zones(zones))
    if name is not None:
        check_name(name)
    if pool.zones and ZONE_LABEL in pool.labels:
        raise InputError(f"the zones and the label {ZONE_LABEL} both give the nodes' zone", remedy="Keep one.")
    return pool


def check_name(name: str) -> None:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", name):
        raise InputError(
            f"{name[:100]!r} cannot name a pool", remedy="Use at most 63 lower-case letters, digits and '-'."
        )


def check_resource(name: str, amount: str) -> None:
    syntax.check_key(name, "resource")
    if name not in _RESOURCES and "/" not in name and not name.startswith(("hugepages-", "attachable-volumes-")):
        raise InputError(
            f"a node has no resource {name}",
            remedy=f"Use {', '.join(_RESOURCES)}, hugepages-SIZE, or a name with a domain, such as nvidia.com/gpu.",
        )
    is_counted = name == "pods" or "/" in name
    if parse_thousandths(amount, name, "8" if is_counted else "32, 500m or 256Gi") % 1000 and is_counted:
        raise InputError(f"{name} comes in whole numbers, unlike {amount}")


def check_label(key: str, value: str) -> None:
    syntax.check_labels({key: value})
    if key in _OWN_LABELS and KWOK_LABELS.get(key) != value:
        raise InputError(f"anykube sets the label {key} of simulated nodes itself", remedy="Pick another name.")
    if key in _ROLE_LABELS:
        raise InputError(f"the label {key} would draw the cluster's DNS to nodes that cannot run it")


def parse_taints(texts: Iterable[str]) -> tuple[Taint, ...]:
    taints = tuple(taint for taint in syntax.parse_taints(texts) if taint != KWOK_TAINT)
    if any((taint.key, taint.effect) == (KWOK_TAINT.key, KWOK_TAINT.effect) for taint in taints):
        raise InputError(f"every simulated node has the taint {KWOK_TAINT} already")
    return taints


def parse_zones(zones: Iterable[str] | int) -> tuple[str, ...]:
    """Zones by their names, or a number of them."""
    if isinstance(zones, int):
        if not 1 <= zones <= _MOST_ZONES:
            raise InputError(f"a pool cannot have {zones} zones", remedy=f"Ask for 1 to {_MOST_ZONES}.")
        return tuple(f"zone-{number}" for number in range(1, zones + 1))
    names = (zones,) if isinstance(zones, str) else tuple(zones)
    for name in names:
        syntax.check_value(name, "zone label")
    if not all(names) or len(set(names)) < len(names) or len(names) > _MOST_ZONES:
        raise InputError(f"a pool has at most {_MOST_ZONES} zones, and each has a name of its own")
    return names


def memory_needed(count: int) -> int:
    """The bytes that a control plane needs for so many simulated nodes, before they have pods."""
    return _CONTROL_PLANE_BYTES + count * _BYTES_PER_NODE


def describe_need(count: int) -> str:
    return f"{count:,} simulated nodes need about {memory_needed(count) / 2**30:,.1f} GiB of memory"


def most_that_fit(memory: int) -> int:
    return max(0, min((memory - _CONTROL_PLANE_BYTES) // _BYTES_PER_NODE, MOST_SIMULATED))
