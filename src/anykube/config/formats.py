"""The formats of a cluster config: kind's v1alpha4, anykube/v1, which adds to it, and the two that kind has dropped.

A config is checked against the model of its own format, and then converted to anykube/v1, which can say all that the
others can. The fields' docstrings are the descriptions in the JSON Schema.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from anykube.config.documents import Document
from anykube.config.pools import parse_zones
from anykube.config.problems import quote, suggest
from anykube.config.shapes import Amount, Flag, Section, Text, Typed, describe, fit
from anykube.config.spec import MOST_NODES, AddonName, ComponentName, Role, RuntimeMode
from anykube.errors import InputError

ANYKUBE_V1 = "anykube/v1"
KIND_V1ALPHA4 = "kind.x-k8s.io/v1alpha4"
KIND_V1ALPHA3 = "kind.sigs.k8s.io/v1alpha3"
KIND_V1ALPHA2 = "kind.sigs.k8s.io/v1alpha2"


def _protocol(value: object) -> object:
    value = value.upper() or "TCP" if isinstance(value, str) else value
    if value == "SCTP":
        raise ValueError("SCTP ports cannot be published. Use TCP or UDP.")
    return value


def _only_ours(*fields: str) -> dict[str, str]:
    return dict.fromkeys(fields, "kind's format has no such field. Write `apiVersion: anykube/v1` to use it.")


Port = Annotated[int, Field(ge=1, le=65535), Typed]
PortOrAny = Annotated[int, Field(ge=-1, le=65535), Typed]
Protocol = Annotated[
    Literal["TCP", "UDP"],
    BeforeValidator(_protocol),
    WithJsonSchema({"type": "string", "pattern": "^([Tt][Cc][Pp]|[Uu][Dd][Pp])?$", "examples": ["TCP", "UDP"]}),
]


class Mount(Section):
    host_path: Text
    """A file or directory of the host. If relative, to this file in anykube/v1, and else to the working directory."""
    container_path: str
    """The absolute path at which it appears in the node."""
    read_only: Flag = False
    """Whether the node is kept from changing it."""
    selinux_relabel: Flag = False
    """Has no effect."""
    propagation: Literal["None", "HostToContainer", "Bidirectional"] = "None"
    """With HostToContainer, what the host mounts below it later appears in the node. Bidirectional does no more."""


class PublishedPort(Section):
    container_port: Port
    """The node's port."""
    host_port: PortOrAny = 0
    """The host's port. 0 and -1 stand for any free one."""
    listen_address: str = ""
    """The host's address: by default 0.0.0.0, or :: in an IPv6 cluster."""
    protocol: Protocol = "TCP"
    """TCP or UDP."""


class JsonPatch(Section):
    group: str = ""
    """The API group of the document to patch, such as kubeadm.k8s.io."""
    version: str = ""
    """Its API version, such as v1beta3."""
    kind: str
    """Its kind, such as ClusterConfiguration."""
    patch: str
    """A list of RFC 6902 operations, as YAML or JSON text."""


class KindNetwork(Section):
    refused: ClassVar[dict[str, str]] = _only_ours("networkPolicy", "sharedNetwork")

    ip_family: Literal["ipv4", "ipv6", "dual"] = "ipv4"
    """The IP families of nodes, pods and Services."""
    api_server_address: str = ""
    """The host's address at which the API is published: by default 127.0.0.1, or ::1 in an IPv6 cluster."""
    api_server_port: PortOrAny = 0
    """The host's port at which the API is published. 0 and -1 stand for any free one."""
    pod_subnet: str = ""
    """One CIDR for each family, joined by a comma: by default 10.244.0.0/16 and fd00:10:244::/56."""
    service_subnet: str = ""
    """One CIDR for each family, the primary one first: by default 10.96.0.0/16 and fd00:10:96::/112."""
    disable_default_cni: Flag = Field(default=False, alias="disableDefaultCNI")
    """Leave the pod network for you to install."""
    kube_proxy_mode: Literal["iptables", "ipvs", "nftables", "none"] = "iptables"
    """How kube-proxy routes Services. With none, it does not run."""
    dns_search: list[Text] | None = None
    """The nodes' DNS search domains: by default the host's."""


class Patched(Section):
    kubeadm_config_patches: list[str] = Field(default=[])
    """Merge patches, as YAML text, of kubeadm's, the kubelet's or kube-proxy's configuration."""
    kubeadm_json_patches: list[JsonPatch] = Field(default=[], alias="kubeadmConfigPatchesJSON6902")
    """JSON patches of the same documents. They apply after the merge patches."""


class KindNode(Patched):
    refused: ClassVar[dict[str, str]] = _only_ours("replicas", "resources", "kubernetes", "devices", "taints")

    role: Literal["control-plane", "worker"] = "control-plane"
    """What the node is for."""
    image: str = ""
    """A node image, such as kindest/node:v1.34.0. Only its tag counts: it is the node's Kubernetes version."""
    labels: dict[str, Text | None] = Field(default={})
    """Labels of the Node object."""
    extra_mounts: list[Mount] = Field(default=[])
    """Files and directories of the host that appear in the node."""
    extra_port_mappings: list[PublishedPort] = Field(default=[])
    """Ports of the node that are published on the host."""


class KindCluster(Patched):
    refused: ClassVar[dict[str, str]] = _only_ours(
        "kubernetes", "containerd", "controlPlane", "components", "hostPorts", "addons", "simulatedNodes"
    )

    name: Text = ""
    """The cluster's name, unless the command line gives one."""
    nodes: list[KindNode] = Field(default=[])
    """By default, one control plane."""
    networking: KindNetwork = Field(default_factory=KindNetwork)
    """Addresses, subnets and what routes them."""
    feature_gates: dict[str, Flag | None] = Field(default={})
    """Feature gates for every Kubernetes component."""
    runtime_config: dict[str, Text | None] = Field(default={})
    """APIs to turn on or off, as in the API server's --runtime-config."""
    containerd_config_patches: list[str] = Field(default=[])
    """Merge patches, as TOML text, of containerd's configuration."""
    containerd_json_patches: list[str] = Field(default=[], alias="containerdConfigPatchesJSON6902")
    """JSON patches of containerd's configuration, as JSON or YAML text. They apply after the merge patches."""


# What anykube/v1 adds to kind's format.


def _no_number(value: object) -> object:
    if isinstance(value, float):
        raise ValueError(f'a version is text, and {value} is a number. Write it in quotes, like "1.30".')
    return value


Selector = Annotated[str, BeforeValidator(_no_number), WithJsonSchema({"type": ["string", "number"]})]
Replicas = Annotated[int, Field(ge=1, le=MOST_NODES), Typed]


class Network(KindNetwork):
    refused: ClassVar[dict[str, str]] = {}

    network_policy: Flag = True
    """Whether NetworkPolicies are enforced. With false they are accepted and ignored."""
    shared_network: Text | None = None
    """The name of a network. Clusters that give the same name reach each other's nodes."""


class Resources(Section):
    cpu: Amount | None = None
    """The most CPU that the node may use, like 2 or 500m."""
    memory: Amount | None = None
    """The most memory that the node may use, like 2Gi."""


class Device(Section):
    host_path: str
    """A device of the host, such as /dev/kvm, or a directory of them, such as /dev/dri."""
    container_path: str | None = None
    """The path below /dev at which it appears in the node: by default the same."""


def _device(value: object) -> object:
    return {"hostPath": value} if isinstance(value, str) else value


class Component(Section):
    binary: Text | None = None
    """A program of the host that runs in place of the stock one."""
    config: Text | None = None
    """A configuration file: YAML for kube-scheduler, kubelet and kube-proxy, and TOML for containerd."""
    args: list[Text] = Field(default=[])
    """Further command-line arguments."""
    files: dict[str, Text] = Field(default={})
    """Absolute paths in the node, and the host's files or directories that appear there."""


class Process(Section):
    name: Text
    """Its name as a service of the node, and that of its log."""
    binary: Text
    """A program of the host."""
    args: list[Text] = Field(default=[])
    """Its arguments, in which $(NAME) stands for one of its variables."""
    env: dict[str, Text] = Field(default={})
    """Variables besides NODE_NAME, KUBECONFIG and ANYKUBE_RUNTIME_MODE."""
    files: dict[str, Text] = Field(default={})
    """Absolute paths in the node, and the host's files or directories that appear there."""
    cri_proxy: Text | None = None
    """The socket on which it serves CRI. In proxy mode, kubelet talks to this in place of containerd."""
    runtime_modes: list[RuntimeMode] | None = None
    """The modes in which it runs, if not all."""


class Taint(Section):
    key: Text
    """Its name."""
    value: Text = ""
    """Its value, if it has one."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    """What it does to pods that do not tolerate it."""


def _taint(value: object) -> object:
    if not isinstance(value, str):
        return value
    pair, colon, effect = value.rpartition(":")
    if not colon:
        raise ValueError(f"{quote(value)} is not a taint. Write KEY=VALUE:EFFECT or KEY:EFFECT.")
    key, _, content = pair.partition("=")
    return {"key": key, "value": content, "effect": effect}


def _zones(value: object) -> object:
    try:
        return list(parse_zones(value)) if type(value) is int else value
    except InputError as error:
        raise ValueError(str(error)) from None


Taints = list[Annotated[Taint, BeforeValidator(_taint, json_schema_input_type=Taint | str)]]


class Pool(Section):
    name: Text | None = None
    """Its name, which its nodes have as the label anykube.io/simulated-pool."""
    replicas: Annotated[int, Field(ge=0), Typed] = 1
    """How many nodes it has."""
    resources: dict[str, Amount] = Field(default={})
    """What each node has, like nvidia.com/gpu: 8. By default 32 CPUs, 256Gi of memory and room for 110 pods."""
    labels: dict[str, Text | None] = Field(default={})
    """Labels of each node."""
    taints: Taints = Field(default=[])
    """Taints of each node, besides kwok's own. Each is a mapping, or text like key=value:NoSchedule."""
    zones: Annotated[list[Text], BeforeValidator(_zones, json_schema_input_type=list[Text] | int), Typed] = Field(
        default=[]
    )
    """The zones that its nodes are dealt to in turn, or how many there are."""


class Node(KindNode):
    refused: ClassVar[dict[str, str]] = {"runtimeMode": "a mode is for the whole cluster. Move it to the top level."}

    role: Role = "control-plane"  # type: ignore[assignment]
    """What the node is for."""
    replicas: Replicas = 1
    """How many such nodes there are."""
    kubernetes: Selector | None = None
    """The node's Kubernetes version, if not the cluster's."""
    resources: Resources = Field(default_factory=Resources)
    """Limits on what the node may use."""
    processes: list[Process] = Field(default=[])
    """Agents that run from local binaries, and are restarted when they end."""
    substitutes: dict[str, Text | None] = Field(default={})
    """Files of /proc and /sys that the node and its pods get a plain copy of, each with its content or null."""
    devices: list[Annotated[Device, BeforeValidator(_device, json_schema_input_type=Device | str)]] = Field(default=[])
    """Devices of the host that the node and its pods may use. A path alone stands for `hostPath`."""
    taints: Taints = Field(default=[])
    """Taints that the node registers with. Each is a mapping, or text like key=value:NoSchedule."""


class Cluster(KindCluster):
    refused: ClassVar[dict[str, str]] = {"processes": "these belong to a node. Move them into `nodes`."}

    nodes: list[Node] = Field(default=[])  # type: ignore[assignment]
    """By default, one control plane."""
    networking: Network = Field(default_factory=Network)
    """Addresses, subnets and what routes them."""
    kubernetes: Selector = "stable"
    """The Kubernetes version: 1.34 for its newest patch, v1.34.1 for exactly that, or stable."""
    containerd: Selector | None = None
    """containerd's version: a series such as 2 or 1.7, or a release such as 2.1.4. By default 2 from 1.36, else 1.7."""
    runtime_mode: RuntimeMode | None = None
    """How a node agent hooks into the runtime. By default proxy if a process has `criProxy`, else standalone."""
    control_plane: Literal["processes", "pods"] | None = None
    """Whether the control plane and kube-proxy run as plain processes, or as pods."""
    components: dict[ComponentName, Component | None] = Field(default={})
    """Stock components to replace or adjust."""
    host_ports: list[Port] = Field(default=[])
    """Ports of the host's loopback that nodes and pods may reach."""
    addons: list[AddonName] = Field(default=[])
    """Add-ons to install, which work by the time that the cluster is ready."""
    simulated_nodes: list[Pool] = Field(default=[])
    """Pools of nodes that kwok simulates, beside the real ones."""
    bridge: Flag = False
    """Whether clients reach the API through the bridge, which serves the versions that this Kubernetes lacks."""


# The formats that kind has dropped, which repositories still hold.

OLD_JSON_PATCHES = "kubeadmConfigPatchesJson6902"
_OLD_SUBNETS = {
    "ipv4": {"serviceSubnet": "10.96.0.0/12"},
    "ipv6": {"podSubnet": "fd00:10:244::/64"},
}
"""The defaults that differ from today's."""


class _JsonPatch(JsonPatch):
    # They picked one of several documents of a kind, and there has only ever been one.
    name: str = Field(default="", exclude=True)
    namespace: str = Field(default="", exclude=True)


class _Patched(Section):
    kubeadm_config_patches: list[str] = Field(default=[])
    kubeadm_json_patches: list[_JsonPatch] = Field(
        default=[], alias="kubeadmConfigPatchesJson6902", serialization_alias="kubeadmConfigPatchesJSON6902"
    )


class _Network3(Section):
    ip_family: Literal["ipv4", "ipv6"] = "ipv4"
    api_server_address: str = ""
    api_server_port: PortOrAny = 0
    pod_subnet: str = ""
    service_subnet: str = ""
    disable_default_cni: Flag = Field(default=False, alias="disableDefaultCNI")


class _Node3(Section):
    role: Literal["control-plane", "worker"] = "control-plane"
    image: str = ""
    extra_mounts: list[Mount] = Field(default=[])
    extra_port_mappings: list[PublishedPort] = Field(default=[])


class Cluster3(_Patched):
    nodes: list[_Node3] = Field(default=[])
    networking: _Network3 = Field(default_factory=_Network3)


class _Node2(_Patched):
    role: Role = "control-plane"
    replicas: Replicas = 1
    image: str = ""
    extra_mounts: list[Mount] = Field(default=[])


class Config2(Section):
    nodes: list[_Node2] = Field(default=[])


@dataclass(frozen=True)
class Format:
    api_version: str
    kind: str
    model: type[Section]
    is_old: bool = False


FORMATS = {
    each.api_version: each
    for each in (
        Format(ANYKUBE_V1, "Cluster", Cluster),
        Format(KIND_V1ALPHA4, "Cluster", KindCluster),
        Format(KIND_V1ALPHA3, "Cluster", Cluster3, is_old=True),
        Format(KIND_V1ALPHA2, "Config", Config2, is_old=True),
    )
}


@dataclass(frozen=True)
class Config:
    document: Document
    format: Format
    cluster: Cluster


def read_config(document: Document) -> Config:
    """The config as anykube/v1. Problems are added to the document, and raised only if reading cannot go on."""
    format = _format_of(document)
    if format.api_version != ANYKUBE_V1:
        document.directory = Path.cwd()
    fields = fields_of(fit(document, format.model))
    if format.is_old:
        networking = fields.get("networking", {})
        fields["networking"] = _OLD_SUBNETS[networking.get("ipFamily", "ipv4")] | networking
    return Config(document, format, Cluster.model_validate(fields))


def fields_of(section: Section) -> dict[str, Any]:
    return section.model_dump(by_alias=True, exclude_defaults=True)


def _format_of(document: Document) -> Format:
    """The format that `apiVersion` and `kind` name. Both fields are taken out of the document."""
    root, problems = document.root, document.reading.problems
    if not isinstance(root.value, dict):
        problems.stop(root.place, f"a cluster config is a mapping, and this is {describe(root.value)}")
    fields = dict(root.value)
    version, kind = fields.pop("apiVersion", None), fields.pop("kind", None)
    document.root = replace(root, value=fields)
    if version is None or not isinstance(version.value, str):
        remedy = f"Begin with `apiVersion: {ANYKUBE_V1}` or `apiVersion: {KIND_V1ALPHA4}`."
        problems.stop((version or root).place, f"apiVersion is missing. {remedy}")
    if not (format := FORMATS.get(version.value)):
        problems.stop(version.place, f"unknown apiVersion {quote(version.value)}. {suggest(version.value, FORMATS)}")
    if kind is None or kind.value != format.kind:
        found = f", not {describe(kind.value)}" if kind else ""
        problems.add((kind or root).place, f"a cluster config in {format.api_version} has `kind: {format.kind}`{found}")
    if format.is_old:
        notice = f"{format.api_version} is an old format. `anykube config migrate` prints this config in today's."
        document.warnings.append(f"{version.place}: {notice}")
    return format
