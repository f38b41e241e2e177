"""kube-apiserver, set up as kubeadm does it: Node and RBAC authorisation, and the aggregation layer.

Under `anykube test` it also keeps an audit log, which becomes evidence for `compat`.
"""

from dataclasses import replace

from anykube import goyaml
from anykube.plan import etcd, replacements
from anykube.plan.context import Context, api_endpoint, installed
from anykube.plan.model import (
    ADMIN,
    BULK_USER,
    CONTROLLERS_USER,
    KWOK_USER,
    PKI,
    BridgePlan,
    Certificate,
    Component,
    Stage,
    Volume,
    as_arguments,
    flag_name,
)
from anykube.plan.network import API_PORT, HOST_NAME, url
from anykube.plan.rbac import admin_groups

AUDIT_LOGS = "anykube-audit"
"""The directory of a control plane's /var/log that has the audit logs."""

_POLICY_FILE = "/etc/kubernetes/anykube-audit-policy.yaml"
# Reports pass over them anyway, and they call several times for each of what may be thousands of nodes.
_PER_NODE_CONTROLLERS = [f"system:serviceaccount:kube-system:{name}-controller" for name in ("node", "ttl")]
_RULES = [
    {"level": "None", "users": ["system:apiserver", CONTROLLERS_USER, KWOK_USER, BULK_USER]},
    # A test may ask for nothing but discovery or /metrics, and has then used its cluster all the same.
    {"level": "Metadata", "users": [ADMIN], "nonResourceURLs": ["*"]},
    {"level": "None", "nonResourceURLs": ["*"]},
    {"level": "Metadata"},
]


def plan(context: Context) -> Component:
    network, external = context.network, context.cluster.with_role("external-etcd")
    etcd_hosts = [context.network.address_of(node) for node in external] or ["127.0.0.1"]
    flags = {
        "advertise-address": context.address,
        "secure-port": str(API_PORT),
        "tls-cert-file": f"{PKI}/apiserver.crt",
        "tls-private-key-file": f"{PKI}/apiserver.key",
        "client-ca-file": f"{PKI}/ca.crt",
        "authorization-mode": "Node,RBAC",
        "enable-admission-plugins": "NodeRestriction",
        "enable-bootstrap-token-auth": "true",
        "allow-privileged": "true",
        "service-cluster-ip-range": ",".join(network.service_subnets),
        "etcd-servers": ",".join(url(host, 2379) for host in etcd_hosts),
        "etcd-cafile": f"{PKI}/etcd/ca.crt",
        "etcd-certfile": f"{PKI}/apiserver-etcd-client.crt",
        "etcd-keyfile": f"{PKI}/apiserver-etcd-client.key",
        "kubelet-client-certificate": f"{PKI}/apiserver-kubelet-client.crt",
        "kubelet-client-key": f"{PKI}/apiserver-kubelet-client.key",
        "kubelet-preferred-address-types": "InternalIP,ExternalIP,Hostname",
        "proxy-client-cert-file": f"{PKI}/front-proxy-client.crt",
        "proxy-client-key-file": f"{PKI}/front-proxy-client.key",
        "requestheader-allowed-names": "front-proxy-client",
        "requestheader-client-ca-file": f"{PKI}/front-proxy-ca.crt",
        "requestheader-extra-headers-prefix": "X-Remote-Extra-",
        "requestheader-group-headers": "X-Remote-Group",
        "requestheader-username-headers": "X-Remote-User",
        "service-account-issuer": f"https://kubernetes.default.svc.{network.domain}",
        "service-account-key-file": f"{PKI}/sa.pub",
        "service-account-signing-key-file": f"{PKI}/sa.key",
    }
    flags |= version_flags(context.minor)
    if context.network.families[0] == 6:
        flags["bind-address"] = "::"

    if context.cluster.bridge:
        # Or it would point the `kubernetes` Service at itself.
        flags["endpoint-reconciler-type"] = "none"

    credentials = (
        Certificate(f"{PKI}/apiserver", "kube-apiserver", hosts=_hosts(context), is_client=False),
        Certificate(f"{PKI}/apiserver-kubelet-client", "kube-apiserver-kubelet-client", admin_groups(context.cluster)),
        Certificate(
            f"{PKI}/apiserver-etcd-client",
            "kube-apiserver-etcd-client",
            etcd.client_groups(context),
            authority="etcd/ca",
        ),
        Certificate(f"{PKI}/front-proxy-client", "front-proxy-client", authority="front-proxy-ca"),
    )
    # It is the slowest to start, and it waits for etcd by itself.
    return Component(
        "kube-apiserver",
        installed("kubernetes", "kube-apiserver"),
        as_arguments(flags),
        Stage.BOOTED,
        credentials=credentials,
    )


def version_flags(minor: int) -> dict[str, str]:
    """The flags that a version needs however it is run."""
    # Until 1.20, port 8080 served anybody with no authentication.
    return {"insecure-port": "0"} if minor < 20 else {}


def admission_needs(minor: int, namespace: str) -> dict[str, str]:
    """The objects without which a namespace's first pod is refused or stuck: their paths, and a field of each."""
    needs = {f"/api/v1/namespaces/{namespace}/serviceaccounts/default": "secrets" if minor < 24 else "metadata"}
    return needs | ({f"/api/v1/namespaces/{namespace}/configmaps/kube-root-ca.crt": "data"} if minor >= 21 else {})


def bridge(context: Context) -> BridgePlan:
    """The API bridge stands in front of the server, on the gateway."""
    gateways = tuple(map(context.network.gateway, context.network.node_families))
    return BridgePlan(gateways, context.api_server, (*_hosts(context), *gateways, HOST_NAME))


def _hosts(context: Context) -> tuple[str, ...]:
    service = ("kubernetes", "kubernetes.default", "kubernetes.default.svc")
    endpoint = api_endpoint(context.cluster)
    names = (
        *(*service, f"{service[-1]}.{context.network.domain}", context.network.api_service),
        *(context.node.name, *context.all_addresses, endpoint.name, context.network.address_of(endpoint)),
        *("localhost", "127.0.0.1", context.cluster.networking.api_address, *context.settings.api_hosts),
    )
    return tuple(dict.fromkeys(names))


def record_calls(server: Component, context: Context) -> Component:
    """The server with our audit policy. It can have only one, so the user's own auditing is left as it is."""
    if not context.cluster.records_calls or any(flag_name(each).startswith("audit-") for each in server.arguments):
        return server
    directory = f"/var/log/{AUDIT_LOGS}"
    flags = {"audit-policy-file": _POLICY_FILE, "audit-log-path": f"{directory}/audit.log"}
    is_stock = not replacements.wanted(context.cluster, "kube-controller-manager").binary
    rules = [*([{"level": "None", "users": _PER_NODE_CONTROLLERS}] if is_stock else []), *_RULES]
    policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules}
    return replace(
        server.with_arguments(as_arguments(flags)),
        files=server.files | {_POLICY_FILE: goyaml.dump(policy)},
        volumes=(*server.volumes, Volume(directory, directory, create=True, name="anykube-audit")),
    )
