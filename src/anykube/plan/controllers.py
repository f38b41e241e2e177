"""kube-controller-manager and kube-scheduler, which are started the same way."""

from dataclasses import replace

from anykube import goyaml
from anykube.plan import replacements, simulated
from anykube.plan.context import Context, installed
from anykube.plan.model import PKI, Certificate, Component, Kubeconfig, Stage, as_arguments, flag_name
from anykube.plan.network import API_PORT, url
from anykube.plan.patching.patcher import merge

LEADER_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
NODE_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
LEADERS = ("kube-controller-manager", "kube-scheduler")

_SCHEDULER_CONFIG = "/etc/kubernetes/scheduler-config.yaml"


def controller_manager(context: Context) -> Component:
    flags = {
        "cluster-name": context.cluster.name,
        # Pod subnets are not allocated here: the plan fixes those of our nodes, which are wired before they register.
        "cluster-cidr": ",".join(context.network.pod_subnets),
        "service-cluster-ip-range": ",".join(context.network.service_subnets),
        "controllers": "*,bootstrapsigner,tokencleaner",
        "use-service-account-credentials": "true",
        "service-account-private-key-file": f"{PKI}/sa.key",
        "root-ca-file": f"{PKI}/ca.crt",
        "client-ca-file": f"{PKI}/ca.crt",
        "requestheader-client-ca-file": f"{PKI}/front-proxy-ca.crt",
        "cluster-signing-cert-file": f"{PKI}/ca.crt",
        "cluster-signing-key-file": f"{PKI}/ca.key",
        # Each controller asks for its own credentials at the start, which takes seconds at the default rate.
        "kube-api-qps": "200",
        "kube-api-burst": "400",
        **simulated.client_flags(context.cluster),
        **simulated.monitor_flags(context.cluster),
    }
    if not context.highly_available:
        # If it asks for its lease before the API server can give it, it would not ask again for up to 4.4 s.
        flags["leader-elect-retry-period"] = "500ms"
    return _controller(context, "controller-manager", flags)


def scheduler(context: Context) -> Component:
    stock = _controller(context, "scheduler", simulated.client_flags(context.cluster))
    if not replacements.wanted(context.cluster, stock.name).config:
        return stock
    limit = {"clientConnection": simulated.RATE_LIMIT} if context.cluster.pools else {}
    defaults = {"leaderElection": {"leaderElect": True}, **limit}
    config = replacements.with_own_config(context, stock.name, defaults)
    # With a config, the scheduler passes over the flags that the config has fields for.
    own = replacements.wanted(context.cluster, stock.name).args
    named = next((each.partition("=")[2] for each in reversed(own) if flag_name(each) == "kubeconfig"), "")
    config = merge(config, {"clientConnection": {"kubeconfig": named or stock.credentials[0].path}})
    arguments = [argument for argument in stock.arguments if flag_name(argument) not in ("kubeconfig", "leader-elect")]
    return replace(
        stock, arguments=(*arguments, f"--config={_SCHEDULER_CONFIG}"), files={_SCHEDULER_CONFIG: goyaml.dump(config)}
    )


def leader_locks(minor: int) -> list[str]:
    """The paths of the objects in which the two note their leader. Until 1.20, each has Endpoints beside its Lease."""
    collections = [LEADER_LEASES]
    collections += ["/api/v1/namespaces/kube-system/endpoints"] if minor < 20 else []
    return [f"{each}/{name}" for each in collections for name in LEADERS]


def _controller(context: Context, short_name: str, own_flags: dict[str, str]) -> Component:
    name = f"kube-{short_name}"
    own_server = url(context.network.address_of(context.node), API_PORT)
    kubeconfig = Kubeconfig(f"/etc/kubernetes/{short_name}.conf", own_server, f"system:{name}")
    serving = Certificate(f"{PKI}/{short_name}", name, hosts=("localhost", "127.0.0.1"))
    flags = {
        "kubeconfig": kubeconfig.path,
        "authentication-kubeconfig": kubeconfig.path,
        "authorization-kubeconfig": kubeconfig.path,
        "bind-address": "127.0.0.1",
        "leader-elect": "true",
        # Or it would spend up to half a second on an RSA key of its own.
        "tls-cert-file": f"{serving.path}.crt",
        "tls-private-key-file": f"{serving.path}.key",
    }
    is_stock = not replacements.wanted(context.cluster, name).binary
    if is_stock and context.minor < (23 if short_name == "scheduler" else 22):
        # The port that served without authentication. The user's own binary may be too new to have the flag.
        flags["port"] = "0"
    # Started any sooner, it would only back off.
    return Component(
        name,
        installed("kubernetes", name),
        as_arguments(flags | own_flags),
        Stage.API_READY,
        credentials=(kubeconfig, serving),
    )
