"""Amounts of CPU and memory, written as Kubernetes writes them."""

import math
import re
from fractions import Fraction

from anykube.errors import InputError

_SUFFIXES = {
    "": Fraction(1),
    "m": Fraction(1, 1000),
    **{letter: Fraction(1000**power) for power, letter in enumerate("kMGT", 1)},
    **{f"{letter}i": Fraction(1024**power) for power, letter in enumerate("KMGT", 1)},
}


def parse_millicores(value: str | float) -> int:
    return math.ceil(_parse(value, "CPU", "2, 0.5 or 500m") * 1000)


def parse_bytes(value: str | float) -> int:
    return math.ceil(_parse(value, "memory", "2Gi or 512Mi"))


def _parse(value: str | float, what: str, examples: str) -> Fraction:
    match = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})([A-Za-z]{0,2})", str(value))
    if not match or match[2] not in _SUFFIXES:
        raise InputError(f"{value!r} is not an amount of {what}", remedy=f"Write it like {examples}.")
    return Fraction(match[1]) * _SUFFIXES[match[2]]
