"""`anykube snapshot`: saving a cluster, and going back to it."""

from typing import Annotated

import typer

import anykube
from anykube.cli.console import Format, console, print_rows
from anykube.cli.options import Name, OutputFormat

app = typer.Typer(name="snapshot", help="Save a cluster, and go back to it.")

SnapshotName = Annotated[str, typer.Argument(metavar="NAME", help="Name the snapshot.")]


@app.command()
def save(
    snapshot: SnapshotName,
    name: Name = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace a snapshot of this name.")] = False,
) -> None:
    """Save a cluster's objects, volumes, images and nodes' files.

    A running cluster is frozen while they are copied, and then goes on.

    Examples:
      anykube snapshot save with-charts -n dev
    """
    anykube.Cluster.get(name).save_snapshot(snapshot, replace=replace, progress=console)


@app.command()
def restore(snapshot: SnapshotName, name: Name = None) -> None:
    """Replace all that a cluster holds by a snapshot.

    It waits until the cluster is usable again. For a new cluster, use `create cluster --snapshot`.

    Examples:
      anykube snapshot restore with-charts -n dev
    """
    anykube.Cluster.get(name).restore_snapshot(snapshot, progress=console)


@app.command("list")
def list_snapshots(format: OutputFormat = Format.TEXT) -> None:
    """List your snapshots.

    Examples:
      anykube snapshot list
    """
    from anykube.cluster import StoredSnapshot

    rows = [
        {
            "name": each.name,
            "kubernetes": each.kubernetes,
            "nodes": len(each.spec.nodes) + len(each.spec.simulated),
            "created": each.created.isoformat(),
        }
        for each in StoredSnapshot.all(progress=console)
    ]
    print_rows(rows, format, if_none="There are no snapshots.")


@app.command()
def delete(snapshot: SnapshotName) -> None:
    """Delete a snapshot.

    Clusters that started from it go on.

    Examples:
      anykube snapshot delete with-charts
    """
    from anykube.cluster import delete_snapshot

    if not delete_snapshot(snapshot):
        console.note(f"There is no snapshot named {snapshot}.")
