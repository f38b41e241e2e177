"""The spec: the cluster that a user asked for, with every default filled in. Paths on the host are absolute.

cluster/stored.py mirrors these fields by name. Quick commands import this module, so it must not import pydantic or
a YAML library.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import count, islice
from typing import Literal, Self, get_args

from anykube import redaction
from anykube.config import pools
from anykube.config.labels import Taint
from anykube.config.pools import MOST_SIMULATED, POOL_LABEL, Pool
from anykube.errors import InputError
from anykube.versions import Version

Role = Literal["control-plane", "worker", "external-etcd", "external-load-balancer"]
RuntimeMode = Literal["standalone", "nri", "proxy"]
ComponentName = Literal[
    "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "containerd", "kubelet", "kube-proxy"
]
AddonName = Literal[
    "ingress",
    "load-balancer",
    "metrics-server",
    "network-policy",
]
"""The add-ons that a cluster gets only on request. Each is a module of plan/addons/optional."""

MOST_NODES = 250
# It is the value of the label kubernetes.io/hostname.
_LONGEST_NODE_NAME = 63
_SMALLEST = {"control-plane": (500, 1024)}
_SMALLEST_OTHERWISE = (100, 256)
_COMPONENT_PORTS = {2379, 2380, 2381, 6443, *range(10248, 10260), 10998, 10999, 16443}
_CONTAINERD_RELEASE = r"(1\.7|2\.[0-9]{1,3})\.[0-9]{1,3}(-(beta|rc)\.[0-9]{1,3})?"
_LABEL = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"


@dataclass(frozen=True)
class MountSpec:
    host_path: str
    node_path: str
    read_only: bool = False
    follows_host: bool = False
    """Whether what the host mounts below it later appears in the node."""


@dataclass(frozen=True)
class DeviceSpec:
    """A device of the host, or a directory of them."""

    host_path: str
    node_path: str


@dataclass(frozen=True)
class PortMapping:
    node_port: int
    host_port: int = 0
    """0 stands for any free one."""
    address: str = "0.0.0.0"
    protocol: Literal["TCP", "UDP"] = "TCP"


@dataclass(frozen=True)
class Patch:
    """One document of a kubeadm or containerd patch, as JSON text."""

    origin: str
    """Where the user wrote it, as `FILE:LINE`."""
    body: str
    """An object is a merge patch (RFC 7386), and a list is a JSON patch (RFC 6902)."""
    kind: str = ""
    api_version: str = ""
    """With `kind`, which kubeadm document it is for. If empty, any version's."""


@dataclass(frozen=True)
class ComponentSpec:
    """What the user replaces or adds in one of the cluster's own components."""

    binary: str | None = None
    config: Patch | None = None
    args: tuple[str, ...] = ()
    files: dict[str, str] = field(default_factory=dict)
    """Paths in the node, and the host's files or directories that appear there."""


@dataclass(frozen=True)
class ProcessSpec:
    """A program of the user's that runs on a node, beside the kubelet."""

    name: str
    binary: str
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    cri_proxy: str | None = None
    runtime_modes: tuple[RuntimeMode, ...] = ()
    """The modes in which it runs. If empty, it runs in all of them."""


@dataclass(frozen=True)
class Networking:
    pod_subnets: tuple[str, ...] = ("10.244.0.0/16",)
    service_subnets: tuple[str, ...] = ("10.96.0.0/16",)
    """One for each IP family of the cluster, and the first one's is the primary family."""
    api_address: str = "127.0.0.1"
    api_port: int = 0
    default_cni: bool = True
    proxy_mode: Literal["iptables", "ipvs", "nftables", "none"] = "iptables"
    dns_search: tuple[str, ...] | None = None
    """The nodes' DNS search domains, or None for the host's."""
    node_subnets: tuple[str, ...] = ("172.18.0.0/16", "fc00:f853:ccd:e793::/64")
    """One for each IP version. The defaults are kind's."""
    network_policy: bool = True
    shared_network: str | None = None
    """The name of the network that it shares with other clusters."""
    block: int = 0
    """Which part of the nodes' subnets is its own. It gets this when it joins a shared network."""

    @property
    def enforces_policies(self) -> bool:
        """Whether it is for anykube to see that NetworkPolicies take effect."""
        return self.network_policy and self.default_cni


@dataclass(frozen=True)
class NodeSpec:
    role: Role
    name: str = ""
    number: int = 0
    """Picks the node's address and its pods' subnet. It gets this and its name when it joins a `ClusterSpec`."""
    kubernetes: str | None = None
    """A version selector, if not the cluster's."""
    millicores: int | None = None
    memory: int | None = None
    labels: dict[str, str] = field(default_factory=dict)
    mounts: tuple[MountSpec, ...] = ()
    ports: tuple[PortMapping, ...] = ()
    kubeadm_patches: tuple[Patch, ...] = ()
    processes: tuple[ProcessSpec, ...] = ()
    substitutes: dict[str, str | None] = field(default_factory=dict)
    """Files of /proc and /sys, and what each begins with. None stands for the host's content."""
    devices: tuple[DeviceSpec, ...] = ()
    taints: tuple[Taint, ...] = ()

    @property
    def runs_pods(self) -> bool:
        return self.role in ("control-plane", "worker")


@dataclass(frozen=True)
class ClusterSpec:
    """A cluster's nodes and settings. Its `with_` methods return checked copies."""

    name: str
    nodes: tuple[NodeSpec, ...] = ()
    kubernetes: str = "stable"
    """A version selector. It is exact by the time that a cluster is planned, as are those of the nodes."""
    containerd: str | None = None
    """A series or an exact release of containerd. With None, each node gets the one that goes with its Kubernetes."""
    runtime_mode: RuntimeMode = "standalone"
    control_plane: Literal["processes", "pods"] = "processes"
    networking: Networking = field(default_factory=Networking)
    host_ports: tuple[int, ...] = ()
    """Ports of the host's loopback that nodes and pods may reach."""
    feature_gates: dict[str, bool] = field(default_factory=dict)
    runtime_config: dict[str, str] = field(default_factory=dict)
    kubeadm_patches: tuple[Patch, ...] = ()
    containerd_patches: tuple[Patch, ...] = ()
    """Patches of either sort are in the order that they apply."""
    components: dict[ComponentName, ComponentSpec] = field(default_factory=dict)
    addons: tuple[AddonName, ...] = ()
    """Those that were asked for, without those that they need in turn."""
    pools: tuple[Pool, ...] = ()
    """Its simulated nodes. A cluster with a pool runs kwok, even if the pool is empty."""
    bridge: bool = False
    records_calls: bool = False
    """Whether the API server keeps an audit log for `compat`."""
    fast_start: bool = True
    """Whether its first start may take shortcuts."""
    disposable: bool = False
    """Whether it ends with the run that made it, so that nothing is lost if the host crashes."""
    context_prefix: Literal["anykube", "kind"] = "anykube"

    @classmethod
    def named(cls, name: str) -> Self:
        check_name(name)
        return cls(name)

    @classmethod
    def with_workers(cls, name: str, workers: int) -> Self:
        if not 0 <= workers < MOST_NODES:
            raise InputError(f"a cluster cannot have {workers} workers", remedy=f"Ask for 0 to {MOST_NODES - 1}.")
        return cls.named(name).with_nodes([NodeSpec("control-plane"), *[NodeSpec("worker")] * workers])

    def with_nodes(self, nodes: Iterable[NodeSpec]) -> Self:
        """A copy with further nodes, named as kind would, and with a load balancer if its control planes need one."""
        spec = self
        for node in nodes:
            spec = spec._with_node(node)
        if len(spec.with_role("control-plane")) > 1 and not spec.with_role("external-load-balancer"):
            spec = spec._with_node(NodeSpec("external-load-balancer"))
        return spec

    def renamed(self, name: str) -> Self:
        check_name(name)
        return replace(self, name=name, nodes=()).with_nodes(self.nodes)

    def with_version(self, selector: str) -> Self:
        """A copy with one version on every node, whatever the config said."""
        return replace(self, kubernetes=selector, nodes=tuple(replace(node, kubernetes=None) for node in self.nodes))

    def with_containerd(self, text: str, *, given_as: str = "the version") -> Self:
        from anykube.binaries.packages import CONTAINERD

        version = text.strip().removeprefix("v")
        if version not in CONTAINERD and not re.fullmatch(_CONTAINERD_RELEASE, version):
            raise InputError(
                f"{given_as} is {text[:100]!r}, which is no containerd that anykube can run",
                remedy=f"Use one of {', '.join(CONTAINERD)}, or an exact release of 1.7 or 2, such as 2.1.4.",
            )
        return replace(self, containerd=version)

    def with_runtime_mode(self, mode: str | None) -> Self:
        return self if mode is None else replace(self, runtime_mode=parse_runtime_mode(mode))

    def for_a_cell(self) -> Self:
        """As a cell of `anykube test` has it, which reports its API calls and throws it away."""
        return replace(self, records_calls=True, disposable=True)

    def with_bridge(self, wanted: bool | None) -> Self:
        return self if wanted is None else replace(self, bridge=wanted)

    def with_network(self, name: str | None) -> Self:
        if name is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", name):
            raise InputError(f"{name[:100]!r} cannot name a network", remedy="Use letters, digits, '_', '-' and '.'.")
        return self if name is None else replace(self, networking=replace(self.networking, shared_network=name))

    def with_addons(self, names: Iterable[str]) -> Self:
        return replace(self, addons=tuple(sorted({*self.addons, *parse_addons(names)})))

    def with_simulated(self, replicas: int, pool: Pool | None = None) -> Self:
        """A copy with further simulated nodes. They join a pool that is like theirs, if there is one."""
        if type(replicas) is not int or replicas < 0:
            raise InputError(f"a cluster cannot have {replicas!r} simulated nodes")
        taken = {*self.simulated}
        if (total := len(taken) + replicas) > MOST_SIMULATED:
            remedy = f"A cluster can have at most {MOST_SIMULATED:,}."
            raise InputError(pools.describe_need(min(total, 10**15)), remedy=remedy)
        _check_node_name(self.name, self.simulated_name(MOST_SIMULATED))
        pool, by_name = pool or Pool(), {each.name: each for each in self.pools}
        free_names = (name for n in count(1) if (name := f"simulated{n if n > 1 else ''}") not in by_name)
        name = pool.name or next((each.name for each in self.pools if each.is_like(pool)), None) or next(free_names)
        before = by_name.get(name, replace(pool, name=name))
        # A name alone asks for more of the same.
        if not (before.is_like(pool) or pool.is_like(Pool())):
            if before.numbers:
                raise InputError(f"the pool {name} has nodes of another kind", remedy="Pick another name.")
            before = pool
        numbers = islice((number for number in count(1) if number not in taken), replicas)
        by_name[name] = replace(before, numbers=(*before.numbers, *numbers))
        return replace(self, pools=tuple(by_name.values()))

    def without_simulated(self, numbers: Iterable[int]) -> Self:
        gone = {*numbers}
        kept = (replace(pool, numbers=tuple(n for n in pool.numbers if n not in gone)) for pool in self.pools)
        return replace(self, pools=tuple(kept))

    @property
    def simulated(self) -> dict[int, Pool]:
        """The pool of each simulated node, by the node's number."""
        return {number: pool for pool in self.pools for number in pool.numbers}

    def simulated_name(self, number: int) -> str:
        return f"{self.name}-simulated-{number}"

    def simulated_number(self, name: str) -> int | None:
        """The number of the simulated node of a name, with or without the cluster's name in front."""
        found = re.fullmatch(rf"(?:{re.escape(self.name)}-)?simulated-([1-9][0-9]{{0,5}})", name)
        return int(found[1]) if found and int(found[1]) in self.simulated else None

    def with_host_ports(self, ports: Iterable[int]) -> Self:
        ports = tuple(dict.fromkeys([*self.host_ports, *ports]))
        for port in ports:
            if not isinstance(port, int) or not 0 < port < 65536:
                raise InputError(f"{port!r} is not a port")
            if port in _COMPONENT_PORTS:
                raise InputError(f"nodes use port {port} themselves", remedy="Move the host's service to another.")
        return replace(self, host_ports=ports)

    def node(self, name: str) -> NodeSpec:
        for node in self.nodes:
            if node.name in (name, f"{self.name}-{name}"):
                return node
        if self.simulated_number(name):
            raise InputError(f"{name} is simulated, so it has no processes and no files", remedy="Pick a real node.")
        names = ", ".join(node.name for node in self.nodes)
        if numbers := self.simulated:
            names += f", {self.simulated_name(min(numbers))} to {self.simulated_name(max(numbers))}"
        raise InputError(f"the cluster {self.name} has no node named {name}", remedy=f"Pick one of: {names}.")

    def variables(self) -> dict[str, str]:
        """The environment variables that describe the cluster to commands. The version must be exact by now."""
        return {
            "ANYKUBE_KUBERNETES": self.kubernetes,
            "ANYKUBE_KUBERNETES_MINOR": Version.parse(self.kubernetes).series,
            "ANYKUBE_RUNTIME_MODE": self.runtime_mode,
        }

    def learn_secrets(self) -> None:
        """From now on, the secrets among its variables and arguments are hidden."""
        processes = [process for node in self.nodes for process in node.processes]
        for process in processes:
            redaction.learn(process.env)
        for arguments in (*(each.args for each in processes), *(each.args for each in self.components.values())):
            redaction.learn_command(arguments)
        for patch in (*self.kubeadm_patches, *(patch for node in self.nodes for patch in node.kubeadm_patches)):
            redaction.learn_document(json.loads(patch.body))

    @property
    def oldest_minor(self) -> int:
        """The oldest minor among its nodes, whose versions must be exact by now."""
        return min(Version.parse(node.kubernetes or self.kubernetes).minor for node in self.nodes)

    @property
    def devices(self) -> list[str]:
        """The host's devices that any of its nodes gets."""
        return sorted({device.host_path for node in self.nodes for device in node.devices})

    def with_role(self, role: Role) -> list[NodeSpec]:
        return [node for node in self.nodes if node.role == role]

    def _with_node(self, node: NodeSpec) -> Self:
        if len(self.nodes) >= MOST_NODES:
            raise InputError(f"a cluster can have at most {MOST_NODES} nodes")
        check_size(node)
        if POOL_LABEL in node.labels or (self.pools and pools.KWOK_LABELS.items() <= node.labels.items()):
            raise InputError(f"the labels {POOL_LABEL} and type=kwok mark simulated nodes, and do not go on a real one")
        names = {each.name for each in self.nodes}
        numbers = {each.number for each in self.nodes}
        candidates = (f"{self.name}-{node.role}{index if index > 1 else ''}" for index in count(1))
        name = next(name for name in candidates if name not in names)
        _check_node_name(self.name, name)
        number = next(number for number in count() if number not in numbers)
        return replace(self, nodes=(*self.nodes, replace(node, name=name, number=number)))


def parse_runtime_mode(text: str) -> RuntimeMode:
    modes: tuple[RuntimeMode, ...] = get_args(RuntimeMode)
    for mode in modes:
        if mode == text.strip():
            return mode
    raise InputError(f"{text[:100]!r} is not a runtime mode", remedy=f"Use one of: {', '.join(modes)}.")


def parse_runtime_modes(text: str) -> tuple[RuntimeMode, ...]:
    return tuple(dict.fromkeys(map(parse_runtime_mode, text.split(","))))


def parse_addons(texts: Iterable[str]) -> tuple[AddonName, ...]:
    """The add-ons that some texts name, each of which may list several with commas."""
    known: dict[str, AddonName] = {name: name for name in get_args(AddonName)}
    names = [name.strip() for text in ([texts] if isinstance(texts, str) else texts) for name in str(text).split(",")]
    for name in names:
        if name not in known:
            from anykube.config.problems import quote, suggest

            raise InputError(f"there is no add-on {quote(name)}", remedy=suggest(name, known))
    return tuple(known[name] for name in names)


def check_size(node: NodeSpec) -> None:
    least_millicores, least_mebibytes = _SMALLEST.get(node.role, _SMALLEST_OTHERWISE)
    if node.millicores is not None and node.millicores < least_millicores:
        raise InputError(f"a {node.role} needs at least {least_millicores}m of CPU for its own components")
    if node.memory is not None and node.memory < least_mebibytes * 2**20:
        raise InputError(f"a {node.role} needs at least {least_mebibytes}Mi of memory, not {node.memory} bytes")


def _check_node_name(cluster: str, name: str) -> None:
    if excess := max(0, len(name) - _LONGEST_NODE_NAME):
        raise InputError(
            f"the cluster name {cluster!r} is too long",
            remedy=f"Keep it to {len(cluster) - excess} characters, so that its nodes' names fit.",
        )


def check_name(name: str) -> None:
    if len(name) > 100 or not re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", name):
        raise InputError(
            f"{name[:100]!r} cannot name a cluster",
            remedy="Use lower-case letters, digits, '-' and '.', and begin and end with a letter or digit.",
        )
