import json
import shlex
from enum import StrEnum
from typing import Annotated

import typer

import anykube
from anykube import settings
from anykube.cli.console import console
from anykube.cli.options import HostPorts, Kubeconfig, Name, Workers
from anykube.config.spec import ClusterSpec
from anykube.errors import InputError

app = typer.Typer(name="create", help="Start a cluster.")


class PlanFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


@app.command()
def cluster(
    name: Name = None,
    kubernetes: Annotated[
        str, typer.Option("-k", "--kubernetes", metavar="VERSION", help="1.30, v1.30.3 or stable.")
    ] = "stable",
    workers: Workers = 0,
    host_ports: HostPorts = None,
    kubeconfig: Kubeconfig = None,
    retain: Annotated[bool, typer.Option("--retain", help="Keep a cluster that fails to start.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print every file and command; start nothing.")] = False,
    format: Annotated[PlanFormat | None, typer.Option(help="How --dry-run prints. [default: text]")] = None,
) -> None:
    """Start a cluster, wait until it is usable, and switch your kubeconfig to it."""
    from anykube.kubeconfig import check

    settings.require_linux()
    name = settings.default_cluster() if name is None else name
    if dry_run:
        _print_plan(ClusterSpec.with_workers(name, workers).with_host_ports(host_ports or ()), kubernetes, format)
        return
    if format:
        raise InputError("--format goes with --dry-run")

    check(kubeconfig)
    created = anykube.Cluster.create(
        name, kubernetes=kubernetes, workers=workers, host_ports=host_ports or (), retain=retain, progress=console
    )
    try:
        path = created.export_kubeconfig(kubeconfig)
    except BaseException:
        if not retain:
            created.delete()
        raise
    choice = [] if name == settings.default_cluster() else ["-n", name]
    console.note(f"\n{name} runs Kubernetes {created.kubernetes}, and is the current context of {path}. Try:\n")
    console.note("  " + shlex.join(["anykube", "exec", *choice, "--", "kubectl", "get", "nodes"]))


def _print_plan(spec: ClusterSpec, kubernetes: str, format: PlanFormat | None) -> None:
    from anykube import binaries
    from anykube.cluster.host.survey import survey
    from anykube.plan.describe import describe
    from anykube.plan.formats import as_yaml
    from anykube.plan.planner import plan_cluster

    version = binaries.resolve(kubernetes, console)
    plan = {
        "kubernetes": str(version),
        **describe(plan_cluster(spec, version, survey(version.minor, len(spec.nodes)).host)),
    }
    print(json.dumps(plan, indent=2) if format is PlanFormat.JSON else as_yaml(plan).rstrip())
