"""Starts other than a plain create, each beside what it is compared with, in alternating rounds."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median

import cold
import measuring
import snapshots
from measuring import ANYKUBE, NAME, run, timed

from anykube import binaries, settings
from anykube.progress import Progress
from anykube.text import counted
from anykube.versions import Version

_MATRIX = ("1.30", "1.31", "1.32", "1.33", "1.34")


@dataclass(frozen=True)
class Comparison:
    what: str
    seconds: Sequence[float]
    against: str
    base: Sequence[float]
    target: float

    @property
    def ratio(self) -> float:
        return median(self.seconds) / median(self.base)


def shim(version: Version, rounds: int) -> Iterator[Comparison]:
    def create(nodes: int) -> float:
        options = (f"--name={NAME}", f"--image=kindest/node:{version}", "--config=-")
        try:
            return timed(f"{shims}/kind", "create", "cluster", *options, input=measuring.kind_config(nodes))
        finally:
            run(ANYKUBE, "delete", "cluster", "-n", NAME)

    run(ANYKUBE, "shims", shims := str(settings.state_dir() / "shims"))
    create(1)
    floors, *samples = _in_turn(rounds, partial(measuring.floor, version), partial(create, 1), partial(create, 3))
    for nodes, seconds, target in zip((1, 3), samples, (2.5, 3), strict=True):
        yield Comparison(f"The kind shim, {counted(nodes, 'node')}", seconds, "the floor", floors, target)


def empty_cache(version: Version, rounds: int) -> Iterator[Comparison]:
    def floor(source: cold.Source) -> float:
        return cold.fetch(source) + measuring.floor(version)

    with cold.sources(version) as sources:
        for source in sources:
            floors, seconds = _in_turn(rounds, partial(floor, source), partial(cold.create, source, version))
            what = f"An empty cache, from {source.title}, which leaves {source.cache_size} MiB of programs"
            yield Comparison(what, seconds, "the cold floor", floors, 1.3)


def matrix(_version: Version, rounds: int) -> Iterator[Comparison]:
    def test() -> float:
        with tempfile.TemporaryDirectory() as report:
            return timed(ANYKUBE, "test", "-k", ",".join(map(str, versions)), "--report-dir", report, "--", "true")

    versions = [binaries.resolve(each, Progress()) for each in _MATRIX]
    test()
    floors, seconds = _in_turn(rounds, lambda: sum(map(measuring.floor, versions)), test)
    yield Comparison("A matrix of five versions", seconds, "the sum of their floors", floors, 1.5)


def snapshot(version: Version, rounds: int) -> Iterator[Comparison]:
    with snapshots.saved(version, rounds) as saves:
        floors, plain, creates, standbys = _in_turn(
            rounds,
            partial(measuring.floor, version),
            lambda: measuring.anykube(version, 1, settling=0).create,
            snapshots.create,
            partial(measuring.standby, f"--snapshot={snapshots.SNAPSHOT}"),
        )
    yield Comparison("Saving a snapshot", saves, "a plain create", plain, 1)
    yield Comparison("A create from it, until its pods are Ready", creates, "a plain create", plain, 1.5)
    yield Comparison("A standby of it, until the command starts", standbys, "the floor", floors, 0.15)


def in_a_row(version: Version, count: int) -> Iterator[Comparison]:
    """A create or a first pod that fails ends the benchmark."""
    seconds = [measuring.anykube(version, 3, settling=0).create for _ in range(count)]
    yield Comparison(f"The slowest of {count} three-node creates", [max(seconds)], "their median", seconds, 1.5)


def _in_turn(rounds: int, *measures: Callable[[], float]) -> list[Sequence[float]]:
    return list(zip(*([measure() for measure in measures] for _ in range(rounds)), strict=True))
