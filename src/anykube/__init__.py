"""Test a Kubernetes component on any Kubernetes version, on real multi-node clusters.

The names in `__all__` are public. Every module below this one is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from anykube.errors import AnykubeError, BuildError, ClusterError, CommandError, DownloadError, InputError

if TYPE_CHECKING:
    from anykube.cluster import Cluster, Node, Snapshot
    from anykube.controllers.load_balancer import Service
    from anykube.progress import Progress

__all__ = [
    "AnykubeError",
    "BuildError",
    "Cluster",
    "ClusterError",
    "CommandError",
    "DownloadError",
    "InputError",
    "Node",
    "Progress",
    "Service",
    "Snapshot",
]

_LAZY = {
    "Cluster": "anykube.cluster",
    "Node": "anykube.cluster",
    "Progress": "anykube.progress",
    "Service": "anykube.controllers.load_balancer",
    "Snapshot": "anykube.cluster",
}


def __getattr__(name: str) -> object:
    if name not in _LAZY:
        raise AttributeError(f"module 'anykube' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
