"""`anykube bench`: comparing Go benchmarks, and measuring a scheduler."""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from anykube.cli.console import console
from anykube.cli.options import Command, Name
from anykube.config.units import parse_time_limit
from anykube.errors import InputError
from anykube.settings import require_linux

if TYPE_CHECKING:
    from anykube.bench.comparison import Comparison, Levels

app = typer.Typer(name="bench", help="Compare Go benchmarks before and after a change, or measure a scheduler.")


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    CSV = "csv"
    JSON = "json"


class Workload(StrEnum):
    PLAIN = "plain"
    SPREAD = "spread"
    AFFINITY = "affinity"
    PREEMPTION = "preemption"


FailAbove = Annotated[
    str | None,
    typer.Option(metavar="PCT", help="Fail on a significant regression above this, such as 5%, or on a failed run."),
]
OutputFormat = Annotated[Format, typer.Option("--format", help="Print the result in this format.")]
Alpha = Annotated[float, typer.Option(metavar="P", help="Call a change significant if its p-value is at most this.")]
Confidence = Annotated[float, typer.Option(metavar="LEVEL", help="Give the intervals this confidence.")]
Ignore = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KEY", help="Compare although this configuration line differs, such as cpu. You may repeat this option."
    ),
]


@app.command()
def compare(
    old: Annotated[
        Path, typer.Argument(metavar="OLD", help="Read the results before the change here. Give - for standard input.")
    ],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="Read the results after the change here.")],
    fail_above: FailAbove = None,
    format: OutputFormat = Format.TEXT,
    alpha: Alpha = 0.05,
    confidence: Confidence = 0.95,
    ignore: Ignore = None,
) -> None:
    """Compare two files of benchmark results.

    Each is in Go's benchmark format, or is the output of `go test -json`.

    Examples:
      anykube bench compare old.txt new.txt --fail-above 5%
    """
    from anykube.bench import comparison
    from anykube.bench.results import name_of, parse, read

    levels, limit = _levels(alpha, confidence), _limit(fail_above)
    if str(old) == str(new) == "-":
        raise InputError("OLD and NEW cannot both be standard input", remedy="Name a file for one of them.")
    before, after = (parse(read(path, name_of(path)), name_of(path), ignore=ignore or ()) for path in (old, new))
    _conclude(comparison.compare(before, after, levels), limit, format)


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Command,
    base: Annotated[str, typer.Option(metavar="REF", help="Compare with this branch, tag or commit.")],
    count: Annotated[int, typer.Option(metavar="N", min=1, help="Run the command this many times on each side.")] = 10,
    save: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the output here, as old.txt and new.txt.")
    ] = None,
    fail_above: FailAbove = None,
    format: OutputFormat = Format.TEXT,
    alpha: Alpha = 0.05,
    confidence: Confidence = 0.95,
    ignore: Ignore = None,
) -> None:
    """Compare benchmarks on a commit and on the working tree.

    It runs COMMAND on the two in turn.

    Examples:
      anykube bench run --base main -- go test -run '^$' -bench . ./...
    """
    from anykube.bench import comparison, runner

    levels, limit = _levels(alpha, confidence), _limit(fail_above)
    before, after = runner.measure(runner.Request(base, command, count, save, ignore or ()), console)
    _conclude(comparison.compare(before, after, levels), limit, format)


@app.command()
def schedule(
    name: Name = None,
    workloads: Annotated[
        list[Workload] | None,
        typer.Option("--workload", help="Schedule these pods. You may repeat this option. [default: plain]"),
    ] = None,
    template: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Schedule copies of this Pod, or of this workload's pod.")
    ] = None,
    pods: Annotated[int, typer.Option(metavar="N", min=1, max=150_000, help="Make this many pods in each run.")] = 1000,
    count: Annotated[int, typer.Option(metavar="N", min=1, help="Run each workload this many times.")] = 1,
    scheduler_name: Annotated[
        str | None, typer.Option(metavar="NAME", help="Give the pods this schedulerName. [default: the cluster's own]")
    ] = None,
    scheduler_pods: Annotated[
        str | None,
        typer.Option(
            metavar="SELECTOR", help="Take the CPU and memory from these pods. [default: found by its events]"
        ),
    ] = None,
    timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="Fail if pods wait and none is bound for this long.")
    ] = "30s",
) -> None:
    """Measure a scheduler on a cluster's simulated nodes.

    It prints pods a second, latency percentiles, and the scheduler's CPU and memory, in Go's benchmark format.

    Examples:
      anykube bench schedule --pods 2000 --workload spread --count 10
      anykube bench schedule --scheduler-name mine --template pod.yaml
    """
    require_linux()
    from anykube.bench.schedule import benchmark
    from anykube.bench.schedule.workloads import built_in, from_template
    from anykube.cluster import ManagedCluster

    if "" in (scheduler_name, scheduler_pods):
        raise InputError("--scheduler-name and --scheduler-pods cannot be empty")
    chosen = [*map(built_in, dict.fromkeys(workloads or ())), *([from_template(template)] if template else [])]
    patience = parse_time_limit(timeout)
    request = benchmark.Request(chosen or [built_in("plain")], pods, count, scheduler_name, scheduler_pods, patience)
    benchmark.run(ManagedCluster.get(name), request, console, lambda line: print(line, flush=True))


def _levels(alpha: float, confidence: float) -> "Levels":
    from anykube.bench.comparison import Levels

    for option, value, example in (("--alpha", alpha, 0.05), ("--confidence", confidence, 0.95)):
        if not 0 < value < 1:
            raise InputError(f"{option} {value:g} is not between 0 and 1", remedy=f"Give a share, such as {example}.")
    return Levels(alpha, confidence)


def _limit(text: str | None) -> float | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?|\.[0-9]+) ?%?", text)):
        raise InputError(f"--fail-above {text} is not a percentage", remedy="Give one such as 5% or 0.5%.")
    return float(found[1])


def _conclude(comparison: "Comparison", limit: float | None, format: Format) -> None:
    from anykube.bench import report
    from anykube.bench.verdict import judge, require_an_answer

    verdict = None if limit is None else judge(comparison, limit)
    writers = {
        Format.TEXT: report.as_text,
        Format.MARKDOWN: report.as_markdown,
        Format.CSV: report.as_csv,
        Format.JSON: report.as_json,
    }
    print(writers[format](comparison, verdict), flush=True)
    # These formats go to a file, and the log must still say why a job failed.
    if format is not Format.TEXT and (conclusion := report.conclusion(comparison, verdict)):
        is_clean = not comparison.problems and not (verdict and (verdict.regressions or verdict.not_judged))
        (console.note if is_clean else console.warn)(conclusion)
    require_an_answer(comparison, verdict)
    raise typer.Exit(1 if verdict and verdict.fails else 0)
