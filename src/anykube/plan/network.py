"""The addresses that follow from a cluster's subnets."""

from dataclasses import dataclass
from ipaddress import ip_network

from anykube.config.parts import NodeSpec
from anykube.errors import InputError


@dataclass(frozen=True)
class Network:
    pod_subnets: tuple[str, ...]
    service_subnets: tuple[str, ...]
    domain: str = "cluster.local"

    @property
    def families(self) -> list[int]:
        """The primary one first."""
        return [ip_network(subnet).version for subnet in self.service_subnets]

    @property
    def api_service(self) -> str:
        return self._service(1)

    @property
    def dns_service(self) -> str:
        return self._service(10)

    def pod_subnets_of(self, node: NodeSpec) -> list[str]:
        return [_share(subnet, node) for subnet in self.pod_subnets]

    def _service(self, index: int) -> str:
        subnet = ip_network(self.service_subnets[0])
        if subnet.num_addresses <= index:
            raise InputError(f"the Service subnet {subnet} is too small", remedy="Give it at least 16 addresses.")
        return str(subnet[index])


def _share(text: str, node: NodeSpec) -> str:
    subnet = ip_network(text)
    # Kubernetes' usual /24 or /64, unless that would leave room for very few nodes.
    prefix = max(24 if subnet.version == 4 else 64, min(subnet.prefixlen + 4, subnet.max_prefixlen - 4))
    first = node.number * 2 ** (subnet.max_prefixlen - prefix)
    if prefix < subnet.prefixlen or first >= subnet.num_addresses:
        raise InputError(f"the pod subnet {subnet} has no room for {node.name}", remedy="Use a larger one.")
    return f"{subnet[first]}/{prefix}"
