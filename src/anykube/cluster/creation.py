"""Making a cluster: check all that can be checked, then start it, and undo everything if that fails."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from anykube import binaries
from anykube.cluster import record as records
from anykube.cluster.handle import Handle
from anykube.cluster.host.survey import survey
from anykube.cluster.record import PackageUsed, Record
from anykube.cluster.startup import bring_up
from anykube.config.spec import ClusterSpec
from anykube.errors import AnykubeError
from anykube.plan import node_size
from anykube.plan.context import Host
from anykube.progress import Progress
from anykube.versions import Version


@contextmanager
def reserved(spec: ClusterSpec, version: Version, progress: Progress) -> Iterator[Handle]:
    """A cluster that has its name and its programs, and has not started.

    It is deleted when the block or the process ends, unless it was told to outlive this process.
    """
    _delete_abandoned(progress)
    records.refuse_taken(spec.name)
    found = survey(version.minor, len(spec.nodes))
    for node in spec.nodes:
        node_size.require_fits(node, found.host)
    found.require_no_problems(progress)
    _warn_of_unreachable_proxies(spec, found.host, progress)
    identity = records.new_id()
    data = found.data / f"{spec.name}-{identity}" if found.data else records.folder_of(spec.name).path / "data"
    record = Record(identity, spec, str(version), found.host, _packages(version, found.host, progress), str(data))
    folder, lease = records.claim(record)
    cluster = Handle(folder, record, lease)
    try:
        _link_programs(cluster)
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


def renew(cluster: Handle, progress: Progress) -> None:
    """Before a stopped cluster starts again: the host may have changed, and the cache may have lost its programs."""
    record = cluster.record
    survey(cluster.version.minor, len(record.spec.nodes), rootless=record.host.rootless).require_no_problems(progress)
    lost = [name for name, package in record.packages.items() if not Path(package.root).exists()]
    if lost:
        fetched = _packages(cluster.version, record.host, progress)
        kept = {name: package for name, package in record.packages.items() if name not in lost}
        cluster.update(packages=fetched | kept)
        _link_programs(cluster)


def _packages(version: Version, host: Host, progress: Progress) -> dict[str, PackageUsed]:
    provided = binaries.provide(version, progress, extras=["passt"] if host.egress else [])
    return {name: PackageUsed(package.version, package.source, str(package.root)) for name, package in provided.items()}


def _link_programs(cluster: Handle) -> None:
    cluster.folder.programs.mkdir(exist_ok=True)
    kubectl = cluster.folder.programs / "kubectl"
    kubectl.unlink(missing_ok=True)
    kubectl.symlink_to(cluster.record.program("kubernetes", "kubectl"))


def _warn_of_unreachable_proxies(spec: ClusterSpec, host: Host, progress: Progress) -> None:
    for url in {*host.proxies.values(), *host.registry_mirrors.values()}:
        local = re.search(r"(?:localhost|127\.0\.0\.1):([0-9]+)/?$", url)
        if local and int(local[1]) not in spec.host_ports:
            progress.warn(f"nodes cannot reach your proxy or mirror at {local[0]} without --host-port {local[1]}")


def _delete_abandoned(progress: Progress) -> None:
    """Finish what a process that was killed together with its supervisor left behind."""
    for folder in records.all_folders():
        try:
            if folder.is_abandoned() and (cluster := Handle.find(folder.name)):
                cluster.delete()
        except AnykubeError as error:
            progress.warn(str(error))
