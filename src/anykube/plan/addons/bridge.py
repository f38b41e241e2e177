"""The endpoints of the `kubernetes` Service in a cluster with the API bridge. They lead pods to the bridge."""

from collections.abc import Sequence

from anykube.plan.context import Context
from anykube.plan.model import Addon
from anykube.plan.network import BRIDGE_PORT

_METADATA = {"name": "kubernetes", "namespace": "default"}
_PORTS = [{"name": "https", "port": BRIDGE_PORT, "protocol": "TCP"}]


def plan(first: Context, _nodes: Sequence[Context]) -> Addon | None:
    """The objects that the API server would otherwise write about itself."""
    if not first.cluster.bridge:
        return None
    family = first.network.families[0]
    address = first.network.gateway(family)
    endpoints = {
        "apiVersion": "v1",
        "kind": "Endpoints",
        "metadata": {**_METADATA, "labels": {"endpointslice.kubernetes.io/skip-mirror": "true"}},
        "subsets": [{"addresses": [{"ip": address}], "ports": _PORTS}],
    }
    endpoint_slice = {
        "apiVersion": first.endpoint_slice_api,
        "kind": "EndpointSlice",
        "metadata": {**_METADATA, "labels": {"kubernetes.io/service-name": "kubernetes"}},
        "addressType": f"IPv{family}",
        "endpoints": [{"addresses": [address], "conditions": {"ready": True}}],
        "ports": _PORTS,
    }
    return Addon(objects=(endpoints, endpoint_slice))
