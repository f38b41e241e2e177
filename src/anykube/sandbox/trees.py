"""Copying a directory exactly, and an index by which a copy is later known to be whole.

cp would do the copying, but it cannot link some files and copy the rest, which is what makes large images cheap.
"""

import errno
import os
import shutil
import stat
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

Index = dict[str, str]
"""For each path below a directory, what it is and holds."""

_CHUNK = 2**20


def walk(root: Path, *, without: Callable[[str], bool] = lambda _path: False) -> Iterator[tuple[str, os.stat_result]]:
    """Each path below a directory, after its parent. No link is followed."""
    directories = [""]
    while directories:
        with os.scandir(f"{root}/{(parent := directories.pop())}") as entries:
            for entry in entries:
                if not without(path := f"{parent}{entry.name}"):
                    yield path, entry.stat(follow_symlinks=False)
                    directories += [f"{path}/"] if entry.is_dir(follow_symlinks=False) else []


def copy(
    source: Path,
    target: Path,
    *,
    shares: Callable[[str, os.stat_result], bool],
    without: Callable[[str], bool] = lambda _path: False,
) -> list[str]:
    """Copy with owners, modes, times, extended attributes, holes and hard links, but no sockets.

    A file that `shares` picks must never be written to again. It is linked if the disk allows. Those are returned.
    """
    target.mkdir(mode=0o700)  # Files get their own modes only once they are written.
    directories, first_names, shared = [(f"{source}", f"{target}", source.lstat())], dict[int, str](), []
    for path, status in walk(source, without=without):
        old, new = f"{source}/{path}", f"{target}/{path}"
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(new)  # noqa: PTH102 - there may be a hundred thousand
            directories.append((old, new, status))
        elif not stat.S_ISSOCK(status.st_mode):
            is_shared = stat.S_ISREG(status.st_mode) and shares(path, status)
            shared += [path] if is_shared else []
            if (first := first_names.setdefault(status.st_ino, new)) != new and status.st_nlink > 1:
                os.link(first, new, follow_symlinks=False)
            elif not (is_shared and _link(old, new)):
                _copy_one(old, new, status)
    for old, new, status in reversed(directories):
        _copy_attributes(old, new, status)
    return shared


def index_of(root: Path) -> Index:
    def describe(entry: tuple[str, os.stat_result]) -> tuple[str, str]:
        path, status = entry
        if stat.S_ISLNK(status.st_mode):
            return path, f"link to {(root / path).readlink()}"
        content = f" {status.st_size} {_checksum(f'{root}/{path}'):08x}" if stat.S_ISREG(status.st_mode) else ""
        return path, stat.filemode(status.st_mode) + content

    entries = list(walk(root))
    # Threads only slow down the small ones.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        large = pool.map(describe, [entry for entry in entries if entry[1].st_size > _CHUNK])
        return dict([*(describe(entry) for entry in entries if entry[1].st_size <= _CHUNK), *large])


def difference(expected: Index, found: Index) -> str | None:
    for path in sorted(expected.keys() | found.keys()):
        if expected.get(path) != found.get(path):
            return f"{path} {'is missing' if path not in found else 'has changed' if path in expected else 'is new'}"
    return None


def _link(old: str, new: str) -> bool:
    try:
        os.link(old, new)
    except OSError as error:
        if error.errno not in (errno.EXDEV, errno.EMLINK, errno.EPERM):
            raise
        return False
    return True


def _copy_one(old: str, new: str, status: os.stat_result) -> None:
    if stat.S_ISREG(status.st_mode):
        with open(old, "rb", buffering=0) as source, open(new, "xb", buffering=0) as target:  # noqa: PTH123
            for start, end in _extents(source.fileno(), status.st_size):
                target.seek(start)
                while start < end and (sent := os.sendfile(target.fileno(), source.fileno(), start, end - start)):
                    start += sent
            target.truncate(status.st_size)
    elif stat.S_ISLNK(status.st_mode):
        Path(new).symlink_to(os.readlink(old))  # noqa: PTH115 - Path would normalise it
    else:
        os.mknod(new, status.st_mode, status.st_rdev)
    _copy_attributes(old, new, status)


def _copy_attributes(old: str, new: str, status: os.stat_result) -> None:
    # First, since it clears a program's set-id bits and capabilities.
    os.lchown(new, status.st_uid, status.st_gid)
    shutil.copystat(old, new, follow_symlinks=False)


def _extents(file: int, size: int) -> Iterator[tuple[int, int]]:
    """The parts of a file that are no holes."""
    end = 0
    while end < size:
        try:
            start = os.lseek(file, end, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            raise
        yield start, (end := os.lseek(file, start, os.SEEK_HOLE))


def _checksum(path: str) -> int:
    """CRC-32, which is meant to find accidents, and takes a fraction of a digest's time."""
    value = 0
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        while chunk := file.read(_CHUNK):
            value = zlib.crc32(chunk, value)
    return value
