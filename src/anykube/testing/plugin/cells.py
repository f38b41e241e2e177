"""The versions and runtime modes that a pytest run covers, and the markers that keep a test out of some."""

import os
import re
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from anykube import binaries, settings, testing
from anykube.cluster import ManagedCluster
from anykube.config.loader import load_cluster
from anykube.config.spec import ClusterSpec, parse_addons, parse_runtime_mode, parse_runtime_modes
from anykube.errors import InputError
from anykube.progress import Progress
from anykube.text import counted
from anykube.versions import Version

_MINOR = r"v?1\.([0-9]{1,6})"


@dataclass(frozen=True, eq=False)
class Cell:
    name: str
    version: Version
    runtime_mode: str
    found: binaries.Found | None = None
    """Set if --kubernetes picked the version."""
    existing: str | None = None
    """The cluster that `anykube test` or `anykube exec` runs us on."""
    addons: tuple[str, ...] = ()
    simulated_nodes: int = 0


class _OnStandardError(Progress):
    def warn(self, message: str) -> None:
        print(f"warning: {message}", file=sys.stderr)


def config_path(config: pytest.Config) -> Path | None:
    given = config.getoption("anykube_cluster_config")
    return None if given is None else Path(config.invocation_params.dir, given)


def cells_for(config: pytest.Config) -> list[Cell]:
    settings.require_linux()
    versions, modes, path = (
        config.getoption("anykube_kubernetes"),
        config.getoption("anykube_runtime_mode"),
        config_path(config),
    )
    addons = parse_addons(config.getoption("anykube_addon") or ())
    simulated = config.getoption("anykube_simulated_nodes") or 0
    if os.environ.get("ANYKUBE_KUBERNETES"):
        cluster = ManagedCluster.get(settings.default_cluster())
        if (versions, modes, path) != (None, None, None):
            raise InputError(
                f"pytest runs on the cluster {cluster.name}, so it cannot pick a version, a mode or a config",
                remedy="Give --kubernetes, --runtime-mode and the config to `anykube test` instead.",
            )
        if config.getoption("anykube_standby"):
            raise InputError(
                f"pytest runs on the cluster {cluster.name}, so it has no use for a standby",
                remedy="Give --standby to `anykube test` instead.",
            )
        if lacking := sorted({*addons} - {*cluster.addons}):
            raise InputError(
                f"pytest runs on the cluster {cluster.name}, which lacks the add-on {lacking[0]}",
                remedy=f"Give --addon to `anykube test`, or run: anykube add addon {' '.join(lacking)}",
            )
        if simulated > (had := len(cluster.spec.simulated)):
            raise InputError(
                f"pytest runs on the cluster {cluster.name}, which has {counted(had, 'simulated node')}",
                remedy="Give --simulated-nodes to `anykube test`, or run: anykube add node --simulated --count N",
            )
        mode = cluster.spec.runtime_mode
        return [Cell(f"{cluster.version.series}-{mode}", cluster.version, mode, existing=cluster.name)]

    progress = _OnStandardError()
    spec = load_cluster(path, Progress(), default_name="pytest") if path else ClusterSpec.with_workers("pytest", 0)
    if simulated:
        spec.with_simulated(simulated)
    own = spec.nodes[0].kubernetes or spec.kubernetes
    cells = []
    for selector in [own] if versions is None else binaries.expand(versions, progress):
        found = binaries.locate(selector, progress)
        for mode in [spec.runtime_mode] if modes is None else parse_runtime_modes(modes):
            picked = None if versions is None else found
            cells.append(
                Cell(f"{selector}-{mode}", found.version, mode, picked, addons=addons, simulated_nodes=simulated)
            )
    return cells


def reason_to_skip(item: pytest.Item, cell: Cell) -> str | None:
    reasons = []
    for marker in item.iter_markers():
        # One without arguments is the project's own, for selecting tests.
        if marker.name in ("kubernetes", "runtime_mode", "needs") and (marker.args or marker.kwargs):
            try:
                lack = _lack(marker.name, _wanted(marker), cell)
            except InputError:
                if _is_the_projects_too(marker.name, item.config):
                    continue
                raise
            if lack:
                reasons.append(f"{lack}: {marker.kwargs['reason']}" if marker.kwargs.get("reason") else lack)
    return "; ".join(reasons) or None


def _wanted(marker: pytest.Mark) -> list[str]:
    if unknown := set(marker.kwargs) - {"reason"}:
        raise InputError(f"the marker {marker.name} takes no {min(unknown)}")
    if not marker.args or not all(isinstance(each, str) for each in marker.args):
        raise InputError(f"the marker {marker.name} takes text", remedy='Quote it: "1.30" is not 1.3.')
    return [each.strip() for text in marker.args for each in text.split(",")]


def _is_the_projects_too(name: str, config: pytest.Config) -> bool:
    return sum(re.split("[(:]", line)[0].strip() == name for line in config.getini("markers")) > 1


def _lack(marker: str, wanted: list[str], cell: Cell) -> str | None:
    if marker == "needs":
        return "; ".join(f"needs {name}: {why}" for name in wanted if (why := _missing(name)))
    if marker == "runtime_mode":
        fits = cell.runtime_mode in [parse_runtime_mode(each) for each in wanted]
        return None if fits else f"needs {' or '.join(wanted)} mode, and this is {cell.runtime_mode}"
    fits = any(cell.version.minor in minors for minors in [_minors(each) for each in wanted])
    return None if fits else f"needs Kubernetes {' or '.join(wanted)}, and this is {cell.version}"


@cache
def _missing(capability: str) -> str | None:
    return testing.missing(capability)


def _minors(text: str) -> range:
    """The minors in a range. `stable` leaves it open, so that a test also runs on what is not released yet."""
    if single := re.fullmatch(_MINOR, text):
        return range(int(single[1]), int(single[1]) + 1)
    span = re.fullmatch(rf"(?:{_MINOR})?\.\.(?:{_MINOR}|stable|)", text)
    if span and (minors := range(int(span[1] or 0), int(span[2] or 10**6) + 1)):
        return minors
    raise InputError(f"{text!r} is not a minor or a range of them", remedy='Write "1.22", "1.24.." or "1.18..1.23".')
