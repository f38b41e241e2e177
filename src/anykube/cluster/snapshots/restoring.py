"""Giving a cluster the content of a snapshot: a new cluster before its first start, or one that exists."""

import base64
import json
import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from anykube import kubeconfig
from anykube.binaries.packages import Pin, numbers
from anykube.binaries.supply import obtain
from anykube.cluster import create, exec, machines, start, wait
from anykube.cluster.journal import Change
from anykube.cluster.record import PackageUsed
from anykube.cluster.snapshots.saving import copy_keys_and_images
from anykube.cluster.snapshots.store import StoredSnapshot, directory_of
from anykube.cluster.state import ClusterState
from anykube.cluster.wait import etcd_is_healthy
from anykube.errors import ClusterError, InputError, full_disk
from anykube.files import write_atomically
from anykube.plan import etcd
from anykube.plan.context import program
from anykube.plan.model import Component, NodePlan, flag_name
from anykube.progress import Progress
from anykube.sandbox.mounts import remove_tree

_ETCDUTL = "etcdutl"
# No etcd makes 100,000 revisions a second, so a revision that follows the clock is above all that came before.
_REVISIONS_A_SECOND, _EPOCH = 100_000, 1_750_000_000
_MEMBERS_FLAGS = ("name", "initial-cluster", "initial-cluster-token", "initial-advertise-peer-urls")
_REBUILD = """
data=$1 database=$2 && shift 2
{etcdutl} snapshot restore "$database" --skip-hash-check --mark-compacted --data-dir="$data/restored" "$@"
rm -rf "$data/member" && mv "$data/restored/member" "$data/member" && rmdir "$data/restored"
"""


def fill(cluster: ClusterState, snapshot: StoredSnapshot, progress: Progress) -> None:
    """Give a stopped cluster a snapshot's files. The caller holds the cluster exclusively, and has verified them."""
    with progress.step(f"Copying the snapshot {snapshot.name}"):
        try:
            for directory in (cluster.directory.keys, cluster.directory.images):
                remove_tree(directory)
            copy_keys_and_images(snapshot.own, cluster.directory)
            cluster.supervisor.with_copy("restore", snapshot.data, holding=cluster.changing_lock)
        except (ClusterError, OSError) as error:
            raise full_disk(error, cluster.data) or error from None


def restore(cluster: ClusterState, name: str, progress: Progress) -> None:
    """Put a cluster back to a snapshot, and start it. The caller holds it exclusively."""
    snapshot, own = StoredSnapshot.get(name), cluster.record
    saved = snapshot.record
    if saved.host.rootless != own.host.rootless:
        raise InputError(
            f"of the snapshot {name} and the cluster {cluster.name}, only one is rootless",
            remedy="Create a cluster from it instead.",
        )
    # Its addresses are its own on a shared network only if they are the same as before.
    network = own.spec.networking.shared_network if saved.network.block == own.network.block else None
    spec = replace(
        saved.spec,
        networking=replace(saved.spec.networking, shared_network=network),
        **{field: getattr(own.spec, field) for field in ("records_calls", "disposable", "context_prefix")},
    )
    with snapshot.verified(progress):
        packages = create.packages_at_hand(replace(saved, spec=spec), progress)
        tool = _etcdutl(next(each["etcd"] for each in packages.values()), progress)
        cluster.supervisor.ask_for_password()
        cluster.journal.hold(restoring := Change("restore", snapshot=(name, snapshot.about.id)))
        cluster.supervisor.shut_down(remove=False)
        cluster.journal.forget(but=["restore"])
        fill(cluster, snapshot, progress)
    cluster.update(
        spec=spec,
        host=replace(own.host, overlay=saved.host.overlay),
        packages={node: its | {_ETCDUTL: tool} for node, its in packages.items()},
        ports=own.ports or saved.ports,
        **{
            field: getattr(saved, field)
            for field in ("network", "patch_files", "objects", "initialized", "upgraded_from", "awaited_pods")
        },
    )
    create.prepare_restart(cluster, progress)
    _follow_keys(cluster)

    def before_nodes() -> None:
        with progress.step("Raising etcd's revision"):
            _raise_revision(cluster)
        cluster.journal.strike(restoring)

    start.start_all_nodes(cluster, progress, before_nodes=before_nodes)


def finish(cluster: ClusterState, name: str, identity: str, progress: Progress) -> None:
    """Repeat a restore that was killed."""
    if not (directory_of(name).exists() and StoredSnapshot.get(name).about.id == identity):
        raise ClusterError(
            f"{cluster.name} was half restored from the snapshot {name}, which has since been deleted or replaced",
            remedy="Restore a snapshot with `anykube snapshot restore`, or delete the cluster.",
        )
    progress.note(f"Finishing the restore of {name}, which was interrupted")
    restore(cluster, name, progress)


def _etcdutl(its_etcd: PackageUsed, progress: Progress) -> PackageUsed:
    major, minor = numbers(its_etcd.version)[:2]
    pin = Pin(_ETCDUTL, its_etcd.version, oldest=f"{major}.{minor}", below=f"{major}.{minor + 1}")
    package = obtain([pin], progress)[_ETCDUTL]
    return PackageUsed(package.version, package.source, str(package.root))


def _follow_keys(cluster: ClusterState) -> None:
    """Renew the cluster's kubeconfigs, if the snapshot is of another cluster."""
    own, authority = cluster.directory.kubeconfig, (cluster.directory.keys / "ca.crt").read_bytes()
    if own.exists() and base64.b64encode(authority) not in own.read_bytes():
        for path in cluster.record.kubeconfigs:
            cluster.export_context(Path(path))
        write_atomically(own, kubeconfig.dump(cluster.kubeconfig()), mode=0o600)


def _raise_revision(cluster: ClusterState) -> None:
    """Make every resourceVersion from before the restore too old, so that a client which has one lists anew.

    Otherwise its watch would wait in silence: https://github.com/kubernetes/kubernetes/issues/118501
    """
    members = [(node, each) for node in cluster.plan().nodes for each in node.components if each.name == "etcd"]
    for node, _ in members:
        machines.boot(cluster, node)
    (first, its_etcd), waiter = members[0], wait.Waiter(cluster.supervisor)
    # The last writes are only in the log, which etcdutl does not read.
    with ExitStack() as running:
        for node, component in members:
            running.enter_context(_etcd_alone(cluster, node, component))
        waiter.until("etcd to recover", partial(etcd_is_healthy, cluster, first.name))

    def run(node: NodePlan, *command: str) -> str:
        return exec.capture(exec.in_node(cluster, node.name), command)

    etcdutl, database = program(_ETCDUTL, _ETCDUTL), f"{first.shared_paths[0]}/.etcd"
    run(first, "sh", "-c", 'umask 077 && cp "$1/member/snap/db" "$2"', "copy", etcd.data_directory(its_etcd), database)
    revision = json.loads(run(first, etcdutl, "snapshot", "status", database, "--write-out=json"))["revision"]
    bump = max(int((time.time() - _EPOCH) * _REVISIONS_A_SECOND) - revision, _REVISIONS_A_SECOND)
    for node, component in members:
        flags = [
            *(each for each in component.arguments if flag_name(each) in _MEMBERS_FLAGS),
            f"--bump-revision={bump}",
        ]
        run(
            node,
            "sh",
            "-ec",
            _REBUILD.format(etcdutl=etcdutl),
            "rebuild",
            etcd.data_directory(component),
            database,
            *flags,
        )
    run(first, "rm", database)


@contextmanager
def _etcd_alone(cluster: ClusterState, node: NodePlan, component: Component) -> Iterator[None]:
    command = [*component.command, f"--data-dir={etcd.data_directory(component)}"]
    variables = [f"{name}={value}" for name, value in component.environment.items()]
    with open(os.devnull, "r+b") as nothing:  # noqa: PTH123
        script = ["sh", "-c", 'exec env "$@" >>/var/log/etcd.log 2>&1', "etcd", *variables, *command]
        job = exec.in_node(cluster, node.name)(script, (nothing.fileno(),) * 3)
    try:
        yield
    finally:
        job.send_signal(signal.SIGTERM)
        job.wait()
