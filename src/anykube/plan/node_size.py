"""A sized node. kubelet sees the whole host, so all but the node's share is declared reserved."""

from anykube.config.parts import NodeSpec
from anykube.errors import InputError
from anykube.plan.host import Host


def require_fits(node: NodeSpec, host: Host) -> None:
    if (node.millicores or 0) > host.millicores:
        raise InputError(f"{node.name} asks for more CPU than this machine's {host.millicores // 1000} cores")
    if (node.memory or 0) > host.memory:
        raise InputError(f"{node.name} asks for more memory than this machine's {host.memory // 2**20}Mi")


def reserved(node: NodeSpec, host: Host) -> dict[str, str]:
    cpu = {"cpu": f"{host.millicores - node.millicores}m"} if node.millicores else {}
    return cpu | ({"memory": str(host.memory - node.memory)} if node.memory else {})
