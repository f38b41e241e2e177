"""The APIs and feature gates that differ between two versions, as their own API servers tell them."""

import re
import subprocess
from dataclasses import dataclass

import httpx

from anykube.apis.discovery import discover
from anykube.cluster import BareServer
from anykube.errors import AnykubeError
from anykube.progress import Progress
from anykube.versions import Version

_GATE = re.compile(r"(\w+)=true\|false \((\w+) - default=(true|false)\)")


@dataclass(frozen=True)
class _Surface:
    apis: set[str]
    gates: dict[str, str]
    """`on` or `off`, for those that can be set."""


def between(older: Version, newer: Version, progress: Progress) -> dict[str, list[str]] | None:
    """Lists by their titles, or None if a server does not start."""
    try:
        with progress.step("Comparing the two versions' APIs and feature gates"):
            old, new = _surface(older, progress), _surface(newer, progress)
    except (AnykubeError, httpx.HTTPError) as error:
        progress.warn(f"the two versions' APIs and gates cannot be compared: {str(error).splitlines()[0]}")
        return None

    def switched(state: str) -> list[str]:
        return sorted(gate for gate, now in new.gates.items() if now == state and old.gates.get(gate, "off") != state)

    lists = {
        "APIs no longer served": sorted(old.apis - new.apis),
        "APIs newly served": sorted(new.apis - old.apis),
        "Gates turned on": switched("on"),
        "Gates turned off": switched("off"),
        "New gates that are off": sorted(
            gate for gate in new.gates.keys() - old.gates.keys() if new.gates[gate] == "off"
        ),
        "Gates now GA, deprecated or removed": sorted(old.gates.keys() - new.gates.keys()),
    }
    return {title: names for title, names in lists.items() if names}


def _surface(version: Version, progress: Progress) -> _Surface:
    with BareServer(version, progress) as server, server.client() as client:
        usage = subprocess.run([server.program("kube-apiserver"), "--help"], capture_output=True, text=True).stdout
        gates = {gate: "on" if default == "true" else "off" for gate, _, default in _GATE.findall(usage)}
        return _Surface({*map(str, discover(client))}, gates)
