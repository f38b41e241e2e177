"""`anykube test`: its options become a matrix, whose cells it lists or runs."""

import json
import shlex
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from anykube.cli.console import Format, console, print_rows
from anykube.cli.options import (
    Addons,
    Bridge,
    Config,
    From,
    FromSnapshot,
    HostPorts,
    Inside,
    MatrixFile,
    NoCluster,
    SimulatedNodes,
    Workers,
)
from anykube.errors import InputError
from anykube.redaction import redact
from anykube.settings import require_linux

if TYPE_CHECKING:
    from anykube.config.matrix import Matrix
    from anykube.matrix.cells import Cell

_MOST_GITHUB_JOBS = 256


class TestFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    GITHUB = "github"


def _option(metavar: str, help: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, **limits)


def test(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="Run this command in each cell.")
    ] = None,
    file: MatrixFile = None,
    kubernetes: Annotated[
        str | None,
        _option(
            "VERSIONS",
            "Test these versions, such as 1.22,1.29..stable,ci. [default: the file's, or stable]",
            "-k",
            "--kubernetes",
        ),
    ] = None,
    runtime_mode: Annotated[
        str | None,
        _option(
            "MODES", "Test these of the runtime modes standalone,nri,proxy. [default: the config's, or standalone]"
        ),
    ] = None,
    origin: From = None,
    config: Config = None,
    workers: Workers = None,
    simulated_nodes: SimulatedNodes = None,
    addons: Addons = None,
    host_ports: HostPorts = None,
    snapshot: FromSnapshot = None,
    no_cluster: NoCluster = False,
    bridge: Bridge = None,
    inside: Inside = False,
    timeout: Annotated[
        str | None, _option("DURATION", "Limit the command to this time in each cell. [default: 1h]")
    ] = None,
    retries: Annotated[
        int | None, _option("N", "Try a cell again up to this many times. [default: the file's, or 0]", min=0, max=10)
    ] = None,
    fail_fast: Annotated[
        bool, typer.Option("--fail-fast", help="End the run at the first cell that does not pass.")
    ] = False,
    jobs: Annotated[int, _option("N", "Run this many cells side by side.", "-j", "--jobs", min=1)] = 1,
    cell: Annotated[list[str] | None, _option("NAME", "Run only these cells. You may use commas and *.")] = None,
    shard: Annotated[str | None, _option("I/N", "Run only the Ith of N equal shares of the cells.")] = None,
    branch: Annotated[
        str | None, _option("NAME", "Match the file's rules against this branch. [default: CI's, or git's]")
    ] = None,
    list_only: Annotated[bool, typer.Option("--list", help="Print the cells, and run nothing.")] = False,
    report_dir: Annotated[
        str | None, _option("DIR", "Write the reports and logs here. [default: a new directory]")
    ] = None,
    retain: Annotated[bool, typer.Option("--retain", help="Keep the cluster of a cell that fails.")] = False,
    standby: Annotated[
        bool, typer.Option("--standby", help="Use clusters that the last run started ahead, and start the next run's.")
    ] = False,
    format: Annotated[
        TestFormat, typer.Option(help="Print the result in this format. Use github only with --list.")
    ] = TestFormat.TEXT,
) -> None:
    """Run your tests on a fresh cluster of each version.

    It runs COMMAND, or else what the matrix file, anykube.yaml, says. Each combination of a version, a runtime mode and
    a cluster config is a cell. Options override the file.

    Examples:
      anykube test -k 1.22,1.34 --workers 2 -- go test ./test/e2e/...
      # Let a script make its own kind cluster, of each version.
      anykube test -k 1.32..1.34 --no-cluster -- make test-e2e
      # Run the cells of anykube.yaml, two at a time.
      anykube test -j 2 --report-dir report
      # Print the cells as a matrix for GitHub Actions.
      anykube test --list --format github
    """
    from anykube import repository
    from anykube.cli.matrix import Overrides, matrix_of
    from anykube.matrix import cells

    if format is TestFormat.GITHUB and not list_only:
        raise InputError("--format github goes with --list")
    if list_only and (report_dir or retain or standby or fail_fast or jobs > 1):
        raise InputError(
            "--list runs nothing, so --report-dir, --retain, --standby, --fail-fast and -j do not go with it"
        )
    if report_dir == "":
        raise InputError("--report-dir is empty")
    matrix = matrix_of(
        file,
        command,
        Overrides(
            kubernetes=kubernetes,
            runtime_mode=runtime_mode,
            origin=origin,
            config=config,
            workers=workers,
            simulated_nodes=simulated_nodes,
            addons=addons or (),
            host_ports=host_ports or (),
            snapshot=snapshot,
            no_cluster=no_cluster,
            bridge=bridge,
            inside=inside,
            timeout=timeout,
            retries=retries,
            fail_fast=fail_fast,
            standby=standby,
        ),
    )
    whole = {kubernetes, runtime_mode, config, workers, snapshot} == {None}
    branch = branch or repository.branch_of(matrix.folder)
    every = cells.list_cells(matrix, branch, console, whole=whole)
    chosen = cells.pick(every, cell or [])
    chosen = chosen if shard is None else cells.shard(chosen, shard)
    if list_only:
        _print_cells(chosen, matrix, format)
        return

    require_linux()
    from anykube.cli.report import print_run
    from anykube.cli.watchers import choose_watcher, never_blocking
    from anykube.matrix.runner import Request, Run

    request = Request(matrix, chosen, [each.name for each in every], branch, jobs, retain, standby)
    with never_blocking():
        # A summary that a program reads must be alone on standard output.
        stdout = sys.stdout.buffer if format is TestFormat.TEXT else sys.stderr.buffer
        watcher = choose_watcher(stdout, side_by_side=min(jobs, len(chosen)))
        run = Run(request, Path(report_dir) if report_dir else None, watcher)
        try:
            run.run()
        except SystemExit:
            console.warn(f"interrupted. The report so far is in {run.directory}")
            raise
        finally:
            for each in run.result.cells:
                for kept in each.kept_clusters:
                    enter = shlex.join(["anykube", "exec", "-n", kept, "--"])
                    print(f"Kept the cluster of {each.name}. Enter it with: {enter} $SHELL", file=sys.stderr)
    if (page := run.directory / "index.html").exists():
        console.note(f"\nThe report is {page}\n")
    print_run(run.result, run.directory, Format(format))
    if run.full_disks:
        raise run.full_disks[0]
    raise typer.Exit(run.result.exit_status)


def _print_cells(cells: "list[Cell]", matrix: "Matrix", format: TestFormat) -> None:
    rows = [
        {
            "cell": cell.name,
            "kubernetes": cell.kubernetes and redact(cell.kubernetes),
            "runtimeMode": cell.runtime_mode,
            "cluster": cell.cluster and matrix.relative(cell.cluster),
            "from": cell.settings.origin,
            "allowFailure": cell.settings.allow_failure,
        }
        for cell in cells
    ]
    if format is not TestFormat.GITHUB:
        print_rows(rows, Format(format))
    elif len(rows) > _MOST_GITHUB_JOBS:
        raise InputError(f"GitHub takes {_MOST_GITHUB_JOBS} jobs in a matrix, not {len(rows)}", remedy="Use --shard.")
    else:
        print(json.dumps({"include": rows}))
