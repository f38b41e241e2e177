"""`anykube bisect`."""

import sys
import textwrap
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from anykube.cli.console import console
from anykube.cli.options import (
    Addons,
    Bridge,
    Config,
    From,
    HostPorts,
    Inside,
    MatrixFile,
    NoCluster,
    SimulatedNodes,
    Workers,
)
from anykube.errors import ClusterError, InputError
from anykube.settings import require_linux
from anykube.text import counted, one_line

if TYPE_CHECKING:
    from anykube.matrix.bisection.candidates import Ends
    from anykube.matrix.bisection.search import Gap
    from anykube.matrix.bisection.trials import Trials

_MOST_NAMED = 5


def bisect(
    good: Annotated[str, typer.Option(metavar="VERSION", help="Name a release or a git:REF on which the test passes.")],
    bad: Annotated[str, typer.Option(metavar="VERSION", help="Name one on which it fails. Either may be the newer.")],
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="Run this command on each version.")
    ] = None,
    file: MatrixFile = None,
    repeat: Annotated[
        int,
        typer.Option(metavar="N", min=1, max=1000, help="Call a version good only if the test passes this many times."),
    ] = 1,
    origin: From = None,
    runtime_mode: Annotated[str | None, typer.Option(metavar="MODES", help="Test these runtime modes.")] = None,
    config: Config = None,
    workers: Workers = None,
    simulated_nodes: SimulatedNodes = None,
    addons: Addons = None,
    host_ports: HostPorts = None,
    no_cluster: NoCluster = False,
    bridge: Bridge = None,
    inside: Inside = False,
    timeout: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Fail a run that takes longer than this. [default: 1h]")
    ] = None,
    report_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write each run's report below this. [default: a new directory]")
    ] = None,
) -> None:
    """Find the version that broke a test.

    It finds the first bad minor and then the first bad release in it, or between git revisions the first bad commit.
    After Ctrl-C, the same command goes on where it was.

    Examples:
      anykube bisect --good 1.29 --bad 1.34 -- go test ./test/e2e/...
      anykube bisect --good git:v1.34.0 --bad git:master --repeat 3
    """
    require_linux()
    from anykube.cli.matrix import Overrides, matrix_of
    from anykube.cli.watchers import choose_watcher
    from anykube.matrix.bisection import candidates
    from anykube.matrix.bisection.trials import Trials

    if config == "-":
        raise InputError("each run reads the config, so it cannot come from standard input")
    given = Overrides(
        runtime_mode=runtime_mode,
        origin=origin,
        config=config,
        workers=workers,
        simulated_nodes=simulated_nodes,
        addons=addons or (),
        host_ports=host_ports or (),
        no_cluster=no_cluster,
        bridge=bridge,
        inside=inside,
        timeout=timeout,
        # A retry would call a flaky version good.
        retries=0,
    )
    matrix = matrix_of(file, command, given)
    chosen = origin or matrix.settings.origin
    ends = candidates.ends_of(good, bad, chosen, console)
    # The answer is alone on standard output.
    watcher = partial(choose_watcher, sys.stderr.buffer, side_by_side=1)
    trials = Trials(matrix, ends, repeat=repeat, directory=report_dir, watcher=watcher)

    def is_like_the_newer(candidate: str) -> bool | None:
        return None if (passes := trials.passes(candidate)) is None else passes != ends.bad_is_newer

    try:
        _check_ends(ends, trials)
        if ends.are_commits:
            gap = candidates.among_commits(ends.gap, is_like_the_newer, console)
        else:
            gap = candidates.among_releases(ends.gap, is_like_the_newer, chosen, trials.skip)
        _print_answer(gap, ends, trials)
    except SystemExit:
        console.warn("interrupted. The same command goes on from here.")
        raise
    trials.end()


def _check_ends(ends: "Ends", trials: "Trials") -> None:
    from anykube.matrix.bisection.trials import short

    for option, candidate in (("--good", ends.good), ("--bad", ends.bad)):
        if (passes := trials.passes(candidate)) is None:
            raise ClusterError(f"{option} {short(candidate)} cannot be tested: {trials.skipped[candidate]}")
        if passes != (option == "--good"):
            trials.end()
            report = trials.done[candidate].report
            raise InputError(
                f"the test {'passes' if passes else 'fails'} on {option} {short(candidate)}. See {report}",
                remedy="Pick another end." + " If the test fails only now and then, add --repeat." * passes,
            )


def _print_answer(gap: "Gap[str]", ends: "Ends", trials: "Trials") -> None:
    from anykube.binaries.builder import repository
    from anykube.matrix.bisection import differences
    from anykube.matrix.bisection.trials import short
    from anykube.versions import Version

    before, after = trials.done[gap.before], trials.done[gap.after]
    lists = differences.between(Version.parse(before.kubernetes), Version.parse(after.kubernetes), console)
    old, new = ("good", "bad") if ends.bad_is_newer else ("bad", "good")
    if ends.are_commits:
        history = repository.of_kubernetes("Bisecting commits", console)
        parent, commit, was, became = gap.before.removeprefix("git:"), gap.after.removeprefix("git:"), old, new
        # Between two branches, the search goes back along one of them.
        if history.merge_base(parent, commit) == commit:
            parent, commit, was, became = commit, parent, new, old
        subject = one_line(history.subject(commit), 200)
        answer = f"The first {became} commit is {commit} ({subject}), and the last {was} one is {parent[:12]}."
    else:
        minors = [Version.parse(each).series for each in (gap.before, gap.after)]
        minor = f"minor is {minors[1]}, and its first {new} " * (minors[0] != minors[1])
        answer = f"The first {new} {minor}release is {gap.after}. The last {old} one is {gap.before}."
    if gap.untried:
        names = [*map(short, gap.untried)]
        shown = ", ".join(names) if len(names) <= _MOST_NAMED else f"{len(names)} from {names[0]} to {names[-1]}"
        answer += f" It may also be one that could not be tested: {shown}."
    console.note(f"\nThat took {counted(trials.runs, 'run')}.\n")
    print(answer, end="\n\n")
    print(f"Reports:\n  {old}: {before.report}/index.html\n  {new}: {after.report}/index.html")
    if trials.skipped:
        print("Skipped:", *(f"{short(name)}: {why}" for name, why in trials.skipped.items()), sep="\n  ")
    for title, names in (lists or {}).items():
        print(f"{title}:", *(names if "APIs" in title else textwrap.wrap(", ".join(names), 116)), sep="\n  ")
    if lists == {}:
        print("The two serve the same APIs, and have the same feature gates.")
