"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from anykube.binaries.selectors import Origin
from anykube.cli.console import Format

From = Annotated[
    Origin | None,
    typer.Option(
        "--from",
        help="Take the release, or build its tag. With auto, build only if there is no release. [default: auto]",
    ),
]
Name = Annotated[
    str | None,
    typer.Option(
        "-n", "--name", metavar="NAME", help="Use the cluster of this name. [default: $ANYKUBE_CLUSTER, or anykube]"
    ),
]
Kubeconfig = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Change this kubeconfig. [default: the one that kubectl uses]")
]
Inside = Annotated[
    bool, typer.Option("--inside", help="Run in the cluster's network, which reaches pods, Services and cluster DNS.")
]
Bridge = Annotated[
    bool | None,
    typer.Option(
        "--bridge/--no-bridge", help="Serve the API versions that this Kubernetes lacks. [default: the config's, or no]"
    ),
]
OutputFormat = Annotated[Format, typer.Option("--format", help="Print the result in this format.")]
Command = Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="Run this command.")]
NodeName = Annotated[
    str, typer.Argument(metavar="NODE", help="Name the node, with or without the cluster's name in front.")
]
HostPorts = Annotated[
    list[int] | None,
    typer.Option(
        "--host-port",
        metavar="PORT",
        help="Let nodes and pods reach this port of your loopback. You may repeat this option.",
    ),
]
Addons = Annotated[
    list[str] | None,
    typer.Option(
        "--addon", metavar="NAME", help="Install this add-on, as `get addons` names it. You may repeat this option."
    ),
]
Config = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Read this kind or anykube cluster config. Give - for standard input."),
]
SimulatedNodes = Annotated[
    int | None, typer.Option(metavar="N", min=0, help="Add this many nodes that kwok simulates, beside the real ones.")
]
FromSnapshot = Annotated[
    str | None, typer.Option("--snapshot", metavar="NAME", help="Start from this snapshot, in place of a new cluster.")
]
MatrixFile = Annotated[
    Path | None,
    typer.Option(
        "-f", "--file", metavar="FILE", help="Read this matrix file. [default: anykube.yaml, if there is no COMMAND]"
    ),
]
Workers = Annotated[int | None, typer.Option(metavar="N", help="Start this many workers, besides the control plane.")]
NoCluster = Annotated[
    bool, typer.Option("--no-cluster", help="Start no cluster, for a command that makes its own or uses envtest.")
]
