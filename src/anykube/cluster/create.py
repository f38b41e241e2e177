"""Making a cluster from its preparation: fetch its programs, claim its name, start it, and undo all if that fails."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from anykube import binaries
from anykube.binaries.selectors import Origin
from anykube.cluster import cell, enclosing, environment, shared_network
from anykube.cluster.delete import delete_abandoned, delete_if_tied
from anykube.cluster.managed import ManagedCluster
from anykube.cluster.prepare import Prepared, plan_here, prepare_cluster
from anykube.cluster.record import PackageUsed, Record
from anykube.cluster.state import ClusterState, new_id, refuse_taken
from anykube.config.spec import ClusterSpec, check_name
from anykube.errors import AnykubeError, InputError
from anykube.host.preflight import preflight
from anykube.plan.host import Host, limits_of
from anykube.plan.model import ClusterPlan
from anykube.progress import Progress


def create_cluster(
    spec: ClusterSpec,
    progress: Progress,
    *,
    retain: bool,
    origin: Origin = "auto",
    when_usable: Callable[[ManagedCluster], object] = lambda _cluster: None,
) -> ManagedCluster:
    """Start a cluster that outlives this process. If `when_usable` fails or is killed, so does the whole creation."""
    pinned = enclosing.pin_for_cell(spec, progress, origin)
    if pinned.found.detail:
        progress.note(pinned.found.detail)
    return _create(prepare_cluster(pinned.spec), progress, pinned.make, retain=retain, when_usable=when_usable)


def create_from_snapshot(
    name: str,
    snapshot_name: str,
    progress: Progress,
    *,
    retain: bool,
    when_usable: Callable[[ManagedCluster], object] = lambda _cluster: None,
) -> ManagedCluster:
    from anykube.cluster.snapshots.store import StoredSnapshot

    check_name(name)
    snapshot = StoredSnapshot.get(snapshot_name)
    spec = enclosing.fit_to_cell(snapshot.spec, snapshot_name)
    spec.learn_secrets()
    prepared = prepare_cluster(spec, name=name, snapshot=snapshot)
    return _create(prepared, progress, lambda _progress: None, retain=retain, when_usable=when_usable)


def _create(
    prepared: Prepared,
    progress: Progress,
    make: Callable[[Progress], None],
    *,
    retain: bool,
    when_usable: Callable[[ManagedCluster], object],
) -> ManagedCluster:
    with reserve(prepared, progress, make=make, of_cell=cell.current_id()) as cluster:
        enclosing.note_made(cluster)
        try:
            cluster.first_start(progress)
            cell.tell(cell.News("started", str(cluster.directory)))
            when_usable(cluster)
        except AnykubeError:
            if retain:
                cluster.keep()
                progress.note(f"Kept {cluster.name}. For its logs, run: anykube export logs -n {cluster.name}")
            raise
        cluster.keep()
    return cluster


@contextmanager
def reserve(
    prepared: Prepared,
    progress: Progress,
    *,
    make: Callable[[Progress], None] = lambda _progress: None,
    of_cell: str | None = None,
) -> Iterator[ManagedCluster]:
    """A cluster that has its name and its programs, and has not started.

    `make` builds Kubernetes. It is called after every check, so that nobody waits for a build only to be refused.
    The cluster is deleted when the block or the process ends, unless it was told to `keep`.
    """
    delete_abandoned(progress)
    refuse_taken(prepared.name, of_cell)
    for warning in prepared.warnings:
        progress.warn(warning)
    prepared.preflight.require_no_problems(progress)
    make(progress)
    _provide_host_paths(prepared.spec, progress)

    identity, elsewhere = new_id(), prepared.preflight.data
    data = str(elsewhere / f"{cell.qualified(prepared.name, of_cell)}-{identity}") if elsewhere else None
    with ExitStack() as stack:
        if snapshot := prepared.snapshot:
            from anykube.cluster.snapshots.restoring import fill

            with snapshot.verified(progress):
                cluster = _claim_for_snapshot(prepared, snapshot.record, identity, data, of_cell, progress)
                stack.callback(delete_if_tied, cluster, progress)
                with cluster.exclusively():
                    fill(cluster, snapshot, progress)
        else:
            cluster = _claim(prepared, identity, data, of_cell, progress)
            stack.callback(delete_if_tied, cluster, progress)
        environment.write_programs(cluster.directory.programs, cluster.record.roots)
        yield ManagedCluster(cluster)


def _claim(
    prepared: Prepared, identity: str, data: str | None, of_cell: str | None, progress: Progress
) -> ClusterState:
    spec, host, plan = prepared.spec, prepared.preflight.host, prepared.plan
    packages = fetch_packages(plan, host, progress)
    with shared_network.with_free_block(spec) as placed:
        plan = plan if placed == spec else plan_here(placed, host, prepared.patch_files)
        record = Record(identity, placed, host, plan.network, packages, data, prepared.patch_files, cell=of_cell)
        return ClusterState.claim(prepared.name, record, plan)


def _claim_for_snapshot(
    prepared: Prepared, saved: Record, identity: str, data: str | None, of_cell: str | None, progress: Progress
) -> ClusterState:
    # On the saved cluster's port, that cluster's clients would take this one for it.
    ports = {name: replace(port, host_port=0) for name, port in saved.ports.items()}
    record = replace(
        saved, id=identity, spec=prepared.spec, host=prepared.preflight.host, data=data, ports=ports, cell=of_cell
    )
    record = replace(record, packages=packages_at_hand(record, progress, prepared.plan))
    return ClusterState.claim(prepared.name, record, prepared.plan)


def packages_at_hand(
    record: Record, progress: Progress, plan: ClusterPlan | None = None
) -> dict[str, dict[str, PackageUsed]]:
    """A record's packages, with others in place of those that have left the cache."""
    had = {
        node: {name: package for name, package in packages.items() if Path(package.root).exists()}
        for node, packages in record.packages.items()
    }
    plan = plan or plan_here(record.spec, record.host, record.patch_files)
    return complete_packages(had, plan, record.host, progress)


def complete_packages(
    had: dict[str, dict[str, PackageUsed]], plan: ClusterPlan, host: Host, progress: Progress
) -> dict[str, dict[str, PackageUsed]]:
    """Each node's packages, with those that it lacks for a plan."""
    fetched = fetch_packages(plan, host, progress, without=set.intersection(*map(set, had.values())))
    return {node: fetched[node] | had[node] for node in fetched}


def fetch_packages(
    plan: ClusterPlan, host: Host, progress: Progress, *, without: Collection[str] = ()
) -> dict[str, dict[str, PackageUsed]]:
    """Each node's packages, which go with its Kubernetes version. Those of add-ons go with the control plane's."""
    extras = [*plan.packages, *(["slirp4netns"] if host.egress else [])]
    own = next(node.version for node in plan.nodes if node.spec.role == "control-plane")
    by_version = {
        version: {
            name: PackageUsed(package.version, package.source, str(package.root))
            for name, package in binaries.provide(
                version, progress, extras=extras if version == own else (), without=without, containerd=plan.containerd
            ).items()
        }
        for version in dict.fromkeys(node.version for node in plan.nodes)
    }
    return {node.name: by_version[own] | by_version[node.version] for node in plan.nodes}


def prepare_restart(cluster: ClusterState, progress: Progress) -> None:
    """Get a stopped cluster ready to start again. The host may have changed, and the cache may lack its programs."""
    spec, host = cluster.record.spec, cluster.record.host
    found = preflight(limits_of(spec.oldest_minor), len(spec.nodes), devices=spec.devices, created_on=host)
    found.require_no_problems(progress)
    if not (host.ca_bundle and Path(host.ca_bundle).is_file()):
        cluster.update(host=replace(host, ca_bundle=found.host.ca_bundle))
    _provide_host_paths(spec, progress)
    if (packages := packages_at_hand(cluster.record, progress, cluster.plan())) != cluster.record.packages:
        cluster.update(packages=packages)
    environment.write_programs(cluster.directory.programs, cluster.record.roots)


def _provide_host_paths(spec: ClusterSpec, progress: Progress) -> None:
    """Check the files that nodes substitute, and make the directories that they mount, as Docker does for kind."""
    for name in (name for node in spec.nodes for name in node.substitutes):
        if not Path(name).is_file():
            raise InputError(f"{name} cannot be substituted: this kernel has no such file")
    for path in (Path(mount.host_path) for node in spec.nodes for mount in node.mounts):
        try:
            if not path.exists():
                path.mkdir(parents=True)
                progress.warn(f"the hostPath {path} did not exist, and is now an empty directory")
        except OSError as error:
            raise InputError(f"the hostPath {path} cannot be made: {error.strerror}") from None
