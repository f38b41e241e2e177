"""What the planner is told about the machine, since it may not look."""

from dataclasses import dataclass, field
from typing import ClassVar


@dataclass(frozen=True)
class Host:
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
