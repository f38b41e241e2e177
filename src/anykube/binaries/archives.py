"""Takes chosen files out of archives.

With a layout, an archive never decides where a file goes or what kind it is: only its content and base name are used,
and a link becomes a copy of the member that it names. A whole tree keeps its paths and links, as long as they stay
inside it. So nothing can be written, or read, outside the package.
"""

import io
import lzma
import os
import posixpath
import re
import shutil
import tarfile
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

from anykube.binaries import tasks
from anykube.binaries.packages import Layout, UnavailableError

MAX_UNPACKED = 2 << 30
MAX_MEMBERS = 200_000


async def unpack(archive: Path, layout: Layout, root: Path) -> None:
    extract = _unpack_conda if archive.suffix == ".conda" else _unpack_tar
    await tasks.in_thread(lambda cancelled: extract(archive, layout, root, cancelled))
    archive.unlink()


async def unpack_go(archive: Path, root: Path) -> None:
    """Unpacks a Go toolchain, which both sources keep in `go`. Tests and precompiled packages are left out."""
    tree = archive.with_suffix(".tree")

    def is_wanted(member: PurePosixPath) -> bool:
        return not re.match(r"go/(test|pkg/linux_\w+)/|.*/testdata/|.*_test\.go$", str(member))

    if archive.suffix == ".conda":
        await tasks.in_thread(lambda _cancelled: _extract_conda(archive, tree))
    else:
        await tasks.in_thread(lambda cancelled: unpack_tree(archive, tree, is_wanted, cancelled))
    for name in ("bin", "lib", "pkg", "src", "VERSION", "go.env"):
        if (tree / "go" / name).exists():
            (tree / "go" / name).replace(root / name)


def unpack_tree(
    archive: Path, root: Path, is_wanted: Callable[[PurePosixPath], bool], cancelled: threading.Event
) -> None:
    root.mkdir()
    root, room = root.resolve(), MAX_UNPACKED
    links: dict[Path, str] = {}
    with _opened(archive, cancelled) as tar:
        for count, member in enumerate(tar):
            path = PurePosixPath(member.name)
            if count == MAX_MEMBERS:
                raise UnavailableError(f"{archive.name} has more than {MAX_MEMBERS} members")
            if path.is_absolute() or ".." in path.parts:
                raise UnavailableError(f"{archive.name} has a member outside its tree, {member.name}")
            if member.isdir() or not is_wanted(path):
                continue
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            if member.issym():
                links[root / path] = member.linkname
            elif content := tar.extractfile(member):
                room = _copy(content, root / path, room, archive)
                (root / path).chmod(0o755 if member.mode & 0o100 else 0o644)
    # Last, when every directory exists, so that nothing is written through a link.
    for link, target in links.items():
        if link.exists():
            raise UnavailableError(f"{archive.name} has {link.relative_to(root)} both as a link and as something else")
        link.symlink_to(target)
    # Not an error: a tree in which Bazel has run links to its output, which no build of ours needs.
    for link in [link for link in links if not Path(os.path.realpath(link)).is_relative_to(root)]:
        link.unlink()


def _unpack_tar(archive: Path, layout: Layout, root: Path, cancelled: threading.Event) -> None:
    room = MAX_UNPACKED
    with _opened(archive, cancelled) as tar:
        for member in tar:
            target = None if member.isdir() else _place(member.name, layout, root)
            if target and (content := tar.extractfile(member)):
                room = _copy(content, target, room, archive)


@contextmanager
def _opened(archive: Path, cancelled: threading.Event) -> Iterator[tarfile.TarFile]:
    try:
        with _Cancellable(archive, cancelled) as file, tarfile.open(fileobj=file) as tar:
            yield tar
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, KeyError, RecursionError) as error:
        # The last two are tarfile's words for a link that leads out of the archive, or in a circle.
        raise UnavailableError(f"{archive.name} cannot be unpacked: {str(error).splitlines()[0]}") from None


def _copy(content: IO[bytes], target: Path, room: int, archive: Path) -> int:
    """Copies at most `room` bytes, and returns the room that is left."""
    with target.open("wb") as copy:
        while chunk := content.read(1 << 20):
            room -= copy.write(chunk)
            if room < 0:
                raise UnavailableError(f"{archive.name} unpacks to more than {MAX_UNPACKED >> 30} GiB")
    return room


def _unpack_conda(archive: Path, layout: Layout, root: Path, _cancelled: threading.Event) -> None:
    tree = archive.with_suffix(".tree")
    _extract_conda(archive, tree)
    for path in {path for pattern in layout for path in tree.glob(pattern)}:
        inside = path.is_file() and path.resolve().is_relative_to(tree)
        if inside and (target := _place(str(path.relative_to(tree)), layout, root)):
            target.hardlink_to(path.resolve())
    shutil.rmtree(tree)


def _extract_conda(archive: Path, tree: Path) -> None:
    from rattler.exceptions import ExtractError
    from rattler.package_streaming import extract

    try:
        extract(archive, tree)
    except (ExtractError, OSError) as error:
        raise UnavailableError(f"{archive.name} cannot be unpacked: {error}") from None


def _place(member: str, layout: Layout, root: Path) -> Path | None:
    path = PurePosixPath(posixpath.normpath("/" + member.lstrip("/")))
    for pattern, directory in layout.items():
        if path.match(f"/{pattern}"):
            (root / directory).mkdir(parents=True, exist_ok=True)
            return root / directory / path.name
    return None


class _Cancellable(io.FileIO):
    """A file that ends early when cancelled, which also stops tarfile in the middle of skipping a large member."""

    def __init__(self, path: Path, cancelled: threading.Event) -> None:
        super().__init__(path)
        self._cancelled = cancelled

    def read(self, *size: Any) -> bytes:
        return b"" if self._cancelled.is_set() else super().read(*size)
