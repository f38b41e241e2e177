"""Showing what the cache holds, and emptying it without harm to other runs."""

import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from anykube.binaries import cache, locks
from anykube.binaries.packages import Package


@dataclass(frozen=True)
class CacheEntry:
    package: Package
    size: int
    last_used: datetime


def list_cache() -> list[CacheEntry]:
    entries = []
    with cache.explaining_failures():
        for package in cache.packages():
            with suppress(FileNotFoundError):  # Another run is pruning.
                size = sum(path.lstat().st_size for path in package.root.rglob("*") if path.is_file())
                entries.append(CacheEntry(package, size, _last_used(package)))
    return entries


def prune_cache(*, keep: Collection[Path], unused_for: timedelta | None) -> list[CacheEntry]:
    """Removes packages and returns them. Those in `keep` stay, as do those that a live process was provided."""
    kept = {root.resolve() for root in keep}
    with cache.explaining_failures(), locks.opened(cache.folder("locks")) as fetching:
        locks.try_lock(fetching, shared=True)
        removed = [entry for entry in list_cache() if entry.package.root not in kept and _remove(entry, unused_for)]
        if locks.try_lock(fetching):  # Nobody is fetching, so whatever is partial was abandoned.
            shutil.rmtree(cache.folder("partial"))
            shutil.rmtree(cache.folder("index"), ignore_errors=True)
    return removed


def _remove(entry: CacheEntry, unused_for: timedelta | None) -> bool:
    with suppress(FileNotFoundError), locks.opened(entry.package.root) as descriptor:
        if not locks.try_lock(descriptor):
            return False
        if unused_for is None or datetime.now(UTC) - _last_used(entry.package) >= unused_for:
            cache.discard(entry.package.root)
            return True
    return False


def _last_used(package: Package) -> datetime:
    record = package.root / cache.RECORD
    return datetime.fromtimestamp((record if record.exists() else package.root).stat().st_mtime, UTC)
