"""Takes chosen files out of archives.

An archive never decides where a file goes or what kind it is: only its content and base name are used, and a link
becomes a copy of the member that it names. So nothing can be written, or read, outside the package.
"""

import io
import lzma
import posixpath
import shutil
import tarfile
import threading
import zlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from anykube.binaries import tasks
from anykube.binaries.packages import UnavailableError

MAX_UNPACKED = 2 << 30

Layout = Mapping[str, str]
"""Patterns of paths in an archive, each with the package's folder in which its matches go."""


async def unpack(archive: Path, layout: Layout, root: Path) -> None:
    extract = _unpack_conda if archive.suffix == ".conda" else _unpack_tar
    await tasks.in_thread(lambda cancelled: extract(archive, layout, root, cancelled))
    archive.unlink()


def _unpack_tar(archive: Path, layout: Layout, root: Path, cancelled: threading.Event) -> None:
    room = MAX_UNPACKED
    try:
        with _Cancellable(archive, cancelled) as file, tarfile.open(fileobj=file) as tar:
            for member in tar:
                target = None if member.isdir() else _place(member.name, layout, root)
                if not (target and (content := tar.extractfile(member))):
                    continue
                with target.open("wb") as copy:
                    while chunk := content.read(1 << 20):
                        room -= copy.write(chunk)
                        if room < 0:
                            raise UnavailableError(f"{archive.name} unpacks to more than {MAX_UNPACKED >> 30} GiB")
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, KeyError, RecursionError) as error:
        # The last two are tarfile's words for a link that leads out of the archive, or in a circle.
        raise UnavailableError(f"{archive.name} cannot be unpacked: {str(error).splitlines()[0]}") from None


def _unpack_conda(archive: Path, layout: Layout, root: Path, _cancelled: threading.Event) -> None:
    from rattler.exceptions import ExtractError
    from rattler.package_streaming import extract

    tree = archive.with_suffix(".tree")
    try:
        extract(archive, tree)
    except (ExtractError, OSError) as error:
        raise UnavailableError(f"{archive.name} cannot be unpacked: {error}") from None
    for path in tree.rglob("*"):
        inside = path.is_file() and path.resolve().is_relative_to(tree)
        if inside and (target := _place(str(path.relative_to(tree)), layout, root)):
            target.hardlink_to(path.resolve())
    shutil.rmtree(tree)


def _place(member: str, layout: Layout, root: Path) -> Path | None:
    path = PurePosixPath(posixpath.normpath("/" + member.lstrip("/")))
    for pattern, folder in layout.items():
        if path.match(f"/{pattern}"):
            (root / folder).mkdir(parents=True, exist_ok=True)
            return root / folder / path.name
    return None


class _Cancellable(io.FileIO):
    """Ends early when cancelled, which also stops tarfile in the middle of skipping a large member."""

    def __init__(self, path: Path, cancelled: threading.Event) -> None:
        super().__init__(path)
        self._cancelled = cancelled

    def read(self, *size: Any) -> bytes:
        return b"" if self._cancelled.is_set() else super().read(*size)
