"""The formats that kind has dropped, which repositories still hold."""

from typing import Literal

from pydantic import Field

from anykube.config.kind_format import JsonPatch, Mount, PortOrAny, PublishedPort
from anykube.config.own_format import Replicas
from anykube.config.parts import Role
from anykube.config.shapes import Flag, Section

KIND_V1ALPHA3 = "kind.sigs.k8s.io/v1alpha3"
KIND_V1ALPHA2 = "kind.sigs.k8s.io/v1alpha2"
OLD_JSON_PATCHES = "kubeadmConfigPatchesJson6902"
OLD_SUBNETS = {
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
