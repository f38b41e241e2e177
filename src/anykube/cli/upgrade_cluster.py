"""`anykube upgrade cluster` and `anykube upgrade node`."""

from typing import Annotated

import typer

import anykube
from anykube.cli.console import console
from anykube.cli.options import From, Name, NodeName
from anykube.config.units import parse_time_limit
from anykube.errors import InputError

NoDrain = Annotated[bool, typer.Option("--no-drain", help="Leave each node's pods where they are.")]
DrainTimeout = Annotated[
    str | None, typer.Option(metavar="DURATION", help="Give up if a node is not drained in this time. [default: 2m]")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Make the checks, print the steps, and change nothing.")]


def cluster(
    version: Annotated[
        str,
        typer.Argument(
            metavar="VERSION", help="Move to this version: 1.34, v1.34.1, next, git:REF or a source tree's path."
        ),
    ],
    name: Name = None,
    control_plane_only: Annotated[
        bool, typer.Option("--control-plane-only", help="Leave the workers on their version.")
    ] = False,
    origin: From = None,
    no_drain: NoDrain = False,
    drain_timeout: DrainTimeout = None,
    dry_run: DryRun = False,
) -> None:
    """Move a running cluster to a newer Kubernetes.

    It goes one minor at a time, in kubeadm's order, and prints each version on the way. If it fails or is killed, the
    same command finishes the job.

    Examples:
      anykube upgrade cluster 1.34 -n dev
      anykube upgrade cluster 1.34 --control-plane-only
    """
    timeout, found = _timeout(drain_timeout, no_drain), anykube.Cluster.get(name)
    steps = found.upgrade(
        version,
        control_plane_only=control_plane_only,
        origin=origin or "auto",
        drain=not no_drain,
        drain_timeout=timeout,
        dry_run=dry_run,
        progress=console,
    )
    _tell(steps, f"{found.name} runs {found.kubernetes} already.")


def node(
    node: NodeName,
    name: Name = None,
    kubernetes: Annotated[
        str | None,
        typer.Option(
            "-k", "--kubernetes", metavar="VERSION", help="Move to this version. [default: the control plane's]"
        ),
    ] = None,
    origin: From = None,
    no_drain: NoDrain = False,
    drain_timeout: DrainTimeout = None,
    dry_run: DryRun = False,
) -> None:
    """Drain one worker, and move it to a newer Kubernetes.

    Examples:
      anykube upgrade node worker2
    """
    timeout, found = _timeout(drain_timeout, no_drain), anykube.Cluster.get(name).node(node)
    steps = found.upgrade(
        kubernetes,
        origin=origin or "auto",
        drain=not no_drain,
        drain_timeout=timeout,
        dry_run=dry_run,
        progress=console,
    )
    _tell(steps, f"{found.name} runs {found.kubernetes} already.")


def _timeout(text: str | None, no_drain: bool) -> float:
    if no_drain and text is not None:
        raise InputError("--drain-timeout does not go with --no-drain")
    return parse_time_limit("2m" if text is None else text)


def _tell(steps: list[str], if_none: str) -> None:
    print(*steps, sep="\n") if steps else console.note(if_none)
