"""Everything that a node's plan depends on."""

from collections.abc import Mapping
from dataclasses import dataclass

from anykube.config.spec import ClusterSpec, NodeSpec, Patch
from anykube.plan.host import Host
from anykube.plan.network import API_PORT, BRIDGE_PORT, Network, url
from anykube.plan.patching.kubeadm import ClusterSettings, NodeSettings
from anykube.plan.patching.patcher import Patcher
from anykube.settings import PACKAGES
from anykube.versions import Version

INSTALLED = {
    "kubernetes": "/usr/bin",
    "containerd": "/usr/local/bin",
    "runc": "/usr/local/sbin",
    "iptables": "/usr/bin",
    "nftables": "/usr/bin",
}
"""The packages whose programs are on a node's PATH, and where. These are the places that kind has them in."""


@dataclass(frozen=True)
class Context:
    """One node of one cluster on one host."""

    cluster: ClusterSpec
    node: NodeSpec
    version: Version
    host: Host
    feature_gates: dict[str, bool]
    settings: ClusterSettings
    node_settings: NodeSettings
    patcher: Patcher
    patch_files: Mapping[str, str]

    @property
    def minor(self) -> int:
        return self.version.minor

    @property
    def network(self) -> Network:
        return self.settings.network

    @property
    def address(self) -> str:
        """The node's address in the cluster's primary IP family."""
        return self.network.address_of(self.node, self.network.families[0])

    @property
    def all_addresses(self) -> list[str]:
        return [self.network.address_of(self.node, family) for family in self.network.node_families]

    @property
    def api_server(self) -> str:
        return url(self.network.address_of(api_endpoint(self.cluster)), API_PORT)

    @property
    def bridge(self) -> str | None:
        """Where the user's own programs reach the API, if not where stock ones do."""
        return url(self.network.gateway(), BRIDGE_PORT) if self.cluster.bridge else None

    @property
    def endpoint_slice_api(self) -> str:
        return f"discovery.k8s.io/{'v1' if self.minor >= 21 else 'v1beta1'}"

    @property
    def highly_available(self) -> bool:
        return len(self.cluster.with_role("control-plane")) > 1

    @property
    def config_patches(self) -> list[Patch]:
        """The patches to the configs of kubelet and kube-proxy.

        As in kind, the first control plane's patches reach every node. Unlike in kind, a node's own reach it too.
        """
        first = self.cluster.with_role("control-plane")[0]
        own = () if self.node == first else self.node.kubeadm_patches
        return [*self.cluster.kubeadm_patches, *first.kubeadm_patches, *own]


def api_endpoint(spec: ClusterSpec) -> NodeSpec:
    """The node at which clients reach the API."""
    return (spec.with_role("external-load-balancer") or spec.with_role("control-plane"))[0]


def etcd_members(spec: ClusterSpec) -> list[NodeSpec]:
    return spec.with_role("external-etcd") or spec.with_role("control-plane")


def program(package: str, name: str) -> str:
    """The path in a node of a package's program."""
    return f"{PACKAGES}/{package}/bin/{name}"


def installed(package: str, name: str) -> str:
    """The link to a package's program on a node's PATH. If the user replaces it, theirs is what runs."""
    return f"{INSTALLED[package]}/{name}"
