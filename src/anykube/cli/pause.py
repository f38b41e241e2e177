"""`anykube pause cluster`."""

import typer

import anykube
from anykube.cli.console import console
from anykube.cli.options import Name

app = typer.Typer(name="pause", help="Freeze a cluster.")


@app.command()
def cluster(name: Name = None) -> None:
    """Freeze all of a cluster's nodes.

    It then takes no CPU, and keeps its memory.

    Examples:
      anykube pause cluster -n dev
    """
    found = anykube.Cluster.get(name)
    with console.step(f"Pausing {found.name}"):
        found.pause(progress=console)
