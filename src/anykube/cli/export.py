import tempfile
from pathlib import Path
from typing import Annotated

import typer

import anykube
from anykube.cli.console import console
from anykube.cli.options import Kubeconfig, Name

app = typer.Typer(name="export", help="Export a cluster's kubeconfig or logs.")


@app.command()
def kubeconfig(name: Name = None, kubeconfig: Kubeconfig = None) -> None:
    """Merge a cluster's context into your kubeconfig, and switch to it."""
    cluster = anykube.Cluster.get(name)
    console.note(f"{cluster.name} is the current context of {cluster.export_kubeconfig(kubeconfig)}.")


@app.command()
def logs(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="[default: a new temporary folder]")] = None,
    name: Name = None,
) -> None:
    """Copy out every node's component and pod logs, and print where they are."""
    cluster = anykube.Cluster.get(name)
    folder = folder or Path(tempfile.mkdtemp(prefix=f"{cluster.name}-logs-"))
    with console.step("Exporting logs"):
        cluster.export_logs(folder)
    print(folder)
