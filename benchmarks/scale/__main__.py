"""What do simulated nodes cost here, beside the same kwok on a bare control plane? `make bench` runs it."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any

import bare

from anykube import binaries
from anykube.bench.schedule import binding, workloads
from anykube.cluster import Bulk, ManagedCluster
from anykube.progress import Progress
from anykube.text import markdown_table
from anykube.versions import Version

_ANYKUBE = str(Path(sys.executable).with_name("anykube"))
_NAME = "anykube-scale"
_SMALL, _MIDDLE, _LARGE, _PODS = 500, 1000, 5000, 10_000

Samples = defaultdict[tuple[str, str, int], list[float]]
"""By what was measured, on whose cluster, and with how many nodes."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kubernetes", default="1.34")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--idle", type=float, default=600, help="for how many seconds the largest cluster is left idle")
    options = parser.parse_args()
    version, samples = binaries.resolve(options.kubernetes, Progress()), Samples(list)

    with tempfile.TemporaryDirectory(prefix="anykube-", dir="/var/tmp") as scratch:
        os.environ.update(ANYKUBE_STATE=scratch, KUBECONFIG=f"{scratch}/kubeconfig")
        with _ours(version, 1):
            pass  # This fills the caches.
        for number in range(options.rounds):
            for count in (_SMALL, _MIDDLE, _LARGE):
                print(f"Round {number + 1} of {options.rounds} with {count} nodes ...", file=sys.stderr, flush=True)
                if count != _SMALL:
                    began = time.monotonic()
                    with bare.cluster(version, count) as (_, api):
                        _take(samples, "bare", count, api, began)
                began = time.monotonic()
                with _ours(version, count) as api:
                    samples["memory", "anykube", count].append(_memory())
                    _take(samples, "anykube", count, api, began)
        with _ours(version, _LARGE) as api:
            lapses = _lapses(api, options.idle)

    def row(
        title: str, ours: tuple[str, str, int], reference: tuple[str, str, int], unit: str, target: float
    ) -> list[str]:
        ratio = median(samples[ours]) / median(samples[reference])
        figures = (
            f"{median(each):.1f} {unit} ({min(each):.1f} to {max(each):.1f})"
            for each in (samples[ours], samples[reference])
        )
        return [title, *figures, f"{ratio:.2f}", f"{target:g}" + " (missed)" * (ratio > target)]

    print(f"Kubernetes {version} on {os.cpu_count()} cores. Medians and ranges of {options.rounds} rounds.\n")
    rows = [
        *(
            row(f"{n:,} nodes, to the bare cluster", ("ready", "anykube", n), ("ready", "bare", n), "s", 1.2)
            for n in (_MIDDLE, _LARGE)
        ),
        row(
            f"Binding {_PODS:,} pods, to the bare cluster",
            ("bound", "anykube", _LARGE),
            ("bound", "bare", _LARGE),
            "s",
            1.1,
        ),
        row(
            f"Time for {_LARGE:,} nodes, to {_SMALL}",
            ("ready", "anykube", _LARGE),
            ("ready", "anykube", _SMALL),
            "s",
            10,
        ),
        row(
            f"Memory for {_LARGE:,} nodes, to {_SMALL}",
            ("memory", "anykube", _LARGE),
            ("memory", "anykube", _SMALL),
            "MiB",
            10,
        ),
    ]
    print(markdown_table([["", "anykube", "Reference", "Ratio", "Target"], *rows]))
    print(f"\nIn {options.idle:g} idle seconds, {lapses} of {_LARGE:,} nodes turned NotReady.")


@contextmanager
def _ours(version: Version, count: int) -> Iterator[Bulk]:
    subprocess.run(
        [_ANYKUBE, "create", "cluster", "-qn", _NAME, f"-k{version}", f"--simulated-nodes={count}"], check=True
    )
    try:
        yield ManagedCluster.get(_NAME).bulk_api()
    finally:
        subprocess.run([_ANYKUBE, "delete", "cluster", "-qn", _NAME], check=True)


def _take(samples: Samples, whose: str, count: int, api: Bulk, began: float) -> None:
    samples["ready", whose, count].append(time.monotonic() - began)
    if count == _LARGE:
        load = workloads.built_in("plain").make(_PODS, [workloads.Node("any", "any", True, None, 0)])
        pods = [
            workloads.finished(pod, name=f"pod-{n}", run="scale", scheduler=None) for n, pod in enumerate(load.pods)
        ]
        samples["bound", whose, count].append(binding.bind(api, "default", pods, patience=60).seconds)


def _memory() -> float:
    """The MiB of PSS of the processes in the cluster's cgroups."""
    kibibytes = 0
    for file in Path("/proc").glob("[0-9]*/cgroup"):
        with suppress(OSError):
            if _NAME in file.read_text():
                kibibytes += sum(
                    map(int, re.findall(r"^Pss: +(\d+)", file.with_name("smaps_rollup").read_text(), re.MULTILINE))
                )
    return kibibytes / 1024


def _lapses(api: Bulk, seconds: float) -> int:
    """How many nodes have been anything but Ready within some seconds."""

    def states() -> set[tuple[str, str, str]]:
        return {
            (node["metadata"]["name"], each["status"], each["lastTransitionTime"])
            for node in api.items("/api/v1/nodes", dict[str, Any])
            for each in node["status"]["conditions"]
            if each["type"] == "Ready"
        }

    before = states()
    time.sleep(seconds)
    return len(states() - before)


main()
