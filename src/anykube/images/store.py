"""A cluster's images on disk.

One command at a time writes, while the supervisor reads without a lock: each file arrives by a rename, content is named
after its digest, and an image gets its name only once all its content is there.
"""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anykube.files import read_record, write_record
from anykube.images.names import DIGEST

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
CONFIG = "application/vnd.oci.image.config.v1+json"
LAYER = "application/vnd.oci.image.layer.v1.tar"

_SCHEMA = 1


@dataclass(frozen=True)
class Descriptor:
    media_type: str
    digest: str
    size: int

    def as_json(self) -> dict[str, Any]:
        return {"mediaType": self.media_type, "digest": self.digest, "size": self.size}


class Draft:
    """Content on its way into the store. It is hashed as it is written, so that nothing is read twice."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = 0
        self._hash = hashlib.sha256()

    def __enter__(self) -> "Draft":
        self._file = self.path.open("xb")
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def write(self, data: bytes, /) -> int:
        self._hash.update(data)
        self.size += len(data)
        return self._file.write(data)

    def tell(self) -> int:
        return self.size

    @property
    def digest(self) -> str:
        return f"sha256:{self._hash.hexdigest()}"


class ImageStore:
    """Blobs by digest, and small records that lead from a name or a digest to a manifest."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def names(self) -> list[str]:
        return sorted(read_record(path, schema=_SCHEMA)["name"] for path in self.root.glob("names/*.json"))

    def manifest(self, reference: str) -> Descriptor | None:
        """The manifest that a normalised name or a bare digest stands for."""
        path = self._record("manifests" if DIGEST.fullmatch(reference) else "names", reference)
        return self._manifest(path) if path.exists() else None

    def require_manifest(self, name: str) -> Descriptor:
        """The manifest of a name that is known to be in the store."""
        return self._manifest(self._record("names", name))

    def blob(self, digest: str) -> Path | None:
        return self._blob(digest) if DIGEST.fullmatch(digest) and self._blob(digest).exists() else None

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A directory for drafts, on the store's file system. Those not added by the end are thrown away."""
        self.root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.root, prefix=".drafts-") as directory:
            yield Path(directory)

    def add_draft(self, draft: Draft, media_type: str) -> Descriptor:
        path = self._blob(draft.digest)
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            draft.path.chmod(0o644)
            draft.path.replace(path)
        return Descriptor(media_type, draft.digest, draft.size)

    def add_json(self, document: object, media_type: str) -> Descriptor:
        with self.scratch() as directory:
            with Draft(directory / "document") as draft:
                draft.write(json.dumps(document, sort_keys=True).encode())
            return self.add_draft(draft, media_type)

    def add_manifest(self, config: Descriptor, layers: Sequence[Descriptor]) -> Descriptor:
        parts = {"config": config.as_json(), "layers": [layer.as_json() for layer in layers]}
        return self.add_json({"schemaVersion": 2, "mediaType": MANIFEST, **parts}, MANIFEST)

    def publish(self, manifest: Descriptor, name: str | None = None) -> None:
        """Let nodes pull a stored manifest by its digest, and by a normalised name, which it takes over."""
        self._write("manifests", manifest.digest, manifest)
        if name:
            self._write("names", name, manifest)

    def withdraw(self, name: str) -> None:
        self._record("names", name).unlink(missing_ok=True)

    def collect_garbage(self) -> set[str]:
        """Remove what no name leads to, and return the digests of all manifests that were ever removed so.

        Their small records stay, because a node that is stopped now still has to be told.
        """
        published = {self._manifest(path).digest for path in self.root.glob("manifests/*.json")}
        documents = {digest: json.loads(path.read_bytes()) for digest in published if (path := self.blob(digest))}
        kept = {self._manifest(path).digest for path in self.root.glob("names/*.json")}
        for digest in kept & documents.keys():
            kept |= {part["digest"] for part in (documents[digest]["config"], *(documents[digest].get("layers") or []))}
        # An index has no name of its own, and stays with the manifest that it leads to.
        while indexes := {
            digest
            for digest, document in documents.items()
            if digest not in kept and any(part["digest"] in kept for part in document.get("manifests") or [])
        }:
            kept |= indexes
        for path in self.root.glob("blobs/*"):
            if f"sha256:{path.name}" not in kept:
                path.unlink()
        for drafts in self.root.glob(".drafts-*"):
            shutil.rmtree(drafts)
        return published - kept

    def _manifest(self, record: Path) -> Descriptor:
        return Descriptor(**read_record(record, schema=_SCHEMA)["manifest"])

    def _write(self, directory: str, name: str, manifest: Descriptor) -> None:
        (self.root / directory).mkdir(exist_ok=True)
        write_record(self._record(directory, name), {"name": name, "manifest": vars(manifest)}, schema=_SCHEMA)

    def _record(self, directory: str, name: str) -> Path:
        # Names hold slashes, and can be longer than a file's name may be.
        return self.root / directory / f"{hashlib.sha256(name.encode()).hexdigest()}.json"

    def _blob(self, digest: str) -> Path:
        return self.root / "blobs" / digest.removeprefix("sha256:")
