"""A cluster's addresses. Its network is private, so every cluster uses the same ones, and they are kind's."""

from ipaddress import IPv4Network

from anykube.config.parts import NodeSpec

NODES = IPv4Network("172.18.0.0/16")
PODS = IPv4Network("10.244.0.0/16")
SERVICES = IPv4Network("10.96.0.0/16")
EGRESS = IPv4Network("172.19.255.252/30")
"""The link between the bridge's namespace and pasta."""

GATEWAY = str(NODES[1])
"""The bridge: where nodes send what is not theirs, and where a command run `--inside` listens."""
HOST_NAME = "host.anykube.internal"
"""The gateway's name. The host's shared ports are there."""
RESOLVER = str(EGRESS[1])
API_SERVICE = str(SERVICES[1])
DNS_SERVICE = str(SERVICES[10])
DOMAIN = "cluster.local"

API_PORT = 6443
REGISTRY_PORT = 10999


def of_node(node: NodeSpec) -> str:
    return str(NODES[2 + node.number])


def pod_subnet(node: NodeSpec) -> str:
    return f"{PODS[256 * node.number]}/24"
