"""An archive's files as store drafts.

A compressed tar is only cheap to read from front to back, and its table of contents often comes last. So every file
is copied out once, under a number: the archive has no say in where anything is written.
"""

import bz2
import gzip
import io
import lzma
import posixpath
import shutil
import tarfile
import zlib
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from anykube.cluster.images.store import Draft
from anykube.errors import InputError

LARGEST_JSON = 4 * 2**20
GZIP_MAGIC = b"\x1f\x8b"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
DAMAGE = (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile)
SAVE_AGAIN = "Write the archive again, with `docker save NAME:TAG -o FILE` or the like."

_LONGEST_LINK_CHAIN = 16

_Model = TypeVar("_Model", bound=BaseModel)


class Spool:
    def __init__(self, archive: Path, folder: Path) -> None:
        self._archive = archive
        self._files: dict[str, Draft] = {}
        self._links: dict[str, str] = {}
        try:
            with archive.open("rb") as file, tarfile.open(fileobj=self._decompressed(file), mode="r|") as tar:
                for number, member in enumerate(tar):
                    self._take(tar, member, folder / str(number))
        except DAMAGE as error:
            raise self.error(f"it is cut short, damaged or not a tar archive ({error})") from None
        except OSError as error:
            raise self.error(error.strerror or str(error), "Check the path, the file and the free space.") from None

    def __contains__(self, name: str) -> bool:
        return self._resolve(name) in self._files

    def file(self, name: str, digest: str | None = None) -> Draft:
        draft = self._files.get(self._resolve(name))
        if draft is None:
            raise self.error(f"it is incomplete: {name} is missing")
        if digest and draft.digest != digest:
            raise self.error(f"it is damaged: {name} does not match its digest")
        return draft

    def parse(self, model: type[_Model], name: str, digest: str | None = None) -> _Model:
        draft = self.file(name, digest)
        if draft.size > LARGEST_JSON:
            raise self.error(f"{name} is larger than {LARGEST_JSON // 2**20} MiB")
        try:
            return model.model_validate_json(draft.path.read_bytes())
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "the top"
            raise self.error(f"{name} is not valid at {place}: {first['msg']}") from None

    def error(self, cause: str, remedy: str = SAVE_AGAIN) -> InputError:
        return InputError(f"Cannot load {self._archive}: {cause}", remedy=remedy)

    def _decompressed(self, file: io.BufferedReader) -> io.BufferedIOBase:
        # tarfile's own streaming stops after the first of the several streams that parallel compressors write.
        start = file.peek()
        if start.startswith(GZIP_MAGIC):
            return gzip.GzipFile(fileobj=file)
        if start.startswith(b"BZh"):
            return bz2.BZ2File(file)
        if start.startswith(b"\xfd7zXZ"):
            return lzma.LZMAFile(file)
        if start.startswith(ZSTD_MAGIC):
            raise self.error("it is compressed with zstd", "Decompress it with `zstd -d`, and load the result.")
        return file

    def _take(self, tar: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> None:
        name = _clean(member.name)
        if member.issym():
            self._links[name] = _clean(posixpath.join(posixpath.dirname(name), member.linkname))
        elif member.islnk():
            self._links[name] = _clean(member.linkname)
        elif member.isfile() and (content := tar.extractfile(member)):
            with Draft(path) as draft:
                shutil.copyfileobj(content, draft)
            self._files[name] = draft

    def _resolve(self, name: str) -> str:
        name = _clean(name)
        for _ in range(_LONGEST_LINK_CHAIN):
            name = self._links.get(name, name)
        return name


def _clean(name: str) -> str:
    return posixpath.normpath(name).lstrip("/")
