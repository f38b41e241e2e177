"""The fast start's plan: which clusters may take shortcuts while their API server starts, and with which objects.

Nothing here changes what the server or a controller does. An add-on's Deployment adopts the ReplicaSet that was made
early, which adopts the pod, and the scheduler places that as usual.
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator

from anykube.plan import rbac, replacements
from anykube.plan.addons import kube_proxy
from anykube.plan.context import Context, etcd_members
from anykube.plan.model import Addon, FastStartPlan, Manifest, NodePlan, flag_name
from anykube.plan.network import API_PORT, IPTABLES_OF, url

# The letters of Kubernetes' own generated names.
_LETTERS = "bcdfghjklmnpqrstvwxz2456789"


def plan(first: Context, node: NodePlan, addons: Collection[Addon]) -> FastStartPlan:
    early = tuple(manifest for addon in addons if addon.starts_early for manifest in _early_objects(addon))
    spec = first.cluster
    if not spec.fast_start:
        return FastStartPlan()
    has_pods = spec.control_plane == "pods" and not first.highly_available
    is_stock = "kube-controller-manager" not in spec.components and not first.patch_files
    is_routed = has_pods and spec.networking.default_cni and kube_proxy.mode(first) != "none" and not spec.bridge
    return FastStartPlan(
        roles_key=_roles_key(first, node),
        early_objects=early,
        pauses_static_pod=has_pods and is_stock,
        api_route=_api_route(first) if is_routed else (),
        kubelet_rights=_kubelet_rights(addons) if early or is_routed else (),
    )


def starts_pods_early(context: Context) -> bool:
    spec = context.cluster
    # Until 1.20, nothing keeps the ConfigMap from which an early pod takes the cluster's CA.
    plain = context.minor >= 20 and spec.control_plane == "processes" and spec.networking.default_cni
    stock = not spec.components.keys() & {"kube-scheduler", "kube-controller-manager"}
    # An early pod has a hostPath and variables that a policy or a patch would not expect.
    unguarded = not context.patch_files and not any("admission" in flag for flag in _server_flags(context))
    return spec.fast_start and plain and stock and unguarded and not context.highly_available and not spec.bridge


def with_own_token(pod: Manifest, context: Context) -> Manifest:
    """The spec of an early pod, which mounts its token itself if the server would not.

    Until 1.22, the server refuses to mount one while the account has no Secret from the controller manager.
    """
    if context.minor >= 22 or not starts_pods_early(context):
        return pod
    namespace = {"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}
    sources = [
        {"serviceAccountToken": {"path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt"}},
        {"downwardAPI": {"items": [namespace]}},
    ]
    mount = {"name": "token", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": True}
    return pod | {
        "automountServiceAccountToken": False,
        "containers": [each | {"volumeMounts": [*each["volumeMounts"], mount]} for each in pod["containers"]],
        "volumes": [*pod["volumes"], {"name": "token", "projected": {"sources": sources}}],
    }


def _api_route(context: Context) -> tuple[str, ...]:
    program, server = IPTABLES_OF[context.network.families[0]], url(context.address, API_PORT)
    match = ("PREROUTING", "-d", context.network.api_service, "-p", "tcp", "--dport", "443")
    return (program, *match, "-j", "DNAT", "--to-destination", server.removeprefix("https://"))


def _kubelet_rights(addons: Iterable[Addon]) -> tuple[Manifest, ...]:
    """A kubelet may hear of a new pod before the node authorizer does, and would then back off for over a second."""
    name, kubelets = "anykube:fast-start", {"kind": "Group", "name": "system:nodes"}
    config_maps = (each["metadata"] for addon in addons for each in addon.objects if each["kind"] == "ConfigMap")
    names = ["kube-root-ca.crt", *(each["name"] for each in config_maps if each["namespace"] == "kube-system")]
    rule = {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": names, "verbs": ["get", "list", "watch"]}
    return rbac.role(name, "kube-system", rule), rbac.binding(name, "kube-system", name, kubelets)


def _early_objects(addon: Addon) -> Iterator[Manifest]:
    for manifest in addon.objects:
        if manifest["kind"] == "Deployment":
            yield from _replica_set_and_pod(manifest)
        elif manifest["kind"] != "Service":  # The server cannot give out a Service's address yet.
            yield manifest


def _roles_key(context: Context, node: NodePlan) -> str | None:
    """A digest of all that decides the default roles, for a stock server with a stock etcd of its own."""
    spec, components = context.cluster, {each.name: each for each in node.components}
    if etcd_members(spec) != [context.node]:
        return None
    if spec.components.keys() & {"etcd", "kube-apiserver"} or context.patch_files:
        return None
    etcd = context.settings.extras["etcd"]
    stores_otherwise = any(flag.startswith(("etcd-", "encryption-", "storage-")) for flag in _server_flags(context))
    if etcd.arguments or etcd.environment or stores_otherwise:
        return None
    server = components["kube-apiserver"]
    return hashlib.sha256(json.dumps([server.arguments, server.environment]).encode()).hexdigest()[:16]


def _server_flags(context: Context) -> list[str]:
    """The names of the flags that the user has given kube-apiserver."""
    own = replacements.wanted(context.cluster, "kube-apiserver").args
    return [*map(flag_name, (*context.settings.extras["kube-apiserver"].arguments, *own))]


def _replica_set_and_pod(deployment: Manifest) -> tuple[Manifest, Manifest]:
    """What a Deployment's controllers would make of it."""
    spec, namespace = deployment["spec"], deployment["metadata"]["namespace"]
    digest = hashlib.sha256(json.dumps(spec["template"], sort_keys=True).encode()).digest()
    letters = "".join(_LETTERS[byte % len(_LETTERS)] for byte in digest)
    name, mark = f"{deployment['metadata']['name']}-{letters[:10]}", {"pod-template-hash": letters[:10]}
    metadata = {"labels": spec["template"]["metadata"]["labels"] | mark}
    replica_set = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": {"name": name, "namespace": namespace, "labels": metadata["labels"]},
        "spec": {
            "replicas": spec["replicas"],
            "selector": {"matchLabels": metadata["labels"]},
            "template": {**spec["template"], "metadata": metadata},
        },
    }
    names = {"name": f"{name}-{letters[10:15]}", "generateName": f"{name}-", "namespace": namespace}
    return replica_set, {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata | names,
        "spec": spec["template"]["spec"],
    }
