"""kube-controller-manager and kube-scheduler, which are started the same way."""

from anykube.plan import addresses
from anykube.plan.context import Context, program
from anykube.plan.model import PKI, Component, Kubeconfig


def controller_manager(context: Context) -> Component:
    flags = {
        "cluster-name": context.cluster.name,
        # Pod subnets are not allocated here: the plan fixes them, so that nodes are wired before they register.
        "cluster-cidr": str(addresses.PODS),
        "service-cluster-ip-range": str(addresses.SERVICES),
        "controllers": "*,bootstrapsigner,tokencleaner",
        "use-service-account-credentials": "true",
        "service-account-private-key-file": f"{PKI}/sa.key",
        "root-ca-file": f"{PKI}/ca.crt",
        "client-ca-file": f"{PKI}/ca.crt",
        "requestheader-client-ca-file": f"{PKI}/front-proxy-ca.crt",
        "cluster-signing-cert-file": f"{PKI}/ca.crt",
        "cluster-signing-key-file": f"{PKI}/ca.key",
        "enable-hostpath-provisioner": "true",
        # Each controller asks for its own credentials at the start, which takes seconds at the default rate.
        "kube-api-qps": "200",
        "kube-api-burst": "400",
        # A node that has turned Ready keeps its taint until the next pass.
        "node-monitor-period": "500ms",
    }
    return _controller(context, "controller-manager", flags)


def scheduler(context: Context) -> Component:
    return _controller(context, "scheduler", {})


def _controller(context: Context, short_name: str, own_flags: dict[str, str]) -> Component:
    name = f"kube-{short_name}"
    kubeconfig = Kubeconfig(f"/etc/kubernetes/{short_name}.conf", context.api_server, f"system:{name}")
    flags = {
        "kubeconfig": kubeconfig.path,
        "authentication-kubeconfig": kubeconfig.path,
        "authorization-kubeconfig": kubeconfig.path,
        "bind-address": "127.0.0.1",
        "leader-elect": "false",
    }
    if context.minor < (23 if short_name == "scheduler" else 22):
        # The port that served without authentication.
        flags["port"] = "0"
    return Component(name, program("kubernetes", name), flags | own_flags, credentials=(kubeconfig,))
