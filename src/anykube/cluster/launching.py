"""What a cluster needs before its first node: keys, a supervisor, and its ways in and out."""

from pathlib import Path

from anykube import kubeconfig, settings
from anykube.cluster.credentials import Keys
from anykube.cluster.handle import Handle
from anykube.cluster.images.builtin import add_builtin_images
from anykube.cluster.supervisor.elevation import ask_for_password
from anykube.files import write_atomically
from anykube.plan import addresses


def launch(cluster: Handle) -> None:
    record, supervisor = cluster.record, cluster.supervisor
    ask_for_password(supervisor.setup)
    supervisor.launch()
    if not cluster.folder.keys.exists():
        Keys(cluster.folder.keys).generate()

    control_plane = addresses.of_node(record.spec.nodes[0])
    supervisor.ask("route", subnet=str(addresses.SERVICES), via=control_plane)
    if record.host.egress and settings.egress():
        supervisor.ask("open_egress", link=str(addresses.EGRESS), private_subnets=[str(addresses.PODS)])
    for port in record.spec.host_ports:
        supervisor.ask("share_host_port", address=addresses.GATEWAY, port=port)
    port = supervisor.ask("publish", port=record.api_port, target=(control_plane, addresses.API_PORT))
    if port != record.api_port:
        _move_to(cluster, port)


def make_builtin_images(cluster: Handle) -> None:
    program = cluster.record.program
    add_builtin_images(cluster.images, busybox=program("busybox", "busybox"), coredns=program("coredns", "coredns"))


def _move_to(cluster: Handle, port: int) -> None:
    admin = Keys(cluster.folder.keys).admin_kubeconfig(port, context=cluster.context)
    write_atomically(cluster.folder.kubeconfig, kubeconfig.dump(admin), mode=0o600)
    cluster.update(api_port=port)
    for path in cluster.record.kubeconfigs:
        kubeconfig.merge(admin, Path(path))
