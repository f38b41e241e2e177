"""How near to the floor, a bare etcd and kube-apiserver, do clusters start? `make bench` runs it."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import chart
import measuring
import scenarios
import tables

from anykube import binaries
from anykube.progress import Progress
from anykube.versions import Version

_NODES = (1, 3, 10)
_SCENARIOS = {
    "shim": scenarios.shim,
    "cold": scenarios.empty_cache,
    "matrix": scenarios.matrix,
    "snapshot": scenarios.snapshot,
    "row": scenarios.in_a_row,
}
_PARTS = ["create", "large", *_SCENARIOS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kubernetes", default="1.34,1.22", help="only `create` takes more than the first")
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--in-a-row", type=int, default=200, help="the creates of the part `row`")
    parser.add_argument("--chart", type=Path, help="the SVG file to write")
    options = parser.parse_args()
    versions = [binaries.resolve(each, Progress()) for each in options.kubernetes.split(",")]

    print(f"Medians, ranges and ratios, on {os.cpu_count()} cores.", end="\n\n")
    with tempfile.TemporaryDirectory(prefix="anykube-", dir="/var/tmp") as scratch:
        os.environ.update(ANYKUBE_STATE=scratch, KUBECONFIG=f"{scratch}/kubeconfig")
        if "create" in options.parts:
            every = _creates(versions, options.rounds, large="large" in options.parts)
            print(*map(tables.figures, every), tables.targets(every), "", sep="\n\n", flush=True)
            if options.chart:
                options.chart.write_text(chart.draw([tables.bars(samples) for samples in every]))
        compared: list[scenarios.Comparison] = []
        try:
            for part in (part for part in options.parts if part in _SCENARIOS):
                _say(f"Measuring `{part}`")
                compared += _SCENARIOS[part](versions[0], options.in_a_row if part == "row" else options.rounds)
        finally:
            if compared:
                print(tables.comparisons(compared))


def _creates(versions: list[Version], rounds: int, *, large: bool) -> list[tables.Samples]:
    every, with_kind = [*map(tables.Samples, versions)], {version: _warm_up(version) for version in versions}
    # Alternating, so that a machine that speeds up or slows down does so for all alike.
    for number in range(rounds):
        for samples in every:
            _say(f"Round {number + 1} of {rounds} on {samples.version}")
            _take_round(samples, with_kind=with_kind[samples.version])
    if large:
        _say("30 nodes")
        every[0].lives["anykube", 30].append(measuring.anykube(versions[0], 30))
    return every


def _warm_up(version: Version) -> bool:
    """Fills the caches, and says whether kind can be measured."""
    measuring.anykube(version, 1)
    obstacle = measuring.why_not_kind()
    if not obstacle:
        try:
            measuring.kind(version, 1)
        except subprocess.CalledProcessError as error:
            obstacle = f"it failed. Name a version that has a node image with --kubernetes.\n{error.stderr}"
    if obstacle:
        print(f"kind is not measured on {version}, since {obstacle}")
    return not obstacle


def _take_round(samples: tables.Samples, *, with_kind: bool) -> None:
    for nodes in _NODES:
        samples.floors.append(measuring.floor(samples.version))
        samples.lives["anykube", nodes].append(measuring.anykube(samples.version, nodes))
        if with_kind:
            samples.lives["kind", nodes].append(measuring.kind(samples.version, nodes))
    samples.standby.append(measuring.standby("-k", str(samples.version)))


def _say(message: str) -> None:
    print(f"{message} ...", file=sys.stderr, flush=True)


try:
    main()
except subprocess.CalledProcessError as error:
    sys.exit(f"{error}\n{error.stderr}")
