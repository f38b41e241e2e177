"""kube-proxy, as a process or a DaemonSet, kept away from the settings that all network namespaces share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from anykube import goyaml
from anykube.errors import InputError
from anykube.plan import images, rbac, replacements, simulated
from anykube.plan.context import Context, installed
from anykube.plan.model import Addon, Component, Kubeconfig, Manifest, Stage
from anykube.settings import PACKAGES

_DIRECTORY = "/var/lib/kube-proxy"
_CONFIG = f"{_DIRECTORY}/config.conf"
_KUBECONFIG = f"{_DIRECTORY}/kubeconfig.conf"
_METADATA = {"name": "kube-proxy", "namespace": "kube-system"}
_LABELS = {"k8s-app": "kube-proxy"}
_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount"


def plan(first: Context, nodes: Sequence[Context]) -> Addon | None:
    if (chosen := mode(first)) == "none":
        return None
    tools: tuple[str, ...] = ("nftables",) if chosen in ("ipvs", "nftables") else ()
    mounts = tuple(replacements.mounts(first.cluster, "kube-proxy"))
    config_map = _config_map(first)
    needs = (*_account(), config_map)
    readers = rbac.readers(config_map, "kube-proxy", rbac.BOOTSTRAPPERS)
    if first.cluster.control_plane == "processes":
        processes = {each.node.name: _component(each) for each in nodes if each.node.runs_pods}
        return Addon(records=(*needs, *readers), packages=tools, mounts=mounts, processes=processes)
    tools = ("iptables", *tools)
    image = replace(replacements.image_of("kube-proxy", first), extra_packages=tools)
    return Addon(objects=(*needs, _daemon_set(first)), records=readers, packages=tools, images=(image,), mounts=mounts)


def mode(context: Context) -> str:
    """The proxy mode after the config's patches, or `none`."""
    skipped = "proxy" in context.settings.disabled or "kube-proxy" in context.node_settings.skipped_addons
    if skipped or context.cluster.networking.proxy_mode == "none":
        return "none"
    return str(_config(context).get("mode") or "iptables")


def _component(context: Context) -> Component:
    stock = Component(
        "kube-proxy",
        installed("kubernetes", "kube-proxy"),
        (f"--config={_CONFIG}",),
        # It backs off for seconds if it does not find its Node.
        waits_for=Stage.REGISTERED,
        files={_CONFIG: goyaml.dump(_config(context))},
        credentials=(Kubeconfig(_KUBECONFIG, context.api_server, "system:kube-proxy"),),
    )
    return replacements.adjust(stock, context)


def _account() -> tuple[Manifest, Manifest]:
    binding = rbac.cluster_binding(
        "kubeadm:node-proxier", "system:node-proxier", {"kind": "ServiceAccount", **_METADATA}
    )
    return {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": _METADATA}, binding


def _config_map(context: Context) -> Manifest:
    data = {"config.conf": goyaml.dump(_config(context)), "kubeconfig.conf": goyaml.dump(_pod_kubeconfig(context))}
    metadata = {**_METADATA, "labels": {"app": "kube-proxy"}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def _daemon_set(context: Context) -> Manifest:
    component = _component(context)
    files = {f"file-{number}": volume for number, volume in enumerate(component.volumes)}
    tools = ":".join(f"{PACKAGES}/{package}/bin" for package in ("iptables", "nftables"))
    container = {
        "name": "kube-proxy",
        "image": images.of_component("kube-proxy", context.version),
        "imagePullPolicy": "IfNotPresent",
        "command": ["/usr/local/bin/kube-proxy", *component.arguments, "--hostname-override=$(NODE_NAME)"],
        "env": [
            {"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
            {"name": "PATH", "value": f"{tools}:/usr/local/bin:/bin"},
        ],
        "securityContext": {"privileged": True},
        "volumeMounts": [
            {"name": "kube-proxy", "mountPath": _DIRECTORY},
            {"name": "xtables-lock", "mountPath": "/run/xtables.lock"},
            {"name": "lib-modules", "mountPath": "/lib/modules", "readOnly": True},
            *({"name": name, "mountPath": volume.own_path} for name, volume in files.items()),
        ],
    }
    critical = [{"key": "CriticalAddonsOnly", "operator": "Exists"}] if context.minor < 22 else []
    pod = {
        "serviceAccountName": "kube-proxy",
        "hostNetwork": True,
        "priorityClassName": "system-node-critical",
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [*critical, {"operator": "Exists"}],
        **simulated.kept_off(context.cluster),
        "containers": [container],
        "volumes": [
            {"name": "kube-proxy", "configMap": {"name": "kube-proxy"}},
            {"name": "xtables-lock", "hostPath": {"path": "/run/xtables.lock", "type": "FileOrCreate"}},
            {"name": "lib-modules", "hostPath": {"path": "/lib/modules"}},
            *({"name": name, "hostPath": {"path": volume.node_path}} for name, volume in files.items()),
        ],
    }
    spec = {
        "selector": {"matchLabels": _LABELS},
        "updateStrategy": {"type": "RollingUpdate"},
        "template": {"metadata": {"labels": _LABELS}, "spec": pod},
    }
    return {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {**_METADATA, "labels": _LABELS}, "spec": spec}


def _config(context: Context) -> dict[str, Any]:
    config: dict[str, Any] = {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "bindAddress": "::" if context.network.families[0] == 6 else "0.0.0.0",
        "clientConnection": {"kubeconfig": _KUBECONFIG},
        "clusterCIDR": ",".join(context.network.pod_subnets),
        "mode": context.cluster.networking.proxy_mode,
        "iptables": {"minSyncPeriod": "100ms"},
        # Zero means "leave as it is". Newer kernels refuse the write: https://github.com/kubernetes-sigs/kind/issues/2240
        "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
        "oomScoreAdj": 0,
    }
    if context.feature_gates:
        config["featureGates"] = context.feature_gates
    config = context.patcher.apply(config, context.config_patches)
    config = replacements.with_own_config(context, "kube-proxy", config)

    if not isinstance(config.get("conntrack"), dict):
        raise InputError(
            "a patch takes conntrack out of KubeProxyConfiguration", remedy="Its defaults change the host."
        )
    config["conntrack"].setdefault("maxPerCore", None)
    what, why = "KubeProxyConfiguration.conntrack.maxPerCore", "it would change the host's table"
    context.patcher.insist(config["conntrack"], "maxPerCore", 0, what=what, why=why)
    if config.get("mode") == "nftables":
        if context.minor < 29:
            raise InputError(
                f"kube-proxy's nftables mode needs Kubernetes 1.29 or newer, and this is {context.version}"
            )
        if context.minor < 31:
            config["featureGates"] = {"NFTablesProxyMode": True, **config.get("featureGates", {})}
    return config


def _pod_kubeconfig(context: Context) -> dict[str, Any]:
    cluster = {"server": context.api_server, "certificate-authority": f"{_TOKEN}/ca.crt"}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "default", "cluster": cluster}],
        "users": [{"name": "default", "user": {"tokenFile": f"{_TOKEN}/token"}}],
        "contexts": [{"name": "default", "context": {"cluster": "default", "namespace": "default", "user": "default"}}],
        "current-context": "default",
    }
