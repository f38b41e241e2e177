"""Putting nodes and add-ons together into a cluster."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from anykube.config.spec import ClusterSpec, NodeSpec, PortMapping
from anykube.errors import InputError
from anykube.plan import addons, agents, apiserver, fast_start, kubelet, rbac, skew
from anykube.plan.addons import kube_proxy
from anykube.plan.context import Context, api_endpoint
from anykube.plan.host import Host
from anykube.plan.model import ClusterPlan, PortPlan
from anykube.plan.network import API_PORT, API_PORT_NAME, BRIDGE_PORT, Network
from anykube.plan.nodes import plan_node
from anykube.plan.patching import kubeadm
from anykube.plan.patching.patcher import Patcher
from anykube.versions import Version

DirectoryReader = Callable[[NodeSpec, str], Mapping[str, str]]
"""Gives the text of each file in one of a node's directories."""

_ONE_MINOR_PER_KUBEADM_API = (22, 35, 37)


def plan_cluster(
    spec: ClusterSpec, host: Host, read_directory: DirectoryReader = lambda _node, _path: {}
) -> ClusterPlan:
    """The plan of a cluster. `spec` must have exact versions."""
    patcher = Patcher()
    contexts = list(_contexts(spec, host, patcher, read_directory))
    first = next(context for context in contexts if context.node.role == "control-plane")
    installed = addons.plan_all(first, contexts)
    nodes = tuple(plan_node(context, installed.values()) for context in contexts)
    proxy_mode = kube_proxy.mode(first)
    _warn_of_unmatched(spec, patcher, first.minor)
    return ClusterPlan(
        nodes=nodes,
        addons=installed,
        network=first.network,
        ports=dict(_ports(spec, first.network)),
        proxy_mode=proxy_mode,
        containerd=spec.containerd,
        runs_pods=spec.networking.default_cni and proxy_mode != "none",
        admin_binding=rbac.admin_binding(spec),
        controllers_rights=rbac.controllers_rights(installed.values()),
        bridge=apiserver.bridge(first) if spec.bridge else None,
        fast_start=fast_start.plan(first, nodes[contexts.index(first)], installed.values()),
        unmatched_patches=patcher.unmatched,
        warnings=(
            *patcher.unmatched,
            *_unused_files(contexts, patcher),
            *patcher.warnings,
            *_skew(contexts, first),
            *agents.review(spec),
        ),
    )


def review(spec: ClusterSpec) -> list[str]:
    """A config's warnings, found without the network or the host. If it names no minor, they hold for every one."""
    host = Host(millicores=2**40, memory=2**60)
    verdicts: list[list[str]] = []
    errors: list[InputError] = []
    for fallback in _ONE_MINOR_PER_KUBEADM_API:

        def exact(selector: str, fallback: int = fallback) -> str:
            named = re.match(r"v?1\.([0-9]+)", selector)
            return str(Version(int(named[1]) if named else fallback, 0))

        try:
            verdicts.append(list(plan_cluster(with_exact_versions(spec, exact), host).warnings))
        except InputError as error:
            errors.append(error)
    if not verdicts:
        raise errors[-1]
    # A warning ends with what is particular to its version.
    common = set.intersection(*({warning.partition(", ")[0] for warning in verdict} for verdict in verdicts))
    return [warning for warning in verdicts[-1] if warning.partition(", ")[0] in common]


def with_exact_versions(spec: ClusterSpec, resolve: Callable[[str], str]) -> ClusterSpec:
    """The spec with each version selector resolved. The cluster's own version becomes its first control plane's."""
    exact = {selector: resolve(selector) for selector in {node.kubernetes or spec.kubernetes for node in spec.nodes}}
    nodes = tuple(replace(node, kubernetes=exact[node.kubernetes or spec.kubernetes]) for node in spec.nodes)
    version = next(node.kubernetes for node in nodes if node.role == "control-plane")
    return replace(spec, kubernetes=version or "", nodes=nodes)


def _contexts(spec: ClusterSpec, host: Host, patcher: Patcher, read_directory: DirectoryReader) -> Iterator[Context]:
    minor = Version.parse(spec.kubernetes).minor
    gates = dict(spec.feature_gates)
    if len(spec.networking.service_subnets) > 1:
        if minor < 20:
            raise InputError(f"dual stack needs Kubernetes 1.20 or newer, and this is {spec.kubernetes}")
        if minor < 21:
            gates["IPv6DualStack"] = True
    settings = kubeadm.cluster_settings(spec, minor, gates, patcher)
    for node in spec.nodes:
        kubelet.require_fits(node, host)
        version = Version.parse(node.kubernetes or spec.kubernetes)
        # A node without a kubelet matches no patch.
        own = kubeadm.node_settings(
            spec, node, version.minor, settings.network, patcher if node.runs_pods else Patcher()
        )
        files = read_directory(node, own.patch_directory) if own.patch_directory and node.runs_pods else {}
        yield Context(spec, node, version, host, gates, settings, own, patcher, files)


def _ports(spec: ClusterSpec, network: Network) -> Iterator[tuple[str, PortPlan]]:
    endpoint, api = api_endpoint(spec), PortMapping(API_PORT, spec.networking.api_port, spec.networking.api_address)
    target = (network.gateway(), BRIDGE_PORT) if spec.bridge else (network.address_of(endpoint), API_PORT)
    yield API_PORT_NAME, PortPlan(endpoint.name, api, target, also_inside=True)
    for node in spec.nodes:
        for port in node.ports:
            family = 6 if ":" in port.address else 4
            address = network.address_of(node, family if family in network.families else network.families[0])
            name = f"{node.name}:{port.node_port}/{port.protocol}@{port.address}:{port.host_port}"
            yield name, PortPlan(node.name, port, (address, port.node_port))


def _warn_of_unmatched(spec: ClusterSpec, patcher: Patcher, minor: int) -> None:
    for patch in dict.fromkeys(
        (*spec.kubeadm_patches, *(each for node in spec.nodes for each in node.kubeadm_patches))
    ):
        if patch not in patcher.matched:
            ours = kubeadm.api_version(minor)
            outdated = patch.api_version.startswith("kubeadm.") and patch.api_version != ours
            why = f"it is for {patch.api_version} and 1.{minor} has {ours}" if outdated else "no node reads it"
            patcher.warn_of_unmatched(patch, patch.kind, why)


def _unused_files(contexts: list[Context], patcher: Patcher) -> Iterator[str]:
    for name in sorted({name for context in contexts for name in context.patch_files} - patcher.used_files):
        why = "kubeadm reads only TARGET[SUFFIX][+TYPE].yaml or .json, for a target that the node has"
        yield f"the patch file {name} has no effect: {why}"


def _skew(contexts: list[Context], first: Context) -> Iterator[str]:
    for context in contexts:
        if context.node.runs_pods and not skew.is_supported(context.version, first.version):
            yield f"{context.node.name} runs {context.version}, which is not supported beside {first.version}"
