"""Clusters that a script makes under `anykube test`: they have its cell's version and mode, and end with the cell."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from anykube import kubeconfig
from anykube.binaries.selectors import Origin
from anykube.cluster import cell, network_policy
from anykube.cluster.managed import ManagedCluster
from anykube.cluster.prepare import Pinned, pin_versions
from anykube.config.spec import AddonName, ClusterSpec, RuntimeMode
from anykube.errors import AnykubeError, InputError
from anykube.progress import Progress
from anykube.supervisor.directory import ClusterDirectory
from anykube.versions import Version

_TERMS = "cell.json"


class Terms(msgspec.Struct, kw_only=True):
    """What a cell lays down for the clusters of its scripts. None leaves a choice to the script."""

    kubernetes: str
    origin: Origin
    runtime_mode: RuntimeMode | None
    bridge: bool | None
    addons: tuple[AddonName, ...]
    simulated_nodes: int
    host_ports: tuple[int, ...]
    prepared_in: str | None
    """The scratch directory of `prepare`, whose clusters the cell may use."""

    def publish(self, scratch: Path, cell_id: str) -> dict[str, str]:
        """Write them down, and return the variables by which the cell's commands find them."""
        (scratch / _TERMS).write_bytes(msgspec.json.encode(self))
        return {cell.SCRATCH: str(scratch), cell.ID: cell_id, "ANYKUBE_CELL_KUBERNETES": self.kubernetes}


def _terms() -> Terms | None:
    if not (cell.current_id() and (scratch := cell.scratch())):
        return None
    try:
        return msgspec.json.decode((scratch / _TERMS).read_bytes(), type=Terms)
    except FileNotFoundError:
        raise InputError(
            "this command was started in a cell of `anykube test` that has ended", remedy=f"Unset {cell.ID}."
        ) from None


def pin_for_cell(spec: ClusterSpec, progress: Progress, origin: Origin) -> Pinned:
    """Pin a spec's versions, to the cell's if we run in one. A suite that names a node image must not escape it."""
    if not (terms := _terms()):
        return pin_versions(spec, progress, origin)
    version = terms.kubernetes
    same = (version, Version.parse(version).series, "stable")
    said = f"{spec.name} gets Kubernetes {version}, the version of this cell of `anykube test`"
    if others := sorted({node.kubernetes or spec.kubernetes for node in spec.nodes}.difference(same)):
        progress.warn(f"{said}, and not {' or '.join(others)}")
    else:
        progress.note(said)
    network = spec.networking.shared_network
    spec = (
        spec.for_a_cell()
        .with_version(version)
        .with_runtime_mode(terms.runtime_mode)
        .with_bridge(terms.bridge)
        .with_addons(terms.addons)
        .with_host_ports(terms.host_ports)
        .with_network(network and cell.qualified(network, cell.current_id()))
    )
    spec = spec.with_simulated(terms.simulated_nodes) if terms.simulated_nodes else spec
    return pin_versions(spec, progress, terms.origin)


def fit_to_cell(saved: ClusterSpec, snapshot: str) -> ClusterSpec:
    """The spec of a cluster that starts from a snapshot, and so cannot take on the version of our cell."""
    if not (terms := _terms()):
        return saved
    if saved.kubernetes != terms.kubernetes:
        raise InputError(
            f"the snapshot {snapshot} runs {saved.kubernetes}, and this cell is for {terms.kubernetes}",
            remedy="Save one for each version, as the matrix file's `provision` does.",
        )
    return saved.for_a_cell().with_host_ports(terms.host_ports)


def is_at_hand(cluster: ManagedCluster) -> bool:
    """Whether the shims show a cluster. In a cell, a script must not take somebody else's for its own."""
    if (
        not (terms := _terms())
        or cluster.cell == cell.current_id()
        or cluster.name == os.environ.get("ANYKUBE_CLUSTER")
    ):
        return True
    return terms.prepared_in is not None and Path(terms.prepared_in, f"cluster-{cluster.id}").is_symlink()


def note_made(cluster: ManagedCluster) -> None:
    cell.note_use()
    if scratch := cell.scratch():
        with suppress(FileNotFoundError):
            (scratch / f"cluster-{cluster.id}").symlink_to(cluster.directory)
            # These notes must outlast the cluster, which the script may delete.
            notes = (scratch / f"unenforced-policies-{cluster.id}").absolute()
            ClusterDirectory(cluster.directory).unenforced_policies.symlink_to(notes)


def release(scratch: Path, cluster: ManagedCluster) -> None:
    """Let a cluster that was noted in a directory outlive that. The next cell may want the name of its context."""
    for path in cluster.exported_to:
        kubeconfig.remove(cluster.context, path, directory=cluster.directory)
    ClusterDirectory(cluster.directory).unenforced_policies.unlink(missing_ok=True)
    (scratch / f"cluster-{cluster.id}").unlink()


def made_under(scratch: Path) -> Iterator[ManagedCluster]:
    """The clusters that were noted in a directory, and still exist."""
    for link in scratch.glob("cluster-*"):
        if (cluster := ManagedCluster.at(link.readlink())) and link.name == f"cluster-{cluster.id}":
            yield cluster


def lapses_under(scratch: Path) -> list[network_policy.Lapse]:
    """The policies that stood unenforced in the clusters that were noted in a directory, deleted ones among them."""
    lapses = [lapse for file in scratch.glob("unenforced-policies-*") for lapse in network_policy.noted_in(file)]
    with suppress(AnykubeError):
        lapses += (lapse for cluster in made_under(scratch) for lapse in network_policy.standing_in(cluster))
    return lapses
