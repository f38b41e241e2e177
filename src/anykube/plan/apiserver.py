"""kube-apiserver, set up as kubeadm does it: Node and RBAC authorisation, and the aggregation layer."""

from anykube.plan import addresses
from anykube.plan.context import Context, program
from anykube.plan.model import PKI, Certificate, Component

_SERVICE_NAMES = (
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    f"kubernetes.default.svc.{addresses.DOMAIN}",
)


def plan(context: Context) -> Component:
    flags = {
        "advertise-address": context.address,
        "secure-port": str(addresses.API_PORT),
        "tls-cert-file": f"{PKI}/apiserver.crt",
        "tls-private-key-file": f"{PKI}/apiserver.key",
        "client-ca-file": f"{PKI}/ca.crt",
        "authorization-mode": "Node,RBAC",
        "enable-admission-plugins": "NodeRestriction",
        "enable-bootstrap-token-auth": "true",
        "allow-privileged": "true",
        "service-cluster-ip-range": str(addresses.SERVICES),
        "etcd-servers": "https://127.0.0.1:2379",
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
        "service-account-issuer": f"https://kubernetes.default.svc.{addresses.DOMAIN}",
        "service-account-key-file": f"{PKI}/sa.pub",
        "service-account-signing-key-file": f"{PKI}/sa.key",
    }
    if context.minor < 20:
        # Until 1.20, port 8080 served anybody with no authentication.
        flags["insecure-port"] = "0"

    hosts = (*_SERVICE_NAMES, addresses.API_SERVICE, context.node.name, context.address, "localhost", "127.0.0.1")
    credentials = (
        Certificate(f"{PKI}/apiserver", "kube-apiserver", hosts=hosts),
        Certificate(f"{PKI}/apiserver-kubelet-client", "kube-apiserver-kubelet-client", groups=("system:masters",)),
        Certificate(f"{PKI}/apiserver-etcd-client", "kube-apiserver-etcd-client", authority="etcd/ca"),
        Certificate(f"{PKI}/front-proxy-client", "front-proxy-client", authority="front-proxy-ca"),
    )
    return Component("kube-apiserver", program("kubernetes", "kube-apiserver"), flags, credentials=credentials)
