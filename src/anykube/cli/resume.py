"""`anykube resume cluster`."""

import typer

import anykube
from anykube.cli.console import console
from anykube.cli.options import Name

app = typer.Typer(name="resume", help="Thaw a paused cluster.")


@app.command()
def cluster(name: Name = None) -> None:
    """Let a paused cluster go on where it was.

    No container is restarted.

    Examples:
      anykube resume cluster -n dev
    """
    anykube.Cluster.get(name).resume(progress=console)
