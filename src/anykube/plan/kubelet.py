"""kubelet, on a node that shares its kernel and its disk with the host."""

from typing import Any

from anykube.plan import addresses, containerd, node_size, roles
from anykube.plan.context import Context, program
from anykube.plan.formats import as_yaml
from anykube.plan.model import PKI, Certificate, Component, Kubeconfig

HOST_WIDE_SYSCTLS = (
    "kernel/keys/root_maxbytes",
    "kernel/keys/root_maxkeys",
    "kernel/panic",
    "kernel/panic_on_oops",
    "vm/overcommit_memory",
    "vm/panic_on_oom",
)
"""kubelet writes these when it starts."""

_CONFIG = "/var/lib/kubelet/config.yaml"
_SERVING = "/var/lib/kubelet/pki/kubelet"
_MANIFESTS = "/etc/kubernetes/manifests"


def plan(context: Context) -> Component:
    name = context.node.name
    user, groups = f"system:node:{name}", ("system:nodes",)
    kubeconfig = Kubeconfig("/etc/kubernetes/kubelet.conf", context.api_server, user, groups)
    flags = {"config": _CONFIG, "kubeconfig": kubeconfig.path, "node-ip": context.address}
    config: dict[str, Any] = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": f"{PKI}/ca.crt"}},
        "tlsCertFile": f"{_SERVING}.crt",
        "tlsPrivateKeyFile": f"{_SERVING}.key",
        "clusterDNS": [addresses.DNS_SERVICE],
        "clusterDomain": addresses.DOMAIN,
        "staticPodPath": _MANIFESTS,
        "cgroupDriver": "cgroupfs",
        # The host's swap and free disk space are not the node's to judge.
        "failSwapOn": False,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"nodefs.available": "0%", "nodefs.inodesFree": "0%", "imagefs.available": "0%"},
    }

    if context.minor < 24:
        flags["container-runtime"] = "remote"
    if context.minor < 27:
        flags["container-runtime-endpoint"] = f"unix://{containerd.SOCKET}"
        # These report NotReady first and then wait a whole period. It is also their requests' time limit.
        config["nodeStatusUpdateFrequency"] = f"{min(10, max(1, context.host.timeout_factor)):g}s"
        # Unless this is set too, it follows the setting above.
        config["nodeStatusReportFrequency"] = "5m"
    else:
        config["containerRuntimeEndpoint"] = f"unix://{containerd.SOCKET}"
    if context.minor >= 35:
        config["failCgroupV1"] = False

    if context.host.rootless:
        config["featureGates"] = {"KubeletInUserNamespace": True}
    if reserved := node_size.reserved(context.node, context.host):
        config["systemReserved"] = reserved

    if taints := roles.taints(context):
        if context.minor < 23:
            flags["register-with-taints"] = ",".join(f"{key}=:NoSchedule" for key in taints)
        else:
            config["registerWithTaints"] = [{"key": key, "effect": "NoSchedule"} for key in taints]

    files = {_CONFIG: as_yaml(config), f"{_MANIFESTS}/.keep": ""}
    credentials = (kubeconfig, Certificate(_SERVING, user, groups, hosts=(name, context.address)))
    return Component("kubelet", program("kubernetes", "kubelet"), flags, files, credentials)
