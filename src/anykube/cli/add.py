"""`anykube add`: a node or an add-on."""

from typing import Annotated, Any

import typer

import anykube
from anykube.cli.console import console
from anykube.cli.options import Name
from anykube.errors import InputError

app = typer.Typer(name="add", help="Add a node or an add-on to a running cluster.")


def _repeatable(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=f"{help} You may repeat this option.")


@app.command()
def node(
    name: Name = None,
    count: Annotated[int, typer.Option(metavar="N", min=1, help="Add this many.")] = 1,
    kubernetes: Annotated[
        str | None,
        typer.Option(
            "-k", "--kubernetes", metavar="VERSION", help="Run this version on it. [default: the control plane's]"
        ),
    ] = None,
    cpu: Annotated[
        str | None, typer.Option(metavar="CORES", help="Give each this much CPU, such as 1 or 500m.")
    ] = None,
    memory: Annotated[str | None, typer.Option(metavar="SIZE", help="Give each this much memory, such as 2Gi.")] = None,
    labels: Annotated[list[str] | None, _repeatable("--label", "KEY=VALUE", "Give each this label.")] = None,
    taints: Annotated[list[str] | None, _repeatable("--taint", "KEY=VALUE:EFFECT", "Give each this taint.")] = None,
    simulated: Annotated[bool, typer.Option("--simulated", help="Add nodes that kwok simulates.")] = False,
    pool: Annotated[str | None, typer.Option(metavar="NAME", help="Put the simulated nodes in this pool.")] = None,
    resources: Annotated[
        list[str] | None, _repeatable("--resource", "NAME=AMOUNT", "Give each simulated node this resource.")
    ] = None,
    zones: Annotated[list[str] | None, _repeatable("--zone", "NAME", "Deal the simulated nodes to this zone.")] = None,
) -> None:
    """Add workers or simulated nodes to a running cluster.

    It waits until the nodes are usable, and prints their names.

    Examples:
      anykube add node --cpu 1 --memory 2Gi --label disk=ssd --taint dedicated=db:NoSchedule
      anykube add node --simulated --count 100 --resource nvidia.com/gpu=8 --zone a --zone b
    """
    from anykube.config.labels import parse_pairs
    from anykube.config.spec import MOST_NODES

    marks = parse_pairs(labels or (), "label")
    if simulated:
        if kubernetes is not None:
            raise InputError("simulated nodes report the control plane's version, so -k does not go with --simulated")
        sizes = [
            f"{resource}={amount}" for resource, amount in (("cpu", cpu), ("memory", memory)) if amount is not None
        ]
        amounts = parse_pairs([*sizes, *(resources or ())], "resource")
        added = anykube.Cluster.get(name).add_simulated_nodes(
            count, pool=pool, resources=amounts, labels=marks, taints=taints or (), zones=zones or (), progress=console
        )
        print(*(each.name for each in added), sep="\n")
        return
    for option, given in (("--pool", pool), ("--resource", resources), ("--zone", zones)):
        if given is not None:
            raise InputError(f"{option} goes with --simulated")
    cluster = anykube.Cluster.get(name)
    if len(cluster.nodes) + count > MOST_NODES:
        raise InputError(f"a cluster can have at most {MOST_NODES} real nodes", remedy="For more, add --simulated.")
    for _ in range(count):
        print(
            cluster.add_node(
                kubernetes=kubernetes, cpu=cpu, memory=memory, labels=marks, taints=taints or (), progress=console
            ).name,
            flush=True,
        )


@app.command()
def addon(
    addons: Annotated[
        list[str], typer.Argument(metavar="ADDON...", help="Install these add-ons, as `get addons` names them.")
    ],
    name: Name = None,
) -> None:
    """Install add-ons in a running cluster.

    It waits until they work. One that does not is taken away again.

    Examples:
      anykube add addon metrics-server
    """
    from anykube.config.spec import parse_addons

    wanted = parse_addons(addons)
    anykube.Cluster.get(name).add_addon(*wanted, progress=console)
