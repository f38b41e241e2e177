"""The fields of kind's v1alpha4. Their docstrings are the descriptions in the JSON Schema."""

from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from anykube.config.shapes import Flag, Section, Text, Typed

KIND_V1ALPHA4 = "kind.x-k8s.io/v1alpha4"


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
    """A file or folder of the host. If relative, to this file in anykube/v1, and else to the working directory."""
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


class Network(Section):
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
    refused: ClassVar[dict[str, str]] = _only_ours("replicas", "resources", "kubernetes")

    role: Literal["control-plane", "worker"] = "control-plane"
    """What the node is for."""
    image: str = ""
    """A node image, such as kindest/node:v1.34.0. Only its tag counts: it is the node's Kubernetes version."""
    labels: dict[str, Text | None] = Field(default={})
    """Labels of the Node object."""
    extra_mounts: list[Mount] = Field(default=[])
    """Files and folders of the host that appear in the node."""
    extra_port_mappings: list[PublishedPort] = Field(default=[])
    """Ports of the node that are published on the host."""


class KindCluster(Patched):
    refused: ClassVar[dict[str, str]] = _only_ours("kubernetes", "controlPlane", "components", "hostPorts")

    name: Text = ""
    """The cluster's name, unless the command line gives one."""
    nodes: list[KindNode] = Field(default=[])
    """By default, one control plane."""
    networking: Network = Field(default_factory=Network)
    """Addresses, subnets and what routes them."""
    feature_gates: dict[str, Flag | None] = Field(default={})
    """Feature gates for every Kubernetes component."""
    runtime_config: dict[str, Text | None] = Field(default={})
    """APIs to turn on or off, as in the API server's --runtime-config."""
    containerd_config_patches: list[str] = Field(default=[])
    """Merge patches, as TOML text, of containerd's configuration."""
    containerd_json_patches: list[str] = Field(default=[], alias="containerdConfigPatchesJSON6902")
    """JSON patches of containerd's configuration, as JSON or YAML text. They apply after the merge patches."""
