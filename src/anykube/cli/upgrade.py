"""`anykube upgrade`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from anykube.cli.console import Format, console
from anykube.cli.options import OutputFormat


def upgrade(
    version: Annotated[
        str,
        typer.Argument(metavar="VERSION", help="Move to this version: v1.30.4, stable, or 1.30 for its newest patch."),
    ],
    path: Annotated[Path, typer.Argument(metavar="[PATH]", help="Change this repository.")] = Path(),
    run: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COMMAND",
            help="Run this generator afterwards. You may repeat this option. [default: anykube.yaml's]",
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the diff, and touch nothing.")] = False,
    no_tidy: Annotated[bool, typer.Option("--no-tidy", help="Only edit. Do not tidy, vendor or build.")] = False,
    format: OutputFormat = Format.TEXT,
) -> None:
    """Move a Go repository to another Kubernetes version.

    It never commits or pushes. To move a running cluster, see `anykube upgrade cluster`.

    Examples:
      anykube upgrade 1.34 --dry-run
      anykube upgrade 1.34 --run "make generate" --format markdown
    """
    from anykube.upgrade import flow, report
    from anykube.upgrade.draft import as_patch

    outcome = flow.upgrade(flow.Request(path, version, run or (), dry_run, tidy=not no_tidy), console)
    if dry_run and format is Format.TEXT:
        sys.stdout.buffer.write(as_patch(outcome.edits))
        sys.stdout.buffer.flush()
        console.note(f"\n{report.as_text(outcome)}")
    else:
        print(
            {Format.TEXT: report.as_text, Format.JSON: report.as_json, Format.MARKDOWN: report.as_markdown}[format](
                outcome
            )
        )
    raise typer.Exit(outcome.exit_status)
