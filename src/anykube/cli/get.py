"""`anykube get`: clusters, nodes, add-ons, a kubeconfig, versions or envtest's assets."""

import os
from typing import Annotated

import typer

import anykube
from anykube.cli.console import Format, console, print_rows
from anykube.cli.options import From, Name, OutputFormat
from anykube.settings import default_cluster, require_linux

app = typer.Typer(name="get", help="List clusters, nodes, add-ons and versions, or print a kubeconfig or a path.")


@app.command()
def clusters(format: OutputFormat = Format.TEXT) -> None:
    """List your clusters.

    Examples:
      anykube get clusters --format json
    """
    from anykube.cluster import ManagedCluster

    rows = [
        {
            "name": cluster.name,
            "kubernetes": cluster.spec.kubernetes,
            "nodes": len(cluster.spec.nodes) + len(cluster.spec.simulated),
            "state": cluster.status(),
        }
        for cluster in ManagedCluster.all_with_standbys(console)
    ]
    print_rows(rows, format, if_none="There are no clusters.")


@app.command()
def nodes(name: Name = None, format: OutputFormat = Format.TEXT) -> None:
    """List a cluster's nodes.

    Each pool of simulated nodes takes one row.

    Examples:
      anykube get nodes -n dev
    """
    from anykube.cluster import ManagedCluster

    cluster = ManagedCluster.get(name)
    rows: list[dict[str, object]] = [
        {
            "name": node.name,
            "role": node.role,
            "address": node.address,
            "state": cluster.status(node),
            "ports": [f"{host_port}->{port}" for port, host_port in node.ports.items()],
        }
        for node in cluster.nodes
    ]
    if pools := [pool for pool in cluster.spec.pools if pool.numbers]:
        running = cluster.running_simulated_nodes()
        rows = [row | {"count": 1} for row in rows]
        for pool in pools:
            count, up = len(pool.numbers), len(running & {*map(cluster.spec.simulated_name, pool.numbers)})
            state = "running" if up == count else f"{up} running, {count - up} stopped" if up else "stopped"
            rows.append(
                {"name": pool.name, "role": "simulated", "address": None, "state": state, "ports": [], "count": count}
            )
    print_rows(rows, format)


@app.command()
def addons(name: Name = None, format: OutputFormat = Format.TEXT) -> None:
    """List the add-ons, and say which of them a cluster has.

    Examples:
      anykube get addons
    """
    from anykube.cluster import ManagedCluster
    from anykube.plan.addons import optional

    has_cluster = name is not None or default_cluster() in ManagedCluster.names()
    installed = anykube.Cluster.get(name).addons if has_cluster else []
    rows = [
        {"name": each, "installed": each in installed, "kubernetes": f"1.{addon.OLDEST}+", "gives": addon.SUMMARY}
        for each, addon in optional.catalogue().items()
    ]
    print_rows(rows, format)


@app.command()
def services(name: Name = None, format: OutputFormat = Format.TEXT) -> None:
    """List a cluster's LoadBalancer Services.

    Each row is one port of a Service, with the address at which the host reaches it. The cluster needs the add-on
    load-balancer.

    Examples:
      anykube get services -n dev
    """
    from anykube.cluster import ManagedCluster
    from anykube.controllers.load_balancer import HOST_ADDRESS

    cluster = ManagedCluster.get(name)
    rows = [
        {
            "namespace": service.namespace,
            "name": service.name,
            "addresses": service.addresses,
            "port": port,
            "host": host_port and f"{HOST_ADDRESS}:{host_port}",
        }
        for service in cluster.services
        for port, host_port in service.ports.items() or [(None, None)]
    ]
    hint = f" They get one from an add-on: anykube add addon load-balancer -n {cluster.name}"
    has_addon = "load-balancer" in cluster.addons
    print_rows(rows, format, if_none=f"No LoadBalancer Service has an address.{'' if has_addon else hint}")


@app.command()
def kubeconfig(name: Name = None) -> None:
    """Print a kubeconfig for a cluster's administrator.

    It holds the administrator's key, so set `umask 077` before you redirect it to a file.

    Examples:
      anykube get kubeconfig -n dev
    """
    print(anykube.Cluster.get(name).kubeconfig.read_text(), end="")


@app.command()
def envtest(
    kubernetes: Annotated[
        str | None,
        typer.Option(
            "-k",
            "--kubernetes",
            metavar="VERSION",
            help="Get this version: 1.30, v1.30.3, next, ci, git:REF or a source tree's path."
            " [default: $ANYKUBE_KUBERNETES, or stable]",
        ),
    ] = None,
    origin: From = None,
) -> None:
    """Print the directory for envtest's KUBEBUILDER_ASSETS.

    It downloads or builds etcd, kube-apiserver and kubectl if the cache lacks them. It starts no cluster, and needs no
    privilege.

    Examples:
      anykube get envtest -k 1.34
    """
    from anykube.binaries import locate
    from anykube.cluster import provide_assets

    selector = (os.environ.get("ANYKUBE_KUBERNETES") or "stable") if kubernetes is None else kubernetes
    found = locate(selector, console, origin=origin or "auto")
    found.make(console)
    print(provide_assets(found.version, console))


@app.command()
def versions(format: OutputFormat = Format.TEXT) -> None:
    """List the Kubernetes versions that are available.

    These are the versions that your sources offer, and those that are cached.

    Examples:
      anykube get versions
    """
    require_linux()
    from anykube.binaries import list_versions

    rows = [
        {"version": str(offer.version), "sources": offer.sources, "cached": offer.cached}
        for offer in list_versions(console)
    ]
    print_rows(rows, format, if_none="No source offers Kubernetes. Check ANYKUBE_SOURCES.")
