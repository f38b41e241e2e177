"""Giving a starting node the images of its plan, in a fraction of the time of a pull.

A pull stores each layer, syncs it, and reads it again to unpack it, with a digest at each step. For the control plane's
programs that takes seconds. So a large layer goes straight into a snapshot of the name that containerd would give it,
and the images are imported without it. They then stand as on a kind node, which discards its unpacked layers.
"""

import hashlib
import io
import json
import tarfile
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

from anykube.images.store import LAYER, ImageStore
from anykube.plan.images import TOOLBOX

Run = Callable[[str, Sequence[str], IO[bytes]], str]
"""Runs a script with arguments and an input in the node, and gives its output."""

_LARGE = 2**23
_IMPORT = "ctr -n k8s.io images import --local --snapshotter=overlayfs - >/dev/null"
_SNAPSHOTS = "ctr -n k8s.io snapshots --snapshotter=overlayfs"
_UNPACK = f"""
mount=$({_SNAPSHOTS} prepare --target=/ "$1" "$2")
upper=${{mount#*upperdir=}}
tar -xpf - -C "${{upper%%,*}}"
{_SNAPSHOTS} commit "$3" "$1"
"""


def suits(store: ImageStore, name: str) -> bool:
    """Whether an image is the toolbox's layer and at most one more. The user may have loaded another by its name."""
    own, toolbox = (
        _document(store, store.require_manifest(each).digest).get("layers") or [] for each in (name, TOOLBOX)
    )
    is_plain = all(layer["mediaType"] == LAYER for layer in own)
    return is_plain and len(toolbox) == 1 and toolbox[0]["size"] <= _LARGE and own[:1] == toolbox and len(own) <= 2


def unpack(store: ImageStore, names: Sequence[str], run: Run) -> None:
    """Give a node some images that suit. The toolbox must be there or among them. It must use overlayfs."""
    layers = {name: _document(store, store.require_manifest(name).digest)["layers"] for name in names}
    large = {name: each for name, each in layers.items() if each[-1]["size"] > _LARGE}
    small = [name for name in names if name not in large]
    steps = [*([_IMPORT] if small else []), *([f"{_SNAPSHOTS} list"] if large else [])]
    with _archive(store, small) as archive:
        snapshots = run("; ".join(steps), (), archive).split()

    def unpack_layer(base: str, layer: str) -> None:
        chain = f"sha256:{hashlib.sha256(f'{base} {layer}'.encode()).hexdigest()}"
        if chain not in snapshots:
            draft = f"anykube-{chain}"
            # A start that was killed may have left one.
            script = f'{_SNAPSHOTS} remove "$1"' * (draft in snapshots) + _UNPACK
            with _blob(store, layer).open("rb") as content:
                run(script, (draft, base, chain), content)

    if large:
        with ThreadPoolExecutor() as pool:
            pairs = {(base["digest"], layer["digest"]) for base, layer in large.values()}
            list(pool.map(unpack_layer, *zip(*pairs, strict=True)))
        with _archive(store, [*large]) as archive:
            run(_IMPORT, (), archive)


def _archive(store: ImageStore, names: Sequence[str]) -> IO[bytes]:
    """An OCI archive of some images, without their large layers."""
    manifests = {name: store.require_manifest(name) for name in names}
    digests = {each.digest for each in manifests.values()}
    for document in [_document(store, digest) for digest in digests]:
        digests |= {part["digest"] for part in (document["config"], *document["layers"]) if part["size"] <= _LARGE}
    index = [each.as_json() | {"annotations": {"io.containerd.image.name": name}} for name, each in manifests.items()]
    files = {
        "oci-layout": json.dumps({"imageLayoutVersion": "1.0.0"}).encode(),
        "index.json": json.dumps({"schemaVersion": 2, "manifests": index}).encode(),
        **{f"blobs/{digest.replace(':', '/')}": _blob(store, digest).read_bytes() for digest in digests},
    }
    file = tempfile.TemporaryFile()  # noqa: SIM115
    with tarfile.TarFile(fileobj=file, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    file.seek(0)
    return file


def _document(store: ImageStore, digest: str) -> dict[str, Any]:
    return dict(json.loads(_blob(store, digest).read_bytes()))


def _blob(store: ImageStore, digest: str) -> Path:
    path = store.blob(digest)
    assert path
    return path
