"""`anykube create cluster`."""

import json
import shlex
from enum import StrEnum
from functools import partial
from typing import Annotated

import typer

from anykube import settings
from anykube.binaries.selectors import Origin
from anykube.cli.console import console
from anykube.cli.options import Addons, Bridge, Config, From, FromSnapshot, HostPorts, Kubeconfig, Name, SimulatedNodes
from anykube.config.spec import ClusterSpec, RuntimeMode
from anykube.errors import InputError

app = typer.Typer(name="create", help="Start a cluster.")


class PlanFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


@app.command()
def cluster(
    name: Name = None,
    kubernetes: Annotated[
        str | None,
        typer.Option(
            "-k",
            "--kubernetes",
            metavar="VERSION",
            help="Run this version: 1.30, v1.30.3, next, ci, git:REF or a source tree's path."
            " [default: the config's, or stable]",
        ),
    ] = None,
    image: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Run a build that `build node-image` named, or the version in a name like kindest/node:v1.30.3.",
        ),
    ] = None,
    origin: From = None,
    runtime_mode: Annotated[
        RuntimeMode | None, typer.Option(help="Set how a node agent hooks into the runtime. [default: the config's]")
    ] = None,
    config: Config = None,
    workers: Annotated[int, typer.Option(metavar="N", help="Start this many workers, besides the control plane.")] = 0,
    simulated_nodes: SimulatedNodes = None,
    addons: Addons = None,
    host_ports: HostPorts = None,
    network: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Share a network with the other clusters that name it. [default: none]"),
    ] = None,
    bridge: Bridge = None,
    snapshot: FromSnapshot = None,
    kubeconfig: Kubeconfig = None,
    retain: Annotated[
        bool, typer.Option("--retain", help="Keep a cluster that fails to start, for `export logs` and `exec --node`.")
    ] = False,
    verbose: Annotated[bool, typer.Option("-v", "--verbose", help="Print a timeline of the start.")] = False,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run", help="Print every file and command line, and start nothing. This needs no privilege."
        ),
    ] = False,
    format: Annotated[
        PlanFormat | None, typer.Option(help="Print the plan of --dry-run in this format. [default: text]")
    ] = None,
) -> None:
    """Start a cluster, and switch your kubeconfig to it.

    It waits until the cluster is usable.

    Examples:
      anykube create cluster -k 1.34 --workers 2
      anykube create cluster -n dev --config kind.yaml --addon metrics-server
      anykube create cluster --simulated-nodes 1000
      # Build Kubernetes from a source tree.
      anykube create cluster -k ../kubernetes
    """
    settings.require_linux()
    from anykube.cluster import ManagedCluster, create_cluster, create_from_snapshot
    from anykube.config.node_images import with_image
    from anykube.config.requests import refuse_beside_snapshot, requested_spec

    if format and not dry_run:
        raise InputError("--format goes with --dry-run")
    if verbose and dry_run:
        raise InputError("--dry-run starts nothing, so -v has no timeline to print")
    console.verbose = verbose
    if image is not None and kubernetes is not None:
        raise InputError("--image and -k both pick the version", remedy="Keep one.")
    if snapshot is not None:
        shape = {
            "-k": kubernetes,
            "--image": image,
            "--from": origin,
            "--runtime-mode": runtime_mode,
            "--config": config,
        }
        more = {
            "--workers": workers,
            "--simulated-nodes": simulated_nodes,
            "--addon": addons,
            "--host-port": host_ports,
        }
        refuse_beside_snapshot(
            **shape, **more, **{"--network": network, "--bridge": bridge is not None, "--dry-run": dry_run}
        )
    spec = requested_spec(
        console,
        name=name,
        default_name=settings.default_cluster(),
        config=config,
        kubernetes=kubernetes,
        workers=workers,
        host_ports=host_ports or (),
        addons=addons or (),
        simulated_nodes=simulated_nodes or 0,
    )
    spec = spec.with_runtime_mode(runtime_mode).with_bridge(bridge).with_network(network)
    if image is not None:
        spec = with_image(spec, image, console)
    if dry_run:
        _print_plan(spec, origin or "auto", format)
        return

    name, path = spec.name, ManagedCluster.check_kubeconfig(spec, kubeconfig).absolute()
    export = partial(ManagedCluster.export_kubeconfig, path=kubeconfig)
    if snapshot is None:
        created = create_cluster(spec, console, retain=retain, origin=origin or "auto", when_usable=export)
    else:
        created = create_from_snapshot(name, snapshot, console, retain=retain, when_usable=export)
    choice = [] if name == settings.default_cluster() else ["-n", name]
    console.note(f"\n{name} runs Kubernetes {created.kubernetes}, and is the current context of {path}. Try:\n")
    console.note("  " + shlex.join(["anykube", "exec", *choice, "--", "kubectl", "get", "nodes"]))


def _print_plan(spec: ClusterSpec, origin: Origin, format: PlanFormat | None) -> None:
    from anykube import goyaml
    from anykube.cluster import enclosing, prepare_cluster
    from anykube.plan.describe import describe

    pinned = enclosing.pin_for_cell(spec, console, origin)
    if pinned.found.detail:
        console.note(pinned.found.detail)
    prepared = prepare_cluster(pinned.spec)
    for warning in prepared.warnings:
        console.warn(warning)
    described = {"kubernetes": prepared.spec.kubernetes, **describe(prepared.plan)}
    print(json.dumps(described, indent=2) if format is PlanFormat.JSON else goyaml.dump(described).rstrip())
