"""A cluster's network: its subnets, the addresses that follow from them, and anykube's own ports."""

from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_network

from anykube.config.spec import NodeSpec
from anykube.errors import InputError

EGRESS = IPv4Network("172.19.255.252/30")
"""The addresses that are set aside for the way out."""
RESOLVERS = {4: str(EGRESS[1]), 6: "fc00:f853:ccd:e794::53"}
HOST_NAME = "host.anykube.internal"
"""The gateway's name. The host's shared ports are there."""

BLOCKS, BLOCK_SIZE = 128, 256
"""Each cluster on a shared network has one block of the lower half of the nodes' subnets."""

IPTABLES_OF = {4: "iptables", 6: "ip6tables"}
API_PORT = 6443
BRIDGE_PORT = 16443
POLICY_WEBHOOK_PORT = 10998
REGISTRY_PORT = 10999
API_PORT_NAME = "api"
"""The name under which the API server's port is published."""


@dataclass(frozen=True)
class Network:
    """The subnets of a cluster, after its kubeadm patches."""

    node_subnets: tuple[str, ...]
    pod_subnets: tuple[str, ...]
    service_subnets: tuple[str, ...]
    domain: str = "cluster.local"
    block: int = 0

    @property
    def families(self) -> list[int]:
        """The IP versions of pods and Services, the primary one first."""
        return [ip_network(subnet).version for subnet in self.service_subnets]

    @property
    def node_families(self) -> list[int]:
        """The IP versions of nodes. They always have IPv4, which anykube itself uses."""
        return sorted({4, *self.families})

    @property
    def api_service(self) -> str:
        return self._service(1)

    @property
    def dns_service(self) -> str:
        return self._service(10)

    @property
    def resolver(self) -> str:
        """The DNS server of nodes, which pods can reach too. It knows nodes' names, and asks the host for others."""
        return RESOLVERS[min(self.families)]

    @property
    def load_balancer_subnets(self) -> list[str]:
        """The upper half of each of the nodes' subnets."""
        return [str([*self.node_subnet(family).subnets()][-1]) for family in self.families]

    def node_subnet(self, family: int = 4) -> IPv4Network | IPv6Network:
        return next(subnet for subnet in map(ip_network, self.node_subnets) if subnet.version == family)

    def own_block(self, family: int = 4) -> IPv4Network | IPv6Network:
        subnet = self.node_subnet(family)
        return ip_network(f"{subnet[self.block * BLOCK_SIZE]}/{subnet.max_prefixlen - 8}")

    def gateway(self, family: int = 4) -> str:
        """The address to which nodes send what is not theirs, and at which a command run `--inside` listens."""
        return str(self.own_block(family)[1])

    def address_of(self, node: NodeSpec, family: int = 4) -> str:
        return str(self.node_subnet(family)[self.block * BLOCK_SIZE + 2 + node.number])

    def interfaces(self, node: NodeSpec | None) -> list[str]:
        """A node's addresses with their prefix lengths, or the gateway's."""
        return [
            f"{self.address_of(node, family) if node else self.gateway(family)}/{self.node_subnet(family).prefixlen}"
            for family in self.node_families
        ]

    def pod_subnets_of(self, node: NodeSpec) -> list[str]:
        return [_share(subnet, node) for subnet in self.pod_subnets]

    def _service(self, index: int) -> str:
        subnet = ip_network(self.service_subnets[0])
        if subnet.num_addresses <= index:
            raise InputError(f"the Service subnet {subnet} is too small", remedy="Give it at least 16 addresses.")
        return str(subnet[index])


def url(address: str, port: int) -> str:
    return f"https://[{address}]:{port}" if ":" in address else f"https://{address}:{port}"


def node_prefix(subnet: IPv4Network | IPv6Network) -> int:
    """The length of a node's share of a pod subnet. It is the usual /24 or /64, unless that leaves very few shares."""
    return max(24 if subnet.version == 4 else 64, min(subnet.prefixlen + 4, subnet.max_prefixlen - 4))


def _share(text: str, node: NodeSpec) -> str:
    subnet = ip_network(text)
    prefix = node_prefix(subnet)
    first = node.number * 2 ** (subnet.max_prefixlen - prefix)
    if prefix < subnet.prefixlen or first >= subnet.num_addresses:
        raise InputError(f"the pod subnet {subnet} has no room for {node.name}", remedy="Use a larger one.")
    return f"{subnet[first]}/{prefix}"
