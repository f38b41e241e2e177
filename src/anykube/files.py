"""Writing files so that no reader sees half of one, their digests, and the records that we store."""

import glob
import json
import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from anykube.errors import DamagedError, InputError


def write_atomically(path: Path, content: str | bytes, *, mode: int | None = None, executable: bool = False) -> None:
    """Replace or make a file. One that exists keeps its mode and owner, and a new one follows the umask.

    `mode` gives the file exactly that mode instead. A link at `path` is replaced, not followed.
    """
    draft = path.with_name(f".{path.name[:40]}.{os.urandom(6).hex()}")
    try:
        old = path.lstat() if path.is_file() and not path.is_symlink() else None
        if old and mode is None:
            mode = stat.S_IMODE(old.st_mode) | (stat.S_IXUSR if executable else 0)
        # Whoever could open the draft now could read it later, so it is private until it has its mode and owner.
        at_first = 0o600 if mode is not None else 0o777 if executable else 0o666
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, at_first)) as file:
            if old and os.name == "posix":
                for owner in ((-1, old.st_gid), (old.st_uid, -1)):
                    with suppress(OSError):  # Only root may give a file away.
                        os.fchown(file.fileno(), *owner)
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            file.write(content.encode() if isinstance(content, str) else content)
        draft.replace(path)
    except BaseException as error:
        with suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError):
            error.filename = str(path)  # A failed write names no file, and the draft's name would mean nothing.
        raise


def remove_drafts(path: Path) -> None:
    """Remove what a killed `write_atomically` left beside `path`. Nobody else may be writing to it."""
    for draft in path.parent.glob(f".{glob.escape(path.name[:40])}.{'[0-9a-f]' * 12}"):
        draft.unlink(missing_ok=True)


def real_path(path: Path) -> Path:
    """The path without links. Unlike Path.resolve, this puts up with a link that loops."""
    return Path(os.path.realpath(path))


def sha256_of(path: Path) -> str:
    import hashlib  # It loads OpenSSL, which the quick commands do without.

    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_record(path: Path, fields: Mapping[str, Any], *, schema: int, mode: int | None = None) -> None:
    write_atomically(path, json.dumps({"schema": schema, **fields}, indent=2) + "\n", mode=mode)


def read_record(path: Path, *, schema: int) -> dict[str, Any]:
    """The fields that `write_record` stored. A record of a newer schema is refused, not misread."""
    return read_any_record(path, newest=schema)[0]


def read_any_record(path: Path, *, newest: int) -> tuple[dict[str, Any], int]:
    """The fields of a record that may need a migration, and its schema."""
    try:
        fields: dict[str, Any] = json.loads(path.read_bytes())
        found = int(fields.pop("schema"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedError(f"{path} is damaged: {error}", remedy=f"Remove {path.parent} and try again.") from None
    if found > newest:
        raise InputError(
            f"{path} has schema {found}, and this anykube reads schemas up to {newest}",
            remedy="Upgrade anykube.",
        )
    return fields, found
