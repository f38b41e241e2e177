"""Putting the components together into nodes, and the nodes into a cluster."""

from anykube.config.spec import ClusterSpec
from anykube.plan import (
    addresses,
    apiserver,
    containerd,
    controllers,
    coredns,
    etcd,
    images,
    kube_proxy,
    kubelet,
    node_size,
    roles,
    storage,
)
from anykube.plan.context import Context, Host
from anykube.plan.model import ADMIN, ADMIN_GROUPS, ClusterPlan, Kubeconfig, NodePlan
from anykube.sandbox.spec import PACKAGES
from anykube.versions import Version

_CONTROL_PLANE = (etcd.plan, apiserver.plan, controllers.controller_manager, controllers.scheduler)
_EVERY_NODE = (containerd.plan, kubelet.plan, kube_proxy.plan)
_CONTROL_PLANE_KEYS = ("ca.key", "front-proxy-ca.crt", "etcd/ca.crt", "sa.pub", "sa.key")
_CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
_PATH = (
    *("/usr/local/sbin", "/usr/local/bin"),
    # Before the host's folders, which may hold another containerd or runc.
    *(f"{PACKAGES}/{package}/bin" for package in ("kubernetes", "containerd", "runc", "iptables")),
    *("/usr/sbin", "/usr/bin", "/sbin", "/bin"),
)


def plan_cluster(spec: ClusterSpec, version: Version, host: Host) -> ClusterPlan:
    for node in spec.nodes:
        node_size.require_fits(node, host)
    contexts = [Context(spec, node, version, host) for node in spec.nodes]
    return ClusterPlan(tuple(map(_plan_node, contexts)), (*coredns.manifests(contexts[0]), storage.STORAGE_CLASS))


def hosts_file(spec: ClusterSpec) -> str:
    nodes = "".join(f"{addresses.of_node(node)} {node.name}\n" for node in spec.nodes)
    return f"127.0.0.1 localhost\n::1 localhost\n{addresses.GATEWAY} {addresses.HOST_NAME}\n{nodes}"


def _resolver_file(host: Host) -> str:
    search = f"search {' '.join(host.search_domains)}\n" if host.search_domains else ""
    return f"nameserver {addresses.RESOLVER}\n{search}" if host.egress else ""


def _plan_node(context: Context) -> NodePlan:
    controls = context.node.role == "control-plane"
    admin = Kubeconfig("/etc/kubernetes/admin.conf", context.api_server, ADMIN, ADMIN_GROUPS)
    environment = {"PATH": ":".join(_PATH), "HOME": "/root", "container": "anykube"}
    return NodePlan(
        spec=context.node,
        address=context.address,
        pod_subnet=addresses.pod_subnet(context.node),
        labels=roles.labels(context),
        components=tuple(plan(context) for plan in (*(_CONTROL_PLANE if controls else ()), *_EVERY_NODE)),
        files={"/etc/hosts": hosts_file(context.cluster), "/etc/resolv.conf": _resolver_file(context.host)},
        host_files={_CA_BUNDLE: context.host.ca_bundle} if context.host.ca_bundle else {},
        credentials=(admin,) if controls else (),
        cluster_keys=("ca.crt", *(_CONTROL_PLANE_KEYS if controls else ())),
        environment=environment | ({"KUBECONFIG": admin.path} if controls else {}),
        masked_sysctls=kubelet.HOST_WIDE_SYSCTLS,
        images=(images.PAUSE, *([images.COREDNS] if controls else []), images.TOOLBOX),
    )
