"""`anykube cache`: listing and pruning downloads and builds."""

from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from anykube.cli.console import Format, console, print_rows
from anykube.cli.options import OutputFormat
from anykube.config.units import parse_duration
from anykube.settings import require_linux

if TYPE_CHECKING:
    from anykube.binaries.cache import CacheEntry

app = typer.Typer(name="cache", help="See and free the space that downloads and builds take.")


@app.callback()
def _on_linux_only() -> None:
    require_linux()


@app.command("list")
def list_entries(format: OutputFormat = Format.TEXT) -> None:
    """List what is in the cache.

    The cache holds programs, builds, Go toolchains, build caches and git mirrors.

    Examples:
      anykube cache list
    """
    from anykube.binaries import list_cache

    _print(list_cache(), format, if_none="The cache is empty.")


@app.command()
def prune(
    unused_for: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Keep what was used more recently than this, such as 30d.")
    ] = None,
    format: OutputFormat = Format.TEXT,
) -> None:
    """Remove the cached programs that no cluster or snapshot uses.

    It lists what it has removed.

    Examples:
      anykube cache prune --unused-for 30d
    """
    from anykube.binaries import prune_cache
    from anykube.cluster import ManagedCluster, StoredSnapshot

    age = None if unused_for is None else timedelta(seconds=parse_duration(unused_for))
    clusters = filter(None, map(ManagedCluster.find, ManagedCluster.names()))
    in_use = {Path(package.root) for each in clusters for package in each.packages.values()}
    in_use |= {
        Path(package.root)
        for each in StoredSnapshot.all(progress=console)
        for package in each.record.all_packages.values()
    }
    _print(prune_cache(keep=in_use, unused_for=age), format, if_none="There was nothing to remove.")


def _print(entries: Iterable["CacheEntry"], format: Format, *, if_none: str) -> None:
    rows = [
        {
            "name": entry.package.name,
            "version": entry.package.version,
            "source": entry.package.source,
            "size": entry.size if format is Format.JSON else f"{entry.size / 2**20:.0f} MiB",
            "lastUsed": entry.last_used.isoformat(timespec="seconds"),
        }
        for entry in entries
    ]
    print_rows(rows, format, if_none=if_none)
