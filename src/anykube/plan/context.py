"""Everything that a plan depends on."""

from dataclasses import dataclass, field
from typing import ClassVar

from anykube.config.parts import NodeSpec
from anykube.config.spec import ClusterSpec
from anykube.plan import addresses
from anykube.sandbox.spec import PACKAGES
from anykube.versions import Version


@dataclass(frozen=True)
class Host:
    """What the planner is told about the machine, since it may not look."""

    PROXY_VARIABLES: ClassVar = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
    EVERY_REGISTRY: ClassVar = "_default"

    timeout_factor: float = 1
    rootless: bool = False
    overlay: bool = True
    """Whether the nodes' folder can hold an overlay."""
    millicores: int = 0
    memory: int = 0
    egress: bool = False
    search_domains: tuple[str, ...] = ()
    proxies: dict[str, str] = field(default_factory=dict)
    ca_bundle: str | None = None
    registry_mirrors: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Context:
    cluster: ClusterSpec
    node: NodeSpec
    version: Version
    host: Host

    @property
    def minor(self) -> int:
        return self.version.minor

    @property
    def address(self) -> str:
        return addresses.of_node(self.node)

    @property
    def api_server(self) -> str:
        (control_plane,) = self.cluster.with_role("control-plane")
        return f"https://{addresses.of_node(control_plane)}:{addresses.API_PORT}"


def program(package: str, name: str) -> str:
    return f"{PACKAGES}/{package}/bin/{name}"
