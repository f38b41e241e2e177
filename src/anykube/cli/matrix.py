"""The matrix of `anykube test` and `anykube bisect`: the file's or the command's, with the options applied."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from anykube.binaries.selectors import Origin
from anykube.config.matrix import FILE_NAME, Changes, Matrix
from anykube.config.requests import refuse_beside_snapshot
from anykube.config.spec import parse_addons, parse_runtime_modes
from anykube.config.units import parse_time_limit
from anykube.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Overrides:
    """The options, as the command line gives them."""

    runtime_mode: str | None
    origin: Origin | None
    config: str | None
    workers: int | None
    simulated_nodes: int | None
    addons: Sequence[str]
    host_ports: Sequence[int]
    no_cluster: bool
    bridge: bool | None
    inside: bool
    timeout: str | None
    retries: int | None
    kubernetes: str | None = None
    snapshot: str | None = None
    fail_fast: bool = False
    standby: bool = False


def matrix_of(file: Path | None, command: list[str] | None, given: Overrides) -> Matrix:
    matrix = _read(file, command)
    timeout = None if given.timeout is None else parse_time_limit(given.timeout)
    matrix = replace(
        matrix,
        host_ports=(*matrix.host_ports, *given.host_ports),
        addons=(*matrix.addons, *parse_addons(given.addons)),
        simulated_nodes=matrix.simulated_nodes if given.simulated_nodes is None else given.simulated_nodes,
        inside=matrix.inside or given.inside,
        no_cluster=matrix.no_cluster or given.no_cluster,
        fail_fast=matrix.fail_fast or given.fail_fast,
        overrides=Changes(origin=given.origin, timeout=timeout, retries=given.retries, bridge=given.bridge),
    )
    if given.kubernetes is not None:
        matrix = replace(matrix, kubernetes=(given.kubernetes,))
    if given.runtime_mode is not None:
        matrix = replace(matrix, runtime_modes=parse_runtime_modes(given.runtime_mode))
    config, workers = given.config, given.workers
    if config is not None and workers is not None:
        raise InputError("a config has its own nodes, so it does not go with a number of workers")
    if config not in (None, "-") and not matrix.prepare and not Path(config or "").is_file():
        raise InputError(f"cannot read {config}: there is no such file")
    if config is not None or workers is not None:
        paths = () if config is None else (config if config == "-" else str(Path(config).absolute()),)
        matrix = replace(matrix, clusters=paths, workers=workers or 0)
    if matrix.no_cluster:
        options = {"--config": config, "--workers": workers, "--inside": given.inside, "--standby": given.standby}
        fields = [f"`{name}`" for name in matrix.needing_a_cluster()]
        if named := [name for name, value in (options | {"--snapshot": given.snapshot}).items() if value] + fields:
            raise InputError(
                f"{named[0]} is for a cell's own cluster, so it does not go with --no-cluster or `noCluster`"
            )
    return matrix if given.snapshot is None else _from_snapshot(matrix, given.snapshot, given)


def _from_snapshot(matrix: Matrix, name: str, given: Overrides) -> Matrix:
    """A matrix of one cell, whose cluster is the snapshot's, whatever the file says."""
    from anykube.cluster import StoredSnapshot
    from anykube.versions import Version

    spec = StoredSnapshot.get(name).spec
    is_own = given.kubernetes in (None, spec.kubernetes, Version.parse(spec.kubernetes).series)
    shape = {
        "--runtime-mode": given.runtime_mode,
        "--from": given.origin,
        "--config": given.config,
        "--workers": given.workers,
    }
    more = {"--simulated-nodes": given.simulated_nodes, "--addon": given.addons, "--bridge": given.bridge is not None}
    refuse_beside_snapshot(**{f"-k other than its {spec.kubernetes}": not is_own}, **shape, **more)
    version = spec.kubernetes if Version.parse(spec.kubernetes).build else Version.parse(spec.kubernetes).series
    return replace(
        matrix, snapshot=name, kubernetes=(version,), runtime_modes=(spec.runtime_mode,), clusters=(), workers=0
    )


def _read(file: Path | None, command: list[str] | None) -> Matrix:
    if command and file is None:
        return Matrix(Path.cwd(), tuple(command))
    from anykube.config.matrix_file import find_matrix, load_matrix

    if not (file := file or find_matrix(Path.cwd())):
        raise InputError(
            f"there is no command to run, and no {FILE_NAME} here or above",
            remedy="Write one, or give a command: anykube test -k 1.34 -- COMMAND",
        )
    matrix = load_matrix(file)
    return replace(matrix, command=tuple(command)) if command else matrix
