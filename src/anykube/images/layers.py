"""Making images out of files, such that the same files always give the same digest. Pause and the toolbox are two."""

import io
import subprocess
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, cast

from anykube import settings
from anykube.errors import ClusterError
from anykube.images.store import CONFIG, LAYER, Descriptor, Draft, ImageStore
from anykube.plan.images import PAUSE, TOOLBOX

SEARCH_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# PID 1 gets only the signals that it traps, and the shell runs traps and reaps orphans while it is in `wait`.
_IDLE = ["/bin/sh", "-c", "trap 'exit 0' TERM INT; while :; do sleep 86400 & wait; done"]

USERS = b"root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n"
GROUPS = b"root:x:0:\nnobody:x:65534:\n"


@dataclass(frozen=True)
class File:
    content: Path | bytes
    executable: bool = False


@dataclass(frozen=True)
class Link:
    target: str


@dataclass(frozen=True)
class Directory:
    pass


Entry = File | Link | Directory


def add_layer(store: ImageStore, entries: Mapping[str, Entry]) -> Descriptor:
    """Store entries, keyed by absolute path, as root's and readable by all. Compressing would only cost time."""
    parents = {str(parent): Directory() for path in entries for parent in PurePosixPath(path).parents}
    with store.scratch() as directory:
        with (
            Draft(directory / "layer") as draft,
            tarfile.TarFile(fileobj=cast(IO[bytes], draft), mode="w", copybufsize=2**20) as tar,
        ):
            for path, entry in sorted({**parents, **entries}.items()):
                if path != "/":
                    _append(tar, path, entry)
        return store.add_draft(draft, LAYER)


def add_image(store: ImageStore, name: str, layers: Sequence[Descriptor], config: Mapping[str, object]) -> None:
    image = {
        "os": "linux",
        "architecture": settings.architecture(),
        "config": {"Env": [f"PATH={SEARCH_PATH}"], **config},
        "rootfs": {"type": "layers", "diff_ids": [layer.digest for layer in layers]},
    }
    store.publish(store.add_manifest(store.add_json(image, CONFIG), layers), name)


def _append(tar: tarfile.TarFile, path: str, entry: Entry) -> None:
    member = tarfile.TarInfo(path.removeprefix("/"))
    match entry:
        case Directory():
            member.type, member.mode = tarfile.DIRTYPE, 0o1777 if path == "/tmp" else 0o755
            tar.addfile(member)
        case Link(target):
            member.type, member.mode, member.linkname = tarfile.SYMTYPE, 0o777, target
            tar.addfile(member)
        case File(content, executable):
            member.mode = 0o755 if executable else 0o644
            member.size = len(content) if isinstance(content, bytes) else content.stat().st_size
            with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
                tar.addfile(member, file)


def add_builtin_images(store: ImageStore, *, busybox: Path) -> None:
    base = add_layer(store, busybox_files(busybox))
    add_image(store, PAUSE, [base], {"Entrypoint": _IDLE, "User": "65535:65535"})
    # Cmd, so that the arguments of `kubectl run` replace it.
    add_image(store, TOOLBOX, [base], {"Cmd": _IDLE})


def add_image_without_program(store: ImageStore, name: str, entrypoint: str, *, busybox: Path) -> None:
    """Add an image whose pod mounts the program itself."""
    add_image(store, name, [add_layer(store, busybox_files(busybox))], {"Entrypoint": [entrypoint]})


def busybox_files(busybox: Path) -> dict[str, Entry]:
    """A small but complete root file system around a static busybox."""
    return {
        **{f"/bin/{applet}": Link("busybox") for applet in _applets(busybox)},
        "/bin/busybox": File(busybox, executable=True),
        "/usr/bin/env": Link("../../bin/busybox"),
        "/etc/passwd": File(USERS),
        "/etc/group": File(GROUPS),
        "/root": Directory(),
        "/tmp": Directory(),
    }


def _applets(busybox: Path) -> list[str]:
    try:
        # busybox decides what to be from the name that it is called by.
        return subprocess.check_output(["busybox", "--list"], executable=busybox, text=True).split()
    except (OSError, subprocess.CalledProcessError) as error:
        raise ClusterError(
            f"{busybox} does not run: {error}", remedy="Remove it from the cache, so that it is fetched again."
        ) from None
