"""Saving a cluster. What is saved is what a power cut at one moment would leave, and a running cluster goes on."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace as replaced
from datetime import UTC, datetime
from pathlib import PurePosixPath

from anykube import settings
from anykube.cluster import change
from anykube.cluster.pause import ready_pods
from anykube.cluster.snapshots import store
from anykube.cluster.snapshots.store import About, Snapshot
from anykube.cluster.state import ClusterState, new_id
from anykube.errors import ClusterError, InputError, full_disk
from anykube.plan import etcd
from anykube.progress import Progress
from anykube.sandbox import trees
from anykube.supervisor.directory import ClusterDirectory


def save(
    cluster: ClusterState, name: str, progress: Progress, *, replace: bool, made_from: str | None = None
) -> Snapshot:
    store.directory_of(name)  # It refuses a bad name.
    if not replace:
        store.refuse_taken(name)
    with cluster.exclusively(progress) if cluster.is_paused() else change.changing(cluster, progress):
        _require_whole(cluster)
        with progress.step(f"Saving {cluster.name} as {name}"), store.drafting(name, replace=replace) as draft:
            identity, own = new_id(), ClusterDirectory(draft / "own")
            record = replaced(
                cluster.record, kubeconfigs=[], standby=None, cell=None, data=None, awaited_pods=ready_pods(cluster)
            )
            data = draft / "data"
            if cluster.record.data:
                data.symlink_to(data := settings.SYSTEM_DATA / f"snapshot.{identity}")
            try:
                own.path.mkdir()
                record.save(own)
                copy_keys_and_images(cluster.directory, own)
                with ThreadPoolExecutor(1) as meanwhile:
                    index = meanwhile.submit(trees.index_of, own.path)
                    cluster.supervisor.copy_files(data, holding=cluster.changing_lock)
                store.describe(
                    draft, About(identity, datetime.now(UTC).replace(microsecond=0), index.result(), made_from)
                )
            except (ClusterError, OSError) as error:
                raise full_disk(error, draft.parent) or error from None
    return Snapshot.get(name)


def copy_keys_and_images(source: ClusterDirectory, target: ClusterDirectory) -> None:
    trees.copy(source.keys, target.keys, shares=lambda _path, _status: False)
    # The store never writes to a file that has its name.
    trees.copy(source.images, target.images, shares=lambda path, _status: path.startswith("blobs/"))


def _require_whole(cluster: ClusterState) -> None:
    cluster.require_digests()
    if not cluster.record.initialized:
        raise InputError(f"the cluster {cluster.name} has never been usable, so there is nothing to save")
    if any(each.action == "upgrade" for each in cluster.journal.changes()):
        raise InputError(f"the cluster {cluster.name} is in the middle of an upgrade", remedy="Finish that first.")
    for node in cluster.plan().nodes:
        elsewhere = ("/run", "/dev", *(mount.node_path for mount in node.spec.mounts))
        for directory in (etcd.data_directory(each) for each in node.components if each.name == "etcd"):
            if any(PurePosixPath(directory).is_relative_to(each) for each in elsewhere):
                raise InputError(f"etcd keeps its data in {directory}, which a snapshot of {node.name} would lack")
