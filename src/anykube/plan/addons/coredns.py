"""Cluster DNS, under the names that kubeadm gives it."""

from collections.abc import Sequence

from anykube.config.pools import POOL_LABEL
from anykube.plan import fast_start, workloads
from anykube.plan.context import Context, program
from anykube.plan.model import Addon, DnsProbe, Manifest, ProgramImage, Readiness, TcpProbe
from anykube.plan.network import API_PORT
from anykube.plan.patching.directory import patch_from_directory

# Not /coredns, where a mount would hide the program of a real image that a user puts in its place.
_PROGRAM = "/anykube/coredns"
_LABELS = {"k8s-app": "kube-dns"}
_METADATA = {"name": "coredns", "namespace": "kube-system"}
_PORTS = (("dns", 53, "UDP"), ("dns-tcp", 53, "TCP"), ("metrics", 9153, "TCP"))


def plan(first: Context, _nodes: Sequence[Context]) -> Addon | None:
    if "dns" in first.settings.disabled:
        return None
    network, is_early = first.network, fast_start.starts_pods_early(first)
    deployment = patch_from_directory("corednsdeployment", _deployment(first), first.patch_files, first.patcher)
    # An answer proves the node's kube-proxy, the routes and CoreDNS at once.
    name = f"kubernetes.default.svc.{network.domain}"
    resolves = DnsProbe("cluster DNS", network.dns_service, name, network.api_service)
    # An answer would prove this too, but an early pod goes to the API server directly.
    routed = [TcpProbe("the Service `kubernetes`", network.api_service, 443)] if is_early else []
    return Addon(
        objects=(*_objects(first), deployment),
        packages=("coredns",),
        images=(ProgramImage(_image(first), _PROGRAM, package=None if is_early else "coredns"),),
        roles=("control-plane",),
        readiness=Readiness("DNS", deployment, (resolves, *routed)),
        starts_early=is_early,
        away_from=_away_from,
    )


def _away_from(deployment: Manifest, node: str) -> Manifest:
    """The Deployment for while a node is upgraded. Its pods go to any other real node, so that DNS goes on."""
    template = deployment["spec"]["template"]
    pod = {key: value for key, value in template["spec"].items() if key != "nodeSelector"}
    rules = [
        {"key": "kubernetes.io/hostname", "operator": "NotIn", "values": [node]},
        {"key": POOL_LABEL, "operator": "DoesNotExist"},
    ]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": rules}]}}
    pod["affinity"] = {**pod.get("affinity", {}), "nodeAffinity": required}
    return {**deployment, "spec": {**deployment["spec"], "template": {**template, "spec": pod}}}


def _image(context: Context) -> str:
    """An early pod's image lacks the program. The other needs a name of its own, as a cluster may change its plan."""
    return "anykube.local/coredns:1" if fast_start.starts_pods_early(context) else "anykube.local/coredns:whole"


def _objects(context: Context) -> list[Manifest]:
    rules = [
        {"apiGroups": [""], "resources": ["endpoints", "services", "pods", "namespaces"], "verbs": ["list", "watch"]},
        {"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": ["list", "watch"]},
    ]
    if context.minor < 29:
        rules.append({"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]})
    title = "CoreDNS" if context.minor >= 21 else "KubeDNS"
    service = {
        "name": "kube-dns",
        "namespace": "kube-system",
        "labels": _LABELS | {"kubernetes.io/cluster-service": "true", "kubernetes.io/name": title},
        "annotations": {"prometheus.io/port": "9153", "prometheus.io/scrape": "true"},
    }
    return [
        *workloads.account("coredns", "system:coredns", rules),
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": _METADATA, "data": {"Corefile": _corefile(context)}},
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": service,
            "spec": {
                "clusterIP": context.network.dns_service,
                "selector": _LABELS,
                "ports": [
                    {"name": name, "port": port, "targetPort": port, "protocol": protocol}
                    for name, port, protocol in _PORTS
                ],
            },
        },
    ]


def _deployment(context: Context) -> Manifest:
    # Tools that expect kubeadm's pods count on two.
    replicas = 2 if context.highly_available or context.cluster.control_plane == "pods" else 1
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": replicas - 1}}
    template = {"metadata": {"labels": _LABELS}, "spec": fast_start.with_own_token(_pod(context), context)}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {**_METADATA, "labels": _LABELS},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": _LABELS},
            "strategy": strategy,
            "template": template,
        },
    }


def _corefile(context: Context) -> str:
    # No cache: it would go on denying a Service that a test has just made.
    return f"""\
.:53 {{
    errors
    health {{
        lameduck 5s
    }}
    ready
    kubernetes {context.network.domain} in-addr.arpa ip6.arpa {{
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }}
    prometheus :9153
    forward . /etc/resolv.conf
    reload
    loadbalance
}}
"""


def _pod(context: Context) -> Manifest:
    apart = {"labelSelector": {"matchLabels": _LABELS}, "topologyKey": "kubernetes.io/hostname"}
    preference = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}]}
    container: Manifest = {
        "name": "coredns",
        "image": _image(context),
        "imagePullPolicy": "IfNotPresent",
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"add": ["NET_BIND_SERVICE"], "drop": ["ALL" if context.minor >= 29 else "all"]},
        },
        "args": ["-conf", "/etc/coredns/Corefile"],
        "ports": [{"name": name, "containerPort": port, "protocol": protocol} for name, port, protocol in _PORTS],
        "volumeMounts": [{"name": "config-volume", "mountPath": "/etc/coredns", "readOnly": True}],
    }
    volumes: list[Manifest] = [
        {"name": "config-volume", "configMap": {"name": "coredns", "items": [{"key": "Corefile", "path": "Corefile"}]}}
    ]
    if fast_start.starts_pods_early(context):
        # Packing and unpacking 50 MB would cost the start a second of CPU, so its image lacks the program.
        container["volumeMounts"].append({"name": "program", "mountPath": _PROGRAM, "readOnly": True})
        volumes.append({"name": "program", "hostPath": {"path": program("coredns", "coredns")}})
        # It starts before the `kubernetes` Service exists.
        server = {"KUBERNETES_SERVICE_HOST": context.address, "KUBERNETES_SERVICE_PORT": str(API_PORT)}
        container["env"] = [{"name": name, "value": value} for name, value in server.items()]
    return {
        "serviceAccountName": "coredns",
        "priorityClassName": "system-cluster-critical",
        "dnsPolicy": "Default",
        **workloads.on_control_plane(context),
        "affinity": {"podAntiAffinity": preference},
        "containers": [container],
        "volumes": volumes,
    }
