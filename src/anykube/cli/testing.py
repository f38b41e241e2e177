import sys
from pathlib import Path
from typing import Annotated

import typer

from anykube.cli.console import console
from anykube.cli.options import Command, Config, HostPorts, Inside, OutputFormat, Workers
from anykube.cli.output import Format, print_rows
from anykube.config.durations import parse_duration
from anykube.errors import InputError
from anykube.settings import require_linux


def test(
    command: Command,
    kubernetes: Annotated[
        str | None,
        typer.Option(
            "-k", "--kubernetes", metavar="VERSIONS", help="1.22,1.29..stable. [default: the config's, or stable]"
        ),
    ] = None,
    config: Config = None,
    workers: Workers = 0,
    host_ports: HostPorts = None,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="The command's time limit on each version.")] = "1h",
    report_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where run.json, output and logs go. [default: a new folder]")
    ] = None,
    retain: Annotated[bool, typer.Option("--retain", help="Keep the cluster of a version that fails.")] = False,
    inside: Inside = False,
    format: OutputFormat = Format.TEXT,
) -> None:
    """Run a command on a fresh cluster of each version."""
    require_linux()
    from anykube.binaries import resolve_list
    from anykube.cluster.record import new_id
    from anykube.config.requests import requested_spec
    from anykube.matrix.runner import Run, run_all

    if not (seconds := parse_duration(timeout)):
        raise InputError(f"--timeout {timeout} leaves the command no time")
    # A summary that a program reads must be alone on standard output.
    echo = (sys.stdout.buffer if format is Format.TEXT else sys.stderr.buffer, sys.stderr.buffer)
    spec = requested_spec(
        console,
        name=f"test-{new_id()}",
        default_name="",
        config=config,
        kubernetes=None,
        workers=workers,
        host_ports=host_ports or (),
    )
    specs = (
        [spec] if kubernetes is None else [spec.with_version(str(each)) for each in resolve_list(kubernetes, console)]
    )
    run = Run(command, specs, seconds, inside, retain, report_dir, echo)
    result = run_all(run, console)

    console.note(f"\nThe report is in {result.folder}\n")
    if format is Format.JSON:
        print(result.record.read_text(), end="")
    else:
        rows = [
            {
                "kubernetes": cell.kubernetes,
                "outcome": cell.outcome,
                "cluster": _seconds(cell.cluster_seconds),
                "command": _seconds(cell.command_seconds),
                "reason": (cell.reason or "").partition("\n")[0],
            }
            for cell in result.cells
        ]
        print_rows(rows, format)
    raise typer.Exit(result.exit_status)


def _seconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds:.1f} s"
