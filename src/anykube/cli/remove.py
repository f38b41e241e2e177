"""`anykube remove node`."""

from typing import Annotated

import typer

import anykube
from anykube.cli.console import console
from anykube.cli.options import Name
from anykube.errors import InputError

app = typer.Typer(name="remove", help="Remove a node from a running cluster.")


@app.command()
def node(
    node: Annotated[
        str | None, typer.Argument(metavar="[NODE]", help="Name the node, with or without the cluster's name in front.")
    ] = None,
    name: Name = None,
    simulated: Annotated[
        bool, typer.Option("--simulated", help="Remove the simulated nodes with the highest numbers.")
    ] = False,
    count: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Remove this many simulated nodes. [default: 1]")
    ] = None,
    pool: Annotated[str | None, typer.Option(metavar="NAME", help="Take the simulated nodes from this pool.")] = None,
) -> None:
    """Remove a worker or simulated nodes from a running cluster.

    A node's files, its Node object and its pods are removed too. It is not drained first.

    Examples:
      anykube remove node worker2
      anykube remove node --simulated --count 100
    """
    if simulated == (node is not None):
        raise InputError("name one node, or give --simulated")
    if node is None:
        anykube.Cluster.get(name).remove_simulated_nodes(count or 1, pool=pool, progress=console)
        return
    if count or pool is not None:
        raise InputError("--count and --pool go with --simulated")
    found = anykube.Cluster.get(name).node(node)
    with console.step(f"Removing {found.name}"):
        found.remove()
