"""Making a cluster: check all that can be checked, then start it, and undo everything if that fails."""

from collections.abc import Iterator
from contextlib import contextmanager

from anykube import binaries, settings
from anykube.cluster import record as records
from anykube.cluster.handle import Handle
from anykube.cluster.record import PackageUsed, Record
from anykube.cluster.startup import bring_up
from anykube.config.spec import ClusterSpec
from anykube.errors import AnykubeError
from anykube.plan.context import Host
from anykube.progress import Progress
from anykube.versions import Version


def describe_host() -> Host:
    return Host(timeout_factor=settings.timeout_factor(), egress=settings.egress())


@contextmanager
def reserved(spec: ClusterSpec, version: Version, progress: Progress) -> Iterator[Handle]:
    """A cluster that has its name and its programs, and has not started.

    It is deleted when the block or the process ends, unless it was told to outlive this process.
    """
    host = describe_host()
    _delete_abandoned(progress)
    records.refuse_taken(spec.name)
    packages = {
        name: PackageUsed(package.version, package.source, str(package.root))
        for name, package in binaries.provide(version, progress).items()
    }
    record = Record(records.new_id(), spec, str(version), host, packages)
    folder, lease = records.claim(record)
    cluster = Handle(folder, record, lease)
    try:
        folder.programs.mkdir()
        (folder.programs / "kubectl").symlink_to(record.program("kubernetes", "kubectl"))
        yield cluster
    finally:
        if cluster.is_tied:
            try:
                cluster.delete()
            except AnykubeError as error:
                # Not raised, since it would hide the failure that brought us here.
                progress.warn(str(error))


def create(spec: ClusterSpec, version: Version, progress: Progress, *, retain: bool) -> Handle:
    with reserved(spec, version, progress) as cluster:
        try:
            bring_up(cluster, progress)
        except AnykubeError:
            if retain:
                cluster.outlive_this_process()
                progress.note(f"Kept {spec.name}. For its logs, run: anykube export logs -n {spec.name}")
            raise
        cluster.outlive_this_process()
    return cluster


def _delete_abandoned(progress: Progress) -> None:
    """Finish what a process that was killed together with its supervisor left behind."""
    for folder in records.all_folders():
        try:
            if folder.is_abandoned() and (cluster := Handle.find(folder.name)):
                cluster.delete()
        except AnykubeError as error:
            progress.warn(str(error))
