"""How much of the machine this process may use. In a container, its cgroup may allow far less than the host has."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from anykube.sandbox import cgroups


class Capacity(NamedTuple):
    cores: float
    memory: int
    """In bytes."""


def capacity() -> Capacity:
    machine = Capacity(len(os.sched_getaffinity(0)), os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    own = cgroups.own_directories()
    return limited(
        machine, (each for leaf in own for each in (leaf, *leaf.parents) if each.is_relative_to(cgroups.ROOT))
    )


def limited(machine: Capacity, directories: Iterable[Path]) -> Capacity:
    """What the limits of some cgroups, of v1 or v2, leave of a machine."""
    cores, memory = machine
    for directory in directories:
        match _numbers(directory, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                cores = min(cores, quota / period)
        memory = min([memory, *_numbers(directory, "memory.max", "memory.limit_in_bytes")])
    return Capacity(cores, memory)


def _numbers(directory: Path, *names: str) -> list[int]:
    """The limits in some files. `max` and -1 stand for none."""
    files = (directory / name for name in names)
    words = (word for file in files if os.access(file, os.R_OK) for word in file.read_text().split())
    return [int(word) for word in words if re.fullmatch("[0-9]+", word)]
