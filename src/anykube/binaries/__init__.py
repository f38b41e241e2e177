"""The programs that a cluster runs: which versions can be had, where they come from, and the cache that holds them.

Importing this package is cheap. Whatever needs the network is imported only when the cache cannot answer.
"""

from anykube.binaries.packages import Package
from anykube.binaries.pruning import CacheEntry, list_cache, prune_cache
from anykube.binaries.resolving import Offer, list_versions, resolve, resolve_list
from anykube.binaries.supply import provide

__all__ = [
    "CacheEntry",
    "Offer",
    "Package",
    "list_cache",
    "list_versions",
    "provide",
    "prune_cache",
    "resolve",
    "resolve_list",
]
