"""Giving a pod CIDR to each Node that lacks one, as the controller manager's node IPAM does elsewhere.

That one cannot be used, since it would also choose for the cluster's own nodes, which are wired before they register.
Those count up from the bottom of the pod subnet, so all others count down from its top.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from ipaddress import ip_network
from itertools import chain
from typing import NoReturn

from anykube.controllers.api import UNSIMULATED_NODES, ApiError, Object
from anykube.controllers.context import Context

_RETRY_PAUSE = 1


def run(context: Context) -> NoReturn:
    context.reconcile(_Allocator(context).sync, UNSIMULATED_NODES)


class _Allocator:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._planned: dict[str, list[str]] = context.settings["planned"]
        # By UID. The list of Nodes may not show them yet.
        self._promised: dict[str, Sequence[str]] = {}
        self._refused: set[str] = set()

    def sync(self, nodes: list[Object]) -> float | None:
        lacking = {node["metadata"]["uid"]: node for node in nodes if not node["spec"].get("podCIDR")}
        self._promised = {uid: cidrs for uid, cidrs in self._promised.items() if uid in lacking}
        self._refused &= lacking.keys()
        held = [*self._planned.values(), *self._promised.values(), *(n["spec"].get("podCIDRs", []) for n in nodes)]
        free = free_cidrs(self._context.settings["prefixes"], chain.from_iterable(held))
        pause = None
        for node in lacking.values():
            if cidrs := self._choose(node, free):
                changes = {"spec": {"podCIDR": cidrs[0], "podCIDRs": cidrs}}
                try:
                    self._context.api.request("PATCH", f"/api/v1/nodes/{node['metadata']['name']}", changes)
                except ApiError as error:  # One Node that a webhook guards must not hold up the others.
                    self._context.log_problem(str(error))
                    pause = _RETRY_PAUSE
        return pause

    def _choose(self, node: Object, free: Iterator[tuple[str, ...]]) -> Sequence[str] | None:
        name, uid = node["metadata"]["name"], node["metadata"]["uid"]
        if name in self._planned:
            # A start picks its own moment. This is for a kubelet that has registered again after its Node was deleted.
            conditions = node["status"].get("conditions", [])
            is_ready = any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)
            return self._planned[name] if is_ready else None
        if cidrs := self._promised.get(uid) or next(free, None):
            self._promised[uid] = cidrs
        else:
            self._refuse(node)
        return cidrs

    def _refuse(self, node: Object) -> None:
        if node["metadata"]["uid"] not in self._refused:
            self._refused.add(node["metadata"]["uid"])
            message = f"The pod subnet {', '.join(self._context.settings['prefixes'])} has no room for another node"
            self._context.api.record_event("cidrAllocator", "Node", node, "Normal", "CIDRNotAvailable", message)


def free_cidrs(prefixes: Mapping[str, int], held: Iterable[str]) -> Iterator[tuple[str, ...]]:
    """CIDRs for one Node after another, with a part of each subnet, until one of the subnets is full."""
    held = list(held)
    return zip(*(_free_parts(subnet, prefix, held) for subnet, prefix in prefixes.items()), strict=False)


def _free_parts(text: str, prefix: int, held: list[str]) -> Iterator[str]:
    """The parts of a subnet that overlap nothing held, from its top down."""
    subnet = ip_network(text)
    size, bottom = 2 ** (subnet.max_prefixlen - prefix), int(subnet[0])
    taken = (each for cidr in held if (each := ip_network(cidr, strict=False)).version == subnet.version)
    # Counted in parts. An IPv6 subnet may have too many to list.
    spans = sorted(
        (((int(each[-1]) - bottom) // size, (int(each[0]) - bottom) // size) for each in taken), reverse=True
    )
    top = subnet.num_addresses // size - 1
    for last, first in (*spans, (-1, -1)):
        yield from (f"{subnet[number * size]}/{prefix}" for number in range(top, max(last, -1), -1))
        top = min(top, first - 1)
