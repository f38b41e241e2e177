"""A spec from what a command line or a Python caller gives: a config or a count of workers, and overrides."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from anykube.config.spec import ClusterSpec
from anykube.errors import InputError
from anykube.progress import Progress

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]


def requested_spec(
    progress: Progress,
    *,
    name: str | None,
    default_name: str,
    config: ConfigSource | None,
    kubernetes: str | None,
    workers: int,
    host_ports: Iterable[int],
    addons: Iterable[str],
    simulated_nodes: int,
) -> ClusterSpec:
    require_text(kubernetes)
    if config is None:
        spec = ClusterSpec.with_workers(default_name if name is None else name, workers)
    elif workers:
        raise InputError("a config has its own nodes, so it does not go with a number of workers")
    else:
        from anykube.config.loader import load_cluster

        spec = load_cluster(config, progress, name=name, default_name=default_name)
    spec = spec if kubernetes is None else spec.with_version(kubernetes)
    spec = spec.with_simulated(simulated_nodes) if simulated_nodes else spec
    return spec.with_host_ports(host_ports).with_addons(addons)


def require_text(kubernetes: object) -> None:
    if not isinstance(kubernetes, str | None):
        raise InputError(f"kubernetes={kubernetes!r} is not text", remedy="Quote it: 1.30 is not the number 1.3.")


def refuse_beside_snapshot(**options: object) -> None:
    """Refuse the first of some options that was given."""
    if given := next((name for name, value in options.items() if value), None):
        raise InputError(
            f"a snapshot is a whole cluster, so it does not go with {given}",
            remedy="Leave that out, or save a snapshot of a cluster that has it.",
        )
