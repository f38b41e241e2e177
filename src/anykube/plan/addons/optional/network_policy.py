"""kube-router's firewall on every node, which enforces NetworkPolicy. `policy_watch` has it installed on demand."""

from collections.abc import Sequence
from pathlib import Path

from anykube import settings
from anykube.plan import simulated, workloads
from anykube.plan.context import Context, api_endpoint
from anykube.plan.model import Addon, Manifest, ProgramImage, Readiness, as_arguments
from anykube.plan.network import API_PORT

SUMMARY = "Enforcement of NetworkPolicy from the start. Without it, the first policy installs it"
OLDEST = 21  # kube-router 2 watches EndpointSlice v1, even as a firewall.
NEEDS = ()

NAME = "kube-router"
_IMAGE = f"anykube.local/{NAME}:1"
_LABELS = {"k8s-app": NAME}
_TOOLS = ("iptables", "nftables")  # The second has ipset.
PACKAGES = (NAME, *_TOOLS)
_READINESS_PORT = 20244


def plan(first: Context, _nodes: Sequence[Context]) -> Addon:
    template = {"metadata": {"labels": _LABELS}, "spec": _pod(first)}
    daemon_set = {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": NAME, "namespace": workloads.NAMESPACE, "labels": _LABELS},
        "spec": {"selector": {"matchLabels": _LABELS}, "template": template},
    }
    watched = {
        "": ["endpoints", "namespaces", "nodes", "pods", "services"],
        "discovery.k8s.io": ["endpointslices"],
        "networking.k8s.io": ["networkpolicies"],
    }
    rules = [
        {"apiGroups": [group], "resources": resources, "verbs": ["get", "list", "watch"]}
        for group, resources in watched.items()
    ]
    return Addon(
        objects=(*workloads.account(NAME, NAME, rules), daemon_set),
        packages=PACKAGES,
        images=(ProgramImage(_IMAGE, f"/usr/local/bin/{NAME}", package=NAME, extra_packages=_TOOLS),),
        readiness=Readiness(NAME, daemon_set),
    )


def _pod(context: Context) -> Manifest:
    network = context.network
    flags = {
        "run-firewall": "true",
        **dict.fromkeys(("run-router", "run-service-proxy", "enable-cni"), "false"),
        **{f"enable-ipv{family}": str(family in network.families).lower() for family in (4, 6)},
        "service-cluster-ip-range": ",".join(network.service_subnets),
        "health-port": "0",
    }
    environment = {
        "PATH": ":".join([*(f"{settings.PACKAGES}/{package}/bin" for package in _TOOLS), "/usr/local/bin", "/bin"]),
        "READINESS_ADDRESS": f"127.0.0.1:{_READINESS_PORT}",
        # Not through the Service, which needs a kube-proxy.
        "KUBERNETES_SERVICE_HOST": network.address_of(api_endpoint(context.cluster)),
        "KUBERNETES_SERVICE_PORT": str(API_PORT),
    }
    container = {
        "name": NAME,
        "image": _IMAGE,
        "command": ["sh", "-c", Path(__file__).with_suffix(".sh").read_text(), NAME],
        "args": list(as_arguments(flags)),
        "env": [
            {"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
            *({"name": name, "value": value} for name, value in environment.items()),
        ],
        "securityContext": {"capabilities": {"add": ["NET_ADMIN", "NET_RAW"]}},
        # An exec probe would cost each node a run of runc every second.
        "readinessProbe": {
            "httpGet": {"host": "127.0.0.1", "port": _READINESS_PORT, "path": "/synced"},
            "periodSeconds": 1,
            "timeoutSeconds": 5,
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    return {
        "serviceAccountName": NAME,
        "hostNetwork": True,
        "priorityClassName": "system-node-critical",
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [{"operator": "Exists"}],
        **simulated.kept_off(context.cluster),
        "containers": [container],
    }
