"""Preparing a cluster: exact versions, the preflight checks and the plan. Nothing on the machine is changed.

The planner is pure, so what it needs from outside is read here.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from anykube import binaries, settings
from anykube.binaries.selectors import Origin
from anykube.config.spec import ClusterSpec, NodeSpec
from anykube.errors import InputError
from anykube.host import checks
from anykube.host.preflight import Preflight, preflight
from anykube.plan.host import Host, limits_of
from anykube.plan.model import ClusterPlan
from anykube.plan.planner import plan_cluster, with_exact_versions
from anykube.progress import Progress
from anykube.versions import Version

if TYPE_CHECKING:
    from anykube.cluster.snapshots.store import StoredSnapshot

PatchFiles = dict[str, dict[str, str]]

_LARGEST_PATCH = 2**20


@dataclass(frozen=True)
class Pinned:
    """A spec whose version selectors have been resolved."""

    spec: ClusterSpec
    """With exact versions."""
    found: binaries.Found
    """The cluster's own version."""
    of_nodes: tuple[binaries.Found, ...]

    @property
    def is_from_source(self) -> bool:
        """Whether `make` may run a compiler."""
        return any(found.origin == "source" for found in self.of_nodes)

    def make(self, progress: Progress) -> None:
        """Build whichever of the nodes' versions needs it."""
        for found in self.of_nodes:
            found.make(progress)


@dataclass(frozen=True)
class Prepared:
    """All that can be known of a cluster before it exists. Every cluster is made from one of these."""

    spec: ClusterSpec
    preflight: Preflight
    plan: ClusterPlan
    patch_files: PatchFiles
    name: str
    """What users call it. Only a snapshot's cluster has another name inside."""
    snapshot: "StoredSnapshot | None" = None

    @property
    def warnings(self) -> list[str]:
        return [*self.plan.warnings, *_unreachable_proxies(self.spec, self.preflight.host)]


def prepare_cluster(
    spec: ClusterSpec, *, name: str | None = None, snapshot: "StoredSnapshot | None" = None
) -> Prepared:
    """Check the host and plan a cluster. `spec` must have exact versions, and come from `snapshot` if there is one."""
    if snapshot:
        saved = snapshot.record
        found = preflight(limits_of(spec.oldest_minor), len(spec.nodes), devices=spec.devices, created_on=saved.host)
        found = replace(found, host=replace(found.host, overlay=saved.host.overlay))
        return Prepared(
            spec, found, plan_here(spec, found.host, saved.patch_files), saved.patch_files, name or spec.name, snapshot
        )
    spec = spec.renamed(name) if name else spec
    found = preflight(limits_of(spec.oldest_minor), len(spec.nodes), devices=spec.devices)
    patch_files: PatchFiles = {}
    plan = plan_here(spec, found.host, patch_files)
    if spec.addons and not plan.runs_pods:
        raise InputError(
            f"the add-on {spec.addons[0]} cannot work until you have installed your own CNI or kube-proxy",
            remedy=f"Create the cluster without it, install yours, and run: anykube add addon {' '.join(spec.addons)}",
        )
    found.findings.extend(checks.for_network(plan.proxy_mode, plan.network.families))
    return Prepared(spec, found, plan, patch_files, spec.name)


def pin_versions(spec: ClusterSpec, progress: Progress, origin: Origin = "auto") -> Pinned:
    spec.learn_secrets()
    if containerd := os.environ.get("ANYKUBE_CONTAINERD"):
        spec = spec.with_containerd(containerd, given_as="ANYKUBE_CONTAINERD")
    selectors = dict.fromkeys(node.kubernetes or spec.kubernetes for node in spec.nodes)
    found = {selector: binaries.locate(selector, progress, origin=origin) for selector in selectors}
    exact = with_exact_versions(spec, lambda selector: str(found[selector].version))
    own = found[spec.with_role("control-plane")[0].kubernetes or spec.kubernetes]
    exact = replace(exact, fast_start=spec.fast_start and settings.fast_start())
    return Pinned(exact, own, tuple(found.values()))


def pin_as_saved(spec: ClusterSpec) -> Pinned:
    """The versions of a snapshot, which has its programs already."""
    version = Version.parse(spec.kubernetes)
    return Pinned(
        spec, binaries.Found(version, "source" if version.is_local else "ci" if version.build else "release"), ()
    )


def plan_here(spec: ClusterSpec, host: Host, patch_files: PatchFiles) -> ClusterPlan:
    """The plan for this machine. Patch files are read once, into `patch_files`, since they may be gone later."""

    def read_directory(node: NodeSpec, directory: str) -> dict[str, str]:
        if node.name not in patch_files:
            patch_files[node.name] = _read_patch_directory(node, directory)
        return patch_files[node.name]

    return plan_cluster(spec, host, read_directory)


def _unreachable_proxies(spec: ClusterSpec, host: Host) -> Iterator[str]:
    for url in sorted({*host.proxies.values(), *host.registry_mirrors.values()}):
        local = re.search(r"(?:localhost|127\.0\.0\.1):([0-9]+)/?$", url)
        if local and int(local[1]) not in spec.host_ports:
            yield f"nodes cannot reach your proxy or mirror at {local[0]} without --host-port {local[1]}"


def _read_patch_directory(node: NodeSpec, directory: str) -> dict[str, str]:
    """The patch files in a node's directory, which has only what is mounted on it, above it, or into it."""
    files: dict[str, Path] = {}
    for mount in node.mounts:
        target, source = PurePosixPath(mount.node_path), Path(mount.host_path)
        if PurePosixPath(directory).is_relative_to(target):
            files |= {file.name: file for file in (source / PurePosixPath(directory).relative_to(target)).glob("*")}
        elif target.parent == PurePosixPath(directory):
            files[target.name] = source
    if not files:
        raise InputError(
            f"{node.name} has nothing in its patches.directory, {directory}",
            remedy="Put the patches there with extraMounts.",
        )
    # kubeadm passes over a .yml file, which is kept here so that the planner warns of it.
    suffixes = (".yaml", ".json", ".yml")
    return {name: _read(file) for name, file in files.items() if file.is_file() and name.endswith(suffixes)}


def _read(file: Path) -> str:
    if file.stat().st_size > _LARGEST_PATCH:
        raise InputError(f"{file} is over {_LARGEST_PATCH // 2**20} MiB, which no patch needs")
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text", remedy="Save the file as UTF-8.") from None
