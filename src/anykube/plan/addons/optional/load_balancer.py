"""Addresses for LoadBalancer Services, and ports of the host that lead to them. A controller of ours does the work."""

from collections.abc import Sequence

from anykube.plan.context import Context
from anykube.plan.model import Addon, Controller

SUMMARY = "Addresses for LoadBalancer Services, which the host reaches too"
OLDEST = 18
NEEDS = ()

_RULES = (
    {"apiGroups": [""], "resources": ["services", "nodes"], "verbs": ["list", "watch"]},
    {"apiGroups": [""], "resources": ["services", "services/status"], "verbs": ["patch"]},
    {"apiGroups": [""], "resources": ["events"], "verbs": ["create"]},
    {"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": ["list", "watch"]},
)


def plan(first: Context, _nodes: Sequence[Context]) -> Addon:
    settings = {
        "subnets": first.network.load_balancer_subnets,
        "endpointSlices": first.endpoint_slice_api,
    }
    return Addon(controllers=(Controller("load-balancer", _RULES, settings, is_awaited=True),))
