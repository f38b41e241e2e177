"""What a plan is made of."""

from dataclasses import dataclass, field
from typing import Any, Literal

from anykube.config.parts import NodeSpec

Authority = Literal["ca", "front-proxy-ca", "etcd/ca"]
Manifest = dict[str, Any]

PKI = "/etc/kubernetes/pki"
ADMIN = "kubernetes-admin"
ADMIN_GROUPS = ("system:masters",)


@dataclass(frozen=True)
class Certificate:
    """A key pair at `path`.crt and `path`.key. One with `hosts` can also serve."""

    path: str
    user: str
    groups: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    authority: Authority = "ca"


@dataclass(frozen=True)
class Kubeconfig:
    path: str
    server: str
    user: str
    groups: tuple[str, ...] = ()


@dataclass(frozen=True)
class Component:
    """A process on a node, and all that it reads."""

    name: str
    program: str
    flags: dict[str, str]
    files: dict[str, str] = field(default_factory=dict)
    credentials: tuple[Certificate | Kubeconfig, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)

    @property
    def command(self) -> list[str]:
        return [self.program, *(f"--{name}={value}" for name, value in self.flags.items())]


@dataclass(frozen=True)
class NodePlan:
    spec: NodeSpec
    address: str
    pod_subnet: str
    labels: dict[str, str]
    components: tuple[Component, ...]
    files: dict[str, str]
    host_files: dict[str, str]
    """Paths in the node, and the host's files that are copied there."""
    credentials: tuple[Certificate | Kubeconfig, ...]
    cluster_keys: tuple[str, ...]
    """The files of the cluster's own keys, such as `ca.crt`, that this node gets in its PKI folder."""
    environment: dict[str, str]
    masked_sysctls: tuple[str, ...]
    images: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.spec.name


@dataclass(frozen=True)
class ClusterPlan:
    nodes: tuple[NodePlan, ...]
    addons: tuple[Manifest, ...]
