"""What a plan is made of. All of it is data: the `cluster` package carries it out."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal, Self

from anykube.config.spec import MountSpec, NodeSpec, PortMapping, Role
from anykube.plan.images import of_component
from anykube.plan.network import Network
from anykube.versions import Version

Authority = Literal["ca", "front-proxy-ca", "etcd/ca"]
Manifest = dict[str, Any]

PKI = "/etc/kubernetes/pki"
ADMIN = "kubernetes-admin"
MASTERS = ("system:masters",)
"""The groups of whoever needs no RBAC, as anykube itself does while a cluster starts."""
CONTROLLERS_USER = "anykube:controllers"
KWOK_USER = "anykube:kwok"
BULK_USER = "anykube:bulk"
"""Who anykube is when it makes thousands of Nodes or pods."""
CA_BUNDLE = "<the cluster's CA>"
"""As a value in a planned object, it stands for the cluster's CA certificate in base64, which no plan can know."""


class Stage(StrEnum):
    """The stages of a start, in order. Each component names the one that it waits for."""

    BOOTED = "its node has booted"
    IMAGES_LOADED = "the nodes have their images"
    RUNTIME_READY = "the container runtime answers"
    API_LISTENING = "kube-apiserver listens"
    API_READY = "kube-apiserver is ready"
    REGISTERED = "its node has registered"
    JOINED = "all nodes have joined"
    LEASES_RELEASED = "nobody holds the leases of the simulated nodes"


@dataclass(frozen=True)
class Certificate:
    """A key pair at `path`.crt and `path`.key. One with `hosts` can also serve."""

    path: str
    user: str
    groups: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    authority: Authority = "ca"
    is_client: bool = True


@dataclass(frozen=True)
class Kubeconfig:
    """A kubeconfig file with a client certificate."""

    path: str
    server: str
    user: str
    groups: tuple[str, ...] = ()


@dataclass(frozen=True)
class Volume:
    """A path of the node that a component uses, and where the component looks for it."""

    node_path: str
    own_path: str
    create: bool = False
    name: str = ""
    read_only: bool = False


@dataclass(frozen=True)
class Component:
    """A program on a node, all that it reads, and when it starts."""

    name: str
    program: str
    arguments: tuple[str, ...]
    waits_for: Stage
    files: dict[str, str] = field(default_factory=dict)
    credentials: tuple[Certificate | Kubeconfig, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)
    volumes: tuple[Volume, ...] = ()
    is_pod: bool = False
    """Whether kubelet runs it as a static pod. If it fails before its stage is reached, that does not count."""
    restarts_at: Stage | None = None
    """A later stage at which it is restarted."""
    runtime_socket: str | None = None
    """The socket that it makes, if kubelet reaches the container runtime through it."""
    may_fail: bool = False
    """Whether the cluster is usable even if it keeps ending."""

    @property
    def command(self) -> list[str]:
        return [self.program, *self.arguments]

    def with_arguments(self, arguments: Iterable[str]) -> Self:
        """A copy with further arguments. A flag that is given again replaces ours."""
        arguments = tuple(arguments)
        given = set(map(flag_name, arguments))
        return replace(self, arguments=(*(own for own in self.arguments if flag_name(own) not in given), *arguments))


@dataclass(frozen=True)
class ProgramImage:
    """An image that is made of the toolbox and one program, which comes from a package or from the host."""

    name: str
    entrypoint: str
    """The program's path in the image. With neither source, the image lacks it, and its pod has to mount it."""
    package: str | None = None
    host_path: str | None = None
    extra_packages: tuple[str, ...] = ()


@dataclass(frozen=True)
class DnsProbe:
    """The DNS server at `address` gives `answer` for `name`."""

    what: str
    address: str
    name: str
    answer: str
    port: int = 53


@dataclass(frozen=True)
class TcpProbe:
    """An address takes connections."""

    what: str
    address: str
    port: int


@dataclass(frozen=True)
class KubectlProbe:
    """kubectl succeeds with these arguments, in which `{node}` stands for the node's name."""

    what: str
    arguments: tuple[str, ...]


@dataclass(frozen=True)
class LoadBalancerProbe:
    """A LoadBalancer Service has an address that takes connections, unless the user has removed it."""

    what: str
    namespace: str
    name: str


@dataclass(frozen=True)
class StatusProbe:
    """The object at a path of the API has a field in its status, unless the user has deleted it."""

    what: str
    path: str
    field: str


Probe = DnsProbe | TcpProbe | KubectlProbe | LoadBalancerProbe | StatusProbe


@dataclass(frozen=True)
class Readiness:
    """When an add-on works: its workload is ready, and then its probes pass for every node.

    A Deployment needs one ready pod, and a DaemonSet one on each node. If the user has deleted the workload or scaled
    it to 0, there is nothing to wait for.
    """

    title: str
    workload: Manifest
    probes: tuple[Probe, ...] = ()
    lag: float = 0
    """The seconds that its probes may take to pass even on the quickest machine."""


@dataclass(frozen=True)
class Controller:
    """One of anykube's own controllers. Its name, with `_` for `-`, is that of a module in `anykube.controllers`."""

    name: str
    rules: tuple[Manifest, ...] = ()
    """What RBAC has to allow it."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What it is told, as JSON."""
    port: int | None = None
    """A TCP port at the gateway's IPv4 address for it to serve. The port is open before any node boots."""
    is_awaited: bool = False
    """Whether a start waits until it works. If none is awaited, the controllers start last and cost a start nothing."""


@dataclass(frozen=True)
class TlsSecret:
    """A Secret with a new key, and a certificate for `host`."""

    name: str
    namespace: str
    host: str
    is_trusted: bool = False
    """Whether the cluster's CA signs it. If not, nobody trusts it."""


@dataclass(frozen=True)
class Addon:
    """Something that is installed on top of Kubernetes itself."""

    objects: tuple[Manifest, ...] = ()
    """They are applied once the API server is ready."""
    records: tuple[Manifest, ...] = ()
    """Objects that only users' programs read. They are applied later, when a start has nothing else to do."""
    crds: str | None = None
    """Which of its packages holds CustomResourceDefinitions. Those that the cluster lacks are made before `objects`."""
    secrets: tuple[TlsSecret, ...] = ()
    """These too are made first, if the cluster lacks them."""
    packages: tuple[str, ...] = ()
    images: tuple[ProgramImage, ...] = ()
    mounts: tuple[MountSpec, ...] = ()
    roles: tuple[Role, ...] = ("control-plane", "worker")
    """The nodes that get its images and mounts."""
    processes: Mapping[str, Component] = field(default_factory=dict)
    """By the name of the node that runs each."""
    volumes: Mapping[str, Volume] = field(default_factory=dict)
    """Paths that it needs stock components to see, by the component's name."""
    controllers: tuple[Controller, ...] = ()
    shared_path: str | None = None
    """Where it wants the directory that all nodes share."""
    readiness: Readiness | None = None
    starts_early: bool = False
    """Whether the fast start makes its Deployment's pod before the API server is ready."""
    away_from: Callable[[Manifest, str], Manifest] | None = None
    """Changes its workload so that it goes on serving while a node is upgraded."""


@dataclass(frozen=True)
class NodePlan:
    """One node: its components, and the files, mounts and images around them."""

    spec: NodeSpec
    version: Version
    addresses: list[str]
    """With their prefix lengths."""
    pod_subnets: list[str]
    labels: dict[str, str]
    annotations: dict[str, str]
    reports_on_pod_cidr: bool
    """Whether its kubelet reports its status when it gets its pod CIDR, and otherwise only every 10 s."""
    components: tuple[Component, ...]
    hosts: str
    """Our lines of its /etc/hosts."""
    files: dict[str, str]
    host_files: dict[str, str]
    """Paths in the node, and the host's files that are copied there."""
    directories: tuple[str, ...]
    mounts: tuple[MountSpec, ...]
    runs_host_programs: bool
    """Whether one of its processes is the user's binary, which may need the host's libraries."""
    names_its_disk: bool
    """Whether its /dev must have a file for the disk that holds it, if that is btrfs."""
    shared_paths: tuple[str, ...]
    """Where it sees the directory that all nodes share."""
    credentials: tuple[Certificate | Kubeconfig, ...]
    cluster_keys: tuple[str, ...]
    """The files of the cluster's own keys, such as `ca.crt`, that this node gets in its PKI directory."""
    environment: dict[str, str]
    substitutes: tuple[str, ...]
    images: tuple[ProgramImage, ...]
    """The images that it is preloaded with, besides pause and the toolbox."""

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def processes(self) -> list[Component]:
        return [component for component in self.components if not component.is_pod]

    @property
    def static_pod_images(self) -> list[ProgramImage]:
        names = {of_component(each.name, self.version) for each in self.components if each.is_pod}
        return [image for image in self.images if image.name in names]


@dataclass(frozen=True)
class BridgePlan:
    """The API bridge, which runs beside the supervisor."""

    addresses: tuple[str, ...]
    upstream: str
    hosts: tuple[str, ...]
    """The names in its certificate."""


@dataclass(frozen=True)
class PortPlan:
    """A port to publish on the host."""

    node: str
    mapping: PortMapping
    target: tuple[str, int]
    """Where it leads, in the cluster's network."""
    also_inside: bool = False
    """Whether commands that run `--inside` find it at the same address."""


@dataclass(frozen=True)
class FastStartPlan:
    """The shortcuts that a new cluster may take while its API server starts."""

    roles_key: str | None = None
    """Clusters that share it have the same default roles. None if etcd may not be filled with them."""
    early_objects: tuple[Manifest, ...] = ()
    """Add-ons' pods, each after all that it needs. If there are any, the controllers also start early."""
    pauses_static_pod: bool = False
    """Whether the controller manager is a static pod that may be paused until the API server is ready."""
    api_route: tuple[str, ...] = ()
    """An iptables program and a rule, by which pods reach the Service `kubernetes` before kube-proxy runs."""
    kubelet_rights: tuple[Manifest, ...] = ()
    """A Role and its binding, by which kubelets read the add-ons' ConfigMaps until the start ends."""


@dataclass(frozen=True)
class ClusterPlan:
    """Everything that it takes to start a cluster."""

    nodes: tuple[NodePlan, ...]
    addons: Mapping[str, Addon]
    network: Network
    ports: Mapping[str, PortPlan]
    proxy_mode: str
    runs_pods: bool
    """False if pods must wait for the user's own CNI or kube-proxy."""
    admin_binding: Manifest | None
    """What gives the administrator its rights. Every start of the cluster puts it back."""
    controllers_rights: tuple[Manifest, ...]
    bridge: BridgePlan | None
    fast_start: FastStartPlan
    warnings: tuple[str, ...]
    unmatched_patches: Mapping[str, str]
    """Those of the warnings that are about a patch which matches nothing, each with that patch's origin."""
    containerd: str | None
    """The version that the user chose, if any."""

    @property
    def objects(self) -> list[Manifest]:
        own = (manifest for addon in self.addons.values() for manifest in addon.objects)
        return [*own, *self.controllers_rights]

    @property
    def readiness_checks(self) -> list[Readiness]:
        return [addon.readiness for addon in self.addons.values() if addon.readiness]

    @property
    def records(self) -> list[Manifest]:
        return [manifest for addon in self.addons.values() for manifest in addon.records]

    @property
    def controllers(self) -> list[Controller]:
        return [controller for addon in self.addons.values() for controller in addon.controllers]

    @property
    def packages(self) -> list[str]:
        """The packages that it needs besides those of every cluster."""
        return [package for addon in self.addons.values() for package in addon.packages]


def as_arguments(flags: dict[str, str]) -> tuple[str, ...]:
    return tuple(f"--{name}={value}" for name, value in flags.items())


def flag_name(argument: str) -> str:
    return argument.partition("=")[0].lstrip("-") if argument.startswith("-") else ""
