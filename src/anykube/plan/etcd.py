"""etcd, with kubeadm's certificates."""

from anykube.plan import replacements
from anykube.plan.context import Context, etcd_members, program
from anykube.plan.model import MASTERS, PKI, Certificate, Component, Stage, Volume, as_arguments, flag_name

HEALTH = ("127.0.0.1", 2381)

_QUICK_ELECTION = {"heartbeat-interval": "20", "election-timeout": "100"}


def plan(context: Context) -> Component:
    name, address = context.node.name, context.network.address_of(context.node)
    members = [f"{node.name}=https://{context.network.address_of(node)}:2380" for node in etcd_members(context.cluster)]
    data = context.settings.etcd_data
    hosts = (name, "localhost", address, "127.0.0.1", "::1")
    flags = {
        "name": name,
        "data-dir": data,
        "listen-client-urls": f"https://127.0.0.1:2379,https://{address}:2379",
        "advertise-client-urls": f"https://{address}:2379",
        "listen-peer-urls": f"https://{address}:2380",
        "initial-advertise-peer-urls": f"https://{address}:2380",
        "initial-cluster": ",".join(members),
        "listen-metrics-urls": "http://{}:{}".format(*HEALTH),
        "cert-file": f"{PKI}/etcd/server.crt",
        "key-file": f"{PKI}/etcd/server.key",
        "client-cert-auth": "true",
        "trusted-ca-file": f"{PKI}/etcd/ca.crt",
        "peer-cert-file": f"{PKI}/etcd/peer.crt",
        "peer-key-file": f"{PKI}/etcd/peer.key",
        "peer-client-cert-auth": "true",
        "peer-trusted-ca-file": f"{PKI}/etcd/ca.crt",
        "snapshot-count": "10000",
    }
    # From 1.34, a cluster may have etcd 3.5 or a newer one, and they have different names for it.
    if 25 <= context.minor < 34 and not replacements.wanted(context.cluster, "etcd").binary:
        flags["experimental-watch-progress-notify-interval"] = "5s"
    if context.cluster.disposable:
        # Only a crash of the host can lose the writes, and this cluster would not outlive one.
        flags["unsafe-no-fsync"] = "true"
    if context.cluster.pools and not (context.settings.extras["etcd"].environment or context.patch_files):
        # The history of a few minutes of scheduling can pass the default of 2 GiB. The user's variable would clash.
        flags["quota-backend-bytes"] = str(8 * 2**30)
    if len(members) == 1 and not _has_own_timing(context):
        # Even alone, it waits for up to one timeout before it elects itself.
        flags |= _QUICK_ELECTION
    credentials = (
        Certificate(f"{PKI}/etcd/server", name, hosts=hosts, authority="etcd/ca"),
        Certificate(f"{PKI}/etcd/peer", name, hosts=hosts, authority="etcd/ca"),
        Certificate(
            f"{PKI}/etcd/healthcheck-client",
            "kube-etcd-healthcheck-client",
            client_groups(context),
            authority="etcd/ca",
        ),
    )
    return Component(
        "etcd",
        program("etcd", "etcd"),
        as_arguments(flags),
        waits_for=Stage.BOOTED,
        credentials=credentials,
        volumes=(Volume(data, data, True, "etcd-data"),),
    )


def data_directory(component: Component) -> str:
    """Where a member's data is in its node."""
    own = next(each.partition("=")[2] for each in component.arguments if flag_name(each) == "data-dir")
    return next((volume.node_path for volume in component.volumes if volume.own_path == own), own)


def client_groups(context: Context) -> tuple[str, ...]:
    """The groups that kubeadm writes in the certificates of etcd's clients. etcd does not read them."""
    return MASTERS if context.minor < 29 else ()


def _has_own_timing(context: Context) -> bool:
    """Whether the user may have set etcd's timing.

    etcd refuses a heartbeat that does not suit the election timeout, and a flag beside its variable.
    """
    extras = context.settings.extras["etcd"]
    given = (*extras.arguments, *replacements.wanted(context.cluster, "etcd").args)
    return bool(extras.environment or context.patch_files) or any(flag_name(each) in _QUICK_ELECTION for each in given)
