"""`anykube report`, and the summary that it shares with `anykube test`."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from anykube.cli.console import Format, console, print_rows
from anykube.cli.options import OutputFormat

if TYPE_CHECKING:
    from anykube.matrix.results import RunResult

_MOST_PODS_NAMED = 10


def report(
    directories: Annotated[
        list[Path],
        typer.Argument(metavar="DIR...", help="Read the reports in or below these directories."),
    ],
    report_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the merged report here. [default: nowhere]")
    ] = None,
    format: OutputFormat = Format.TEXT,
) -> None:
    """Merge the reports of a run's shards.

    It fails if a cell failed or is missing.

    Examples:
      anykube report downloads/ --report-dir report
    """
    from anykube.matrix.reports import write_reports
    from anykube.matrix.reports.shards import merge

    merger = merge(directories, console, target=report_dir)
    with tempfile.TemporaryDirectory() as scratch:
        directory = report_dir or Path(scratch)
        if report_dir or format is Format.MARKDOWN:
            merger.copy_to(directory, console, artifacts=report_dir is not None)
        if report_dir:
            write_reports(merger.run, report_dir)
            console.note(f"The report is in {report_dir}")
        print_run(merger.run, directory, format)
    raise typer.Exit(merger.run.exit_status)


def print_run(run: "RunResult", directory: Path, format: Format) -> None:
    """Print the summary that `test` and `report` end with."""
    from anykube.matrix.reports import as_markdown
    from anykube.text import duration, one_line

    run = run.redacted()
    if format is Format.JSON:
        print(run.as_json())
    elif format is Format.MARKDOWN:
        print(as_markdown(run, directory), end="")
    else:
        has_setup = any(cell.setup_seconds is not None for cell in run.cells)
        rows = [
            {
                "cell": cell.name,
                "kubernetes": one_line(cell.versions, 200),
                "outcome": cell.label,
                "cluster": duration(cell.cluster_seconds),
                **({"setup": duration(cell.setup_seconds)} if has_setup else {}),
                "command": duration(cell.command_seconds),
                "reason": one_line(cell.remark, 300),
            }
            for cell in run.cells
        ]
        print_rows(rows, format)
        for cell in (cell for cell in run.cells if cell.unhealthy_pods):
            print(f"\nUnhealthy pods on {cell.name}:")
            for pod in cell.unhealthy_pods[:_MOST_PODS_NAMED]:
                print(" ", one_line(f"{pod.label}: {pod.why}", 700))
            if cell.unhealthy_pods[_MOST_PODS_NAMED:]:
                print("  The report names more.")
        print(f"\n{run.verdict}")
