"""Samples as medians, ranges and ratios to the floor."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median

from chart import Bar
from measuring import Life
from scenarios import Comparison

from anykube.text import counted, markdown_table
from anykube.versions import Version

_CREATE_TARGETS = {1: 1.35, 3: 1.7, 10: 3}


@dataclass
class Samples:
    version: Version
    floors: list[float] = field(default_factory=list)
    standby: list[float] = field(default_factory=list)
    lives: defaultdict[tuple[str, int], list[Life]] = field(default_factory=lambda: defaultdict(list))
    """By tool and number of nodes."""

    @property
    def floor(self) -> float:
        return median(self.floors)

    def of(self, what: str, nodes: int, tool: str = "anykube") -> list[float]:
        return [value for life in self.lives.get((tool, nodes), ()) if (value := getattr(life, what)) is not None]


def figures(samples: Samples) -> str:
    def cell(seconds: Sequence[float]) -> str:
        return f"{_spread(seconds, 's')}, {median(seconds) / samples.floor:.2f}x"

    rows = [[str(samples.version), "Create", "First pod", "Delete", "Idle PSS"]]
    rows += [["floor", _spread(samples.floors, "s"), "", "", ""]]
    for tool, nodes in sorted(samples.lives):
        times = (cell(samples.of(what, nodes, tool)) for what in ("create", "first_pod", "delete"))
        rows += [[f"{tool}, {counted(nodes, 'node')}", *times, _spread(samples.of("memory", nodes, tool), "MiB")]]
    return markdown_table([*rows, ["anykube, standby", cell(samples.standby), "", "", ""]])


def targets(every: list[Samples]) -> str:
    rows: dict[str, list[str]] = {}
    for samples in every:
        for what, target, unit, value in _against_targets(samples):
            shown = f"{value:.{2 if unit == 'x' else 0}f}{unit}{', missed' if value > target else ''}"
            rows.setdefault(what, [what, f"{target:g}{unit}"]).append(shown)
    head = ["", "Target", *(str(samples.version) for samples in every)]
    return markdown_table([head, *(row + [""] * (len(head) - len(row)) for row in rows.values())])


def comparisons(every: Sequence[Comparison]) -> str:
    rows = [["", "Takes", "Compared with", "Ratio", "Target"]]
    for each in every:
        base, target = f"{each.against}, {_spread(each.base, 's')}", f"{each.target:g}x"
        ratio = f"{each.ratio:.2f}x{', missed' if each.ratio > each.target else ''}"
        rows.append([each.what, _spread(each.seconds, "s"), base, ratio, target])
    return markdown_table(rows)


def bars(samples: Samples) -> list[Bar]:
    def bar(label: str, seconds: Sequence[float], first_pod: float | None = None) -> Bar:
        caption = f"{median(seconds):.1f} s, {median(seconds) / samples.floor:.1f}x"
        return Bar(label, median(seconds), caption, first_pod)

    return [
        Bar(f"{samples.version}: the floor", samples.floor, f"{samples.floor:.1f} s"),
        bar("anykube, standby", samples.standby),
        *(
            bar(
                f"{tool}, {counted(n, 'node')}", samples.of("create", n, tool), median(samples.of("first_pod", n, tool))
            )
            for tool, n in sorted(samples.lives)
            if n in _CREATE_TARGETS
        ),
    ]


def _against_targets(samples: Samples) -> Iterator[tuple[str, float, str, float]]:
    for nodes, target in _CREATE_TARGETS.items():
        yield f"create, {counted(nodes, 'node')}", target, "x", median(samples.of("create", nodes)) / samples.floor
    yield "`test --standby`, until the command starts", 0.3, "x", median(samples.standby) / samples.floor
    yield "delete, 3 nodes", 0.2, "x", median(samples.of("delete", 3)) / samples.floor
    yield "`get clusters`", 0.1, "x", median(samples.of("listing", 3)) / samples.floor
    if few := samples.of("memory", 1):
        yield "each further worker", 70, " MiB", (median(samples.of("memory", 10)) - median(few)) / 9
    if own := samples.of("own_memory", 10):
        yield "our own processes, with 10 nodes", 60, " MiB", median(own)
    for what in ("create", "memory"):
        if many := samples.of(what, 30):
            yield f"{what}, 30 nodes to 10", 3, "x", median(many) / median(samples.of(what, 10))


def _spread(values: Sequence[float], unit: str) -> str:
    if not values:
        return "needs root"
    digits = 0 if unit == "MiB" else 1 if median(values) >= 2 else 2
    low, middle, high = (f"{value:.{digits}f}" for value in (min(values), median(values), max(values)))
    return f"{middle} {unit}" + (f" ({low} to {high})" if len(values) > 1 else "")
