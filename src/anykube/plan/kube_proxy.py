"""kube-proxy, kept away from the settings that all network namespaces share."""

from anykube.plan import addresses
from anykube.plan.context import Context, program
from anykube.plan.formats import as_yaml
from anykube.plan.model import Component, Kubeconfig

_CONFIG = "/var/lib/kube-proxy/config.conf"


def plan(context: Context) -> Component:
    kubeconfig = Kubeconfig("/var/lib/kube-proxy/kubeconfig.conf", context.api_server, "system:kube-proxy")
    config = {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": kubeconfig.path},
        "clusterCIDR": str(addresses.PODS),
        "mode": "iptables",
        "iptables": {"minSyncPeriod": "100ms"},
        # Zero means "leave as it is".
        "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
        "oomScoreAdj": 0,
    }
    files = {_CONFIG: as_yaml(config)}
    return Component("kube-proxy", program("kubernetes", "kube-proxy"), {"config": _CONFIG}, files, (kubeconfig,))
