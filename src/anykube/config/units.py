"""Durations, and quantities of CPU and memory, written as Go and Kubernetes write them."""

import math
import re

from anykube.errors import InputError

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)"

_THOUSANDTHS: dict[str, int] = {
    "m": 1,
    **{letter: 1000 * 1000**power for power, letter in enumerate(["", *"kMGTP"])},
    **{f"{letter}i": 1000 * 1024**power for power, letter in enumerate("KMGTP", 1)},
}


def parse_duration(text: str) -> float:
    """The seconds in `90s`, `1h30m` or `7d`."""
    if not re.fullmatch(f"(?:{_PART}){{1,5}}", text):
        raise InputError(f"{text!r} is not a length of time", remedy="Write it with a unit, like 90s, 30m or 1h30m.")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))


def parse_time_limit(text: str) -> float:
    if not (seconds := parse_duration(text)):
        raise InputError(f"a time limit of {text} leaves no time")
    return seconds


def parse_millicores(value: str | float) -> int:
    return parse_thousandths(value, "CPU", "2, 0.5 or 500m")


def parse_bytes(value: str | float) -> int:
    return (parse_thousandths(value, "memory", "2Gi or 512Mi") + 999) // 1000


def parse_thousandths(value: str | float, what: str, examples: str) -> int:
    """A quantity in thousandths of its unit, rounded up as Kubernetes rounds it."""
    from fractions import Fraction  # The quick commands parse only durations.

    match = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})([A-Za-z]{0,2})", str(value))
    if not match or match[2] not in _THOUSANDTHS:
        raise InputError(f"{value!r} is not an amount of {what}", remedy=f"Write it like {examples}.")
    return math.ceil(Fraction(match[1]) * _THOUSANDTHS[match[2]])
