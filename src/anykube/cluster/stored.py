"""The form in which a cluster's record is stored, and the migration from each earlier form.

These types repeat the spec's on purpose. The code may rename or reshape its own types freely, whereas a change here is
a new schema: raise `SCHEMA`, add a migration, and add a record of the new schema to tests/cluster/records.
"""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

SCHEMA = 2
OBJECTS_OF_SCHEMA_1 = (
    *("ServiceAccount kube-system/coredns", "ConfigMap kube-system/coredns", "Deployment kube-system/coredns"),
    *("ClusterRole system:coredns", "ClusterRoleBinding system:coredns", "Service kube-system/kube-dns"),
    *("ServiceAccount kube-system/kube-proxy", "ConfigMap kube-system/kube-proxy", "DaemonSet kube-system/kube-proxy"),
    *("ClusterRoleBinding kubeadm:node-proxier", "StorageClass standard"),
    *("Endpoints default/kubernetes", "EndpointSlice default/kubernetes"),
)
"""The objects that a cluster of schema 1 was given, which its record does not list. They stay as they are."""


class Mount(Struct):
    host_path: str
    node_path: str
    read_only: bool
    follows_host: bool


class Device(Struct):
    host_path: str
    node_path: str


class PortMapping(Struct):
    node_port: int
    host_port: int
    address: str
    protocol: str


class Patch(Struct):
    origin: str
    body: str
    kind: str
    api_version: str


class Component(Struct):
    binary: str | None
    config: Patch | None
    args: list[str]
    files: dict[str, str]


class Process(Struct):
    name: str
    binary: str
    args: list[str]
    env: dict[str, str]
    files: dict[str, str]
    cri_proxy: str | None
    runtime_modes: list[str]


class Networking(Struct):
    node_subnets: list[str]
    pod_subnets: list[str]
    service_subnets: list[str]
    api_address: str
    api_port: int
    default_cni: bool
    proxy_mode: str
    dns_search: list[str] | None
    network_policy: bool = True
    shared_network: str | None = None
    block: int = 0


class Taint(Struct):
    key: str
    value: str
    effect: str


class Pool(Struct):
    name: str
    resources: dict[str, str]
    labels: dict[str, str]
    taints: list[Taint]
    zones: list[str]
    numbers: list[int]


class Node(Struct):
    role: str
    name: str
    number: int
    kubernetes: str | None
    millicores: int | None
    memory: int | None
    labels: dict[str, str]
    mounts: list[Mount]
    ports: list[PortMapping]
    kubeadm_patches: list[Patch]
    processes: list[Process]
    substitutes: dict[str, str | None]
    devices: tuple[Device, ...] = ()
    taints: tuple[Taint, ...] = ()


class Spec(Struct):
    name: str
    nodes: list[Node]
    kubernetes: str
    runtime_mode: str
    control_plane: str
    networking: Networking
    host_ports: list[int]
    feature_gates: dict[str, bool]
    runtime_config: dict[str, str]
    kubeadm_patches: list[Patch]
    containerd_patches: list[Patch]
    components: dict[str, Component]
    bridge: bool
    records_calls: bool
    fast_start: bool
    disposable: bool
    context_prefix: str
    containerd: str | None = None
    addons: tuple[str, ...] = ()
    pools: tuple[Pool, ...] = ()


class Host(Struct):
    timeout_factor: float
    rootless: bool
    overlay: bool
    millicores: int
    memory: int
    egress: bool
    search_domains: list[str]
    proxies: dict[str, str]
    ca_bundle: str | None
    registry_mirrors: dict[str, str]


class Network(Struct):
    node_subnets: list[str]
    pod_subnets: list[str]
    service_subnets: list[str]
    domain: str
    block: int = 0


class Package(Struct):
    version: str
    source: str
    root: str


class PublishedPort(Struct):
    node: str
    node_port: int
    host_port: int
    address: str
    protocol: str


class Standby(Struct):
    slot: str
    ingredients: dict[str, str]
    warnings: list[str]


class Record(Struct):
    """`id` and `kubeconfigs` keep their names and forms for good, since the supervisor of any release reads them."""

    id: str
    kubeconfigs: list[str]
    spec: Spec
    host: Host
    network: Network
    packages: dict[str, dict[str, Package]]
    data: str | None
    patch_files: dict[str, dict[str, str]]
    initialized: bool
    ports: dict[str, PublishedPort]
    objects: dict[str, str] | None
    standby: Standby | None
    cell: str | None = None
    upgraded_from: tuple[str, ...] = ()
    awaited_pods: tuple[str, ...] = ()


def migrated(fields: dict[str, Any], schema: int) -> dict[str, Any]:
    for older in range(schema, SCHEMA):
        fields = _MIGRATIONS[older](fields)
    return fields


def _from_schema_1(old: dict[str, Any]) -> dict[str, Any]:
    spec, packages = old["spec"], old["packages"]
    subnets = {"node_subnets": ["172.18.0.0/16", "fc00:f853:ccd:e793::/64"]}
    # All nodes had the same packages, except for Kubernetes itself.
    common = {name: package for name, package in packages.items() if "@" not in name}
    # Ports were kept in the spec's order, after the API server's.
    port_names = [
        f"{node['name']}:{port['node_port']}/{port['protocol']}@{port['address']}:{port['host_port']}"
        for node in spec["nodes"]
        for port in node["ports"]
    ]
    return {
        **old,
        "spec": {**spec, "networking": spec["networking"] | subnets, "fast_start": True, "disposable": False},
        "network": old["network"] | subnets,
        "packages": {
            node["name"]: common
            | {"kubernetes": packages.get(f"kubernetes@{node['kubernetes']}", common["kubernetes"])}
            for node in spec["nodes"]
        },
        "data": None if old["data"].endswith(f"/{spec['name']}/data") else old["data"],
        "ports": dict(zip(["api", *port_names], old["published"], strict=False)),
        "objects": None if old["initialized"] else {},
    }


_MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {1: _from_schema_1}
