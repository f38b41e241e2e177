import json
from collections import Counter
from typing import Annotated

import typer

from anykube.cli.console import console

app = typer.Typer(name="config", help="Check or migrate a cluster config, or print its schema.")

File = Annotated[str, typer.Argument(metavar="FILE", help="A kind or anykube/v1 config, or - for standard input.")]


@app.command()
def check(file: File) -> None:
    """Report every problem of a cluster config, without starting anything."""
    from anykube.config.loading import load_cluster
    from anykube.plan.planner import review

    spec = load_cluster(file, console, default_name="anykube")
    for warning in review(spec):
        console.warn(warning)
    roles = ", ".join(f"{count} {role}" for role, count in Counter(node.role for node in spec.nodes).items())
    versions = ", ".join(dict.fromkeys(node.kubernetes or spec.kubernetes for node in spec.nodes if node.runs_pods))
    print(f"{'<stdin>' if file == '-' else file} is valid: {roles}; Kubernetes {versions}")


@app.command()
def migrate(file: File) -> None:
    """Print a cluster config in today's form, with its old format's defaults written out."""
    from anykube.config.loading import migrate_cluster

    print(migrate_cluster(file), end="")


@app.command()
def schema() -> None:
    """Print the JSON Schema of cluster configs, for editors."""
    from anykube.config.schema import cluster_schema

    print(json.dumps(cluster_schema(), indent=2))
