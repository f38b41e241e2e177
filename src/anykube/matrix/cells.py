"""The cells of a matrix: listing them with its rules applied, picking some, and digesting their settings."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import count, product
from pathlib import Path

import msgspec

from anykube import binaries
from anykube.binaries import selectors
from anykube.binaries.selectors import Newest, Range
from anykube.config.matrix import Matrix, Rule, Settings
from anykube.config.problems import quote
from anykube.config.spec import ClusterSpec, RuntimeMode
from anykube.errors import InputError
from anykube.progress import Progress, Silent
from anykube.redaction import redact, redact_all
from anykube.versions import Version

MOST_CELLS = 1000
_LONGEST_NAME_PART = 60
# Most of the environment differs from one CI job to the next. These choose tests, or change every cluster.
_VARIABLES = ("GOFLAGS", "GOEXPERIMENT", "PYTEST_ADDOPTS", "ANYKUBE_EGRESS", "ANYKUBE_TIMEOUT_FACTOR")


@dataclass(frozen=True)
class Cell:
    name: str
    """A name made of what the matrix says, not of exact versions, so that machines and days agree on it."""
    kubernetes: str | None
    runtime_mode: RuntimeMode | None
    """The mode, or None for the cluster config's own."""
    cluster: str | None
    settings: Settings


def list_cells(matrix: Matrix, branch: str | None, progress: Progress, *, whole: bool = True) -> list[Cell]:
    """The matrix's cells. `whole` says that no flag replaced an axis, so that a rule without a cell is a mistake."""
    versions = _Versions(matrix, progress)
    modes: Sequence[RuntimeMode | None] = matrix.runtime_modes or [None if matrix.clusters else "standalone"]
    selected = versions.expanded()
    clusters: Sequence[str | None] = matrix.clusters or [None]
    if len(selected) * len(modes) * len(clusters) > MOST_CELLS:
        raise InputError(f"the matrix has more than {MOST_CELLS} cells")
    cells: list[Cell] = []
    for version, mode, cluster in product(selected, modes, clusters):
        name = _name(matrix, version, mode, cluster, taken={cell.name for cell in cells})
        cells.append(Cell(name, version, mode, cluster, matrix.settings))

    for rule in matrix.rules:
        fitting = [index for index, cell in enumerate(cells) if _fits(rule, cell, versions)]
        if whole and not fitting:
            progress.warn(f"{rule.place}: this rule matches no cell")
        if not whole and ((rule.runtime_modes and None in modes) or (rule.kubernetes and None in selected)):
            progress.warn(f"{rule.place}: this rule is passed over, as the config decides what it matches on")
        if rule.branches and branch is None:
            progress.warn(f"{rule.place}: this rule is passed over, as the branch is unknown. Name it with --branch.")
        elif not rule.branches or any(fnmatchcase(branch or "", pattern) for pattern in rule.branches):
            for index in fitting:
                cells[index] = replace(cells[index], settings=cells[index].settings.changed(rule.changes))

    cells = [replace(cell, settings=cell.settings.changed(matrix.overrides)) for cell in cells]
    if not (kept := [cell for cell in cells if not cell.settings.exclude]):
        raise InputError("the rules exclude every cell" + (f" on the branch {branch}" if branch else ""))
    if not whole and (dropped := [cell.name for cell in cells if cell.settings.exclude]):
        progress.warn(f"the rules exclude {', '.join(dropped)}")
    return kept


def pick(cells: list[Cell], patterns: Sequence[str]) -> list[Cell]:
    names = [cell.name for cell in cells]
    wanted = [pattern.strip() for each in patterns for pattern in each.split(",")]
    for pattern in wanted:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise InputError(f"--cell {quote(pattern)} matches no cell", remedy=f"The cells are: {', '.join(names)}.")
    return [cell for cell in cells if not wanted or any(fnmatchcase(cell.name, pattern) for pattern in wanted)]


def shard(cells: list[Cell], which: str) -> list[Cell]:
    """The cells of one shard. They are dealt in turn, so that slow neighbours, such as source builds, land apart."""
    match = re.fullmatch("([0-9]{1,6})/([0-9]{1,6})", which)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(
            f"--shard {quote(which)} is not a shard",
            remedy="Write I/N, with I from 1 to N. In an Indexed Job: --shard $((JOB_COMPLETION_INDEX + 1))/N",
        )
    index, total = int(match[1]), int(match[2])
    if index > len(cells):
        raise InputError(f"the shard {which} has no cell", remedy=f"Use at most {len(cells)} shards.")
    return cells[index - 1 :: total]


def settings_of(cell: Cell, matrix: Matrix, commit: str) -> dict[str, str]:
    """A digest of each setting, by which `report` tells a second try from a different test."""
    own = cell.settings
    values = {
        "command": matrix.command,
        "commit": commit,
        "prepare": matrix.prepare,
        **({"provision": matrix.provision} if matrix.provision else {}),
        **({"snapshot": matrix.snapshot} if matrix.snapshot else {}),
        "load": matrix.load,
        "setup": matrix.setup,
        "env": own.env,
        "inside": matrix.inside,
        **({"noCluster": True} if matrix.no_cluster else {}),
        "workspace": matrix.copy_workspace,
        "workers": matrix.workers,
        "hostPorts": sorted(set(matrix.host_ports)),
        "from": own.origin,
        "timeout": float(own.timeout),
        "setupTimeout": float(matrix.setup_timeout),
        "prepareTimeout": float(matrix.prepare_timeout),
        "retries": own.retries,
        "allowFailure": own.allow_failure,
        **{name: os.environ.get(name, "") for name in _VARIABLES},
    }
    return {name: _digest(value, matrix) for name, value in values.items()}


def settings_of_cluster(spec: ClusterSpec, matrix: Matrix) -> dict[str, str]:
    """The digests that are known only once `prepare` has run."""
    config = spec.renamed("test").with_bridge(False)
    return {"bridge": _digest(spec.bridge, matrix), "cluster config": _digest(config, matrix)}


def _digest(value: object, matrix: Matrix) -> str:
    # Without secrets, which a digest would let anyone guess at, and which each job may have its own of.
    text = json.dumps(redact_all(msgspec.to_builtins(value)), sort_keys=True)
    # Machines check a repository out in different places.
    return hashlib.sha256(text.replace(json.dumps(f"{matrix.folder}/")[1:-1], "").encode()).hexdigest()[:12]


class _Versions:
    """The matrix's versions. It asks which minor `stable` is only when that decides something."""

    def __init__(self, matrix: Matrix, progress: Progress) -> None:
        self._matrix = matrix
        self._progress = progress
        self._origin = matrix.settings.changed(matrix.overrides).origin

    def expanded(self) -> Sequence[str | None]:
        if not self._matrix.kubernetes:
            return [None if self._matrix.clusters else "stable"]
        found = binaries.expand(",".join(self._matrix.kubernetes), self._progress, origin=self._origin)
        if "stable" in found and len(found) > 1 and f"1.{self._stable}" in found:
            found.remove("stable")
        return found

    def fits(self, condition: str, version: str) -> bool:
        (wanted,), given = selectors.parse_list(condition), selectors.parse(version)
        if wanted == given or not (isinstance(wanted, Newest | Range) and isinstance(given, Newest | Version)):
            return wanted == given
        first, last = (wanted.first, wanted.last) if isinstance(wanted, Range) else (wanted, wanted)
        return (first.minor or self._stable) <= (given.minor or self._stable) <= (last.minor or self._stable)

    @cached_property
    def _stable(self) -> int:
        # A range that ends in `stable` has already given the warnings that go with it.
        listed = (item for each in self._matrix.kubernetes for item in selectors.parse_list(each))
        warned = any(isinstance(item, Range) and item.last.minor is None for item in listed)
        return binaries.locate("stable", Silent() if warned else self._progress, origin=self._origin).version.minor


def _fits(rule: Rule, cell: Cell, versions: _Versions) -> bool:
    version = cell.kubernetes
    return (
        (not rule.runtime_modes or cell.runtime_mode in rule.runtime_modes)
        and (not rule.clusters or cell.cluster in rule.clusters)
        and (not rule.kubernetes or any(version and versions.fits(each, version) for each in rule.kubernetes))
    )


def _name(matrix: Matrix, version: str | None, mode: str | None, cluster: str | None, *, taken: set[str]) -> str:
    parts = []
    if version:
        parts.append(f"tree-{Path(version).absolute().name}" if selectors.is_path(version) else redact(version))
    if mode and (len(matrix.runtime_modes) > 1 or mode != "standalone"):
        parts.append(mode)
    if cluster and (len(matrix.clusters) > 1 or not version):
        parts.append(Path(cluster).stem)
    safe = (re.sub("[^A-Za-z0-9._]+", "-", part)[:_LONGEST_NAME_PART].strip("-.") for part in parts)
    name = "-".join(filter(None, safe)) or "cluster"
    return next(each for each in (name if n == 1 else f"{name}-{n}" for n in count(1)) if each not in taken)
