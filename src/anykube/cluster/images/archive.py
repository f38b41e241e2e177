"""Loading the archives that Docker, Podman, BuildKit, ko and the like write."""

import gzip
import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from anykube.cluster.images import formats
from anykube.cluster.images.formats import Platform, Pointer
from anykube.cluster.images.names import normalize
from anykube.cluster.images.spool import DAMAGE, GZIP_MAGIC, ZSTD_MAGIC, Spool
from anykube.cluster.images.store import CONFIG, LAYER, Draft, ImageStore
from anykube.errors import InputError

DEEPEST_INDEX = 8

_NAME_IT = "Save the image by its name, not its ID (`docker save NAME:TAG`), or build it with `--tag NAME:TAG`."

_Blob = tuple[Draft, str]  # with its media type


@dataclass(frozen=True)
class _Image:
    """An image that has been checked, and is not yet in the store."""

    config: _Blob
    layers: list[_Blob]
    # The archive's own manifest and the indexes above it, so that a pod can ask for the image by any of their digests.
    manifests: list[_Blob]


def load_archive(store: ImageStore, path: Path) -> list[str]:
    """Load every image of an archive, or none if one is faulty. Returns their normalised names."""
    with store.scratch() as folder:
        images = _read(Spool(path, folder))
        for name, image in images.items():
            config = store.add_draft(*image.config)
            layers = [store.add_draft(*layer) for layer in image.layers]
            manifests = [store.add_draft(*manifest) for manifest in image.manifests]
            for manifest in manifests:
                store.publish(manifest)
            store.publish(manifests[0] if manifests else store.add_manifest(config, layers), name)
    return list(images)


def _read(spool: Spool) -> dict[str, _Image]:
    pointers = _entries(spool.parse(formats.Index, "index.json")) if "index.json" in spool else []
    # Docker writes both tables. The OCI one knows of platforms, but does not always hold the names.
    if "manifest.json" in spool and not (pointers and all(map(_full_name, pointers))):
        images = dict(_docker_images(spool))
    else:
        images = dict(_oci_images(spool, pointers))
    if not images:
        raise spool.error("it holds no image: neither a manifest.json nor an index.json lists one")
    return images


def _docker_images(spool: Spool) -> Iterator[tuple[str, _Image]]:
    for saved in spool.parse(formats.SavedImages, "manifest.json").root:
        if not saved.tags:
            raise spool.error("an image in it has no name", _NAME_IT)
        named_after = re.search(r"([0-9a-f]{64})(\.json)?$", saved.config)
        config = spool.parse(formats.Config, saved.config, f"sha256:{named_after[1]}" if named_after else None)
        if not config.runs_here():
            raise _wrong_platform(spool, saved.tags[0], {str(config)})
        paths, digests = saved.layers or [], config.rootfs.diff_ids or []
        if len(paths) != len(digests):
            raise spool.error(f"{saved.tags[0]} has {len(paths)} layers, and its config lists {len(digests)}")
        layers = [_docker_layer(spool, path, digest) for path, digest in zip(paths, digests, strict=True)]
        for tag in saved.tags:
            yield _normalized(spool, tag), _Image((spool.file(saved.config), CONFIG), layers, [])


def _docker_layer(spool: Spool, path: str, uncompressed_digest: str) -> _Blob:
    draft = spool.file(path)
    with draft.path.open("rb") as file:
        start = file.read(len(ZSTD_MAGIC))
    if start == ZSTD_MAGIC:
        return draft, f"{LAYER}+zstd"  # Python cannot decompress it; containerd checks the digest when it does
    if not start.startswith(GZIP_MAGIC):
        return spool.file(path, uncompressed_digest), LAYER
    try:
        with gzip.open(draft.path) as content:
            found = hashlib.file_digest(content, "sha256").hexdigest()
    except DAMAGE as error:
        raise spool.error(f"it is damaged: {path}: {error}") from None
    if f"sha256:{found}" != uncompressed_digest:
        raise spool.error(f"it is damaged: {path} does not match its digest")
    return draft, f"{LAYER}+gzip"


def _oci_images(spool: Spool, pointers: list[Pointer]) -> Iterator[tuple[str, _Image]]:
    by_name: dict[str, list[Pointer]] = {}
    for pointer in pointers:
        if not (name := _full_name(pointer)):
            tag = pointer.annotation("org.opencontainers.image.ref.name")
            raise spool.error(f"an image in it has no name{f', only the tag {tag!r}' if tag else ''}", _NAME_IT)
        by_name.setdefault(_normalized(spool, name), []).append(pointer)
    for name, candidates in by_name.items():
        search = _Search(spool)
        if not (image := search.find(candidates, above=[])):
            raise _wrong_platform(spool, name, search.other_platforms)
        yield name, image


class _Search:
    """Looks through nested indexes for this machine's image. Other platforms' blobs are never asked for."""

    def __init__(self, spool: Spool) -> None:
        self.other_platforms: set[str] = set()
        self._spool = spool
        self._visited: set[str] = set()

    def find(self, pointers: list[Pointer], above: list[_Blob]) -> _Image | None:
        if len(above) > DEEPEST_INDEX:
            raise self._spool.error(f"its indexes are nested more than {DEEPEST_INDEX} deep")
        # The lowest variant runs on every processor of its architecture.
        for pointer in sorted(pointers, key=lambda pointer: pointer.platform.variant if pointer.platform else ""):
            if pointer.platform and not pointer.platform.runs_here():
                if pointer.path in self._spool:
                    self.other_platforms.add(str(pointer.platform))
            elif pointer.digest not in self._visited and (image := self._follow(pointer, above)):
                return image
        return None

    def _follow(self, pointer: Pointer, above: list[_Blob]) -> _Image | None:
        self._visited.add(pointer.digest)
        if pointer.platform and pointer.path not in self._spool:
            return None  # an index lists every platform, also those that were never pulled
        chain = [self._blob(pointer), *above]
        if pointer.media_type in formats.INDEX_TYPES:
            return self.find(_entries(self._spool.parse(formats.Index, pointer.path)), chain)
        manifest = self._spool.parse(formats.Manifest, pointer.path)
        config = self._spool.parse(formats.Config, manifest.config.path, manifest.config.digest)
        if not config.runs_here():
            self.other_platforms.add(str(config))
            return None
        return _Image(self._blob(manifest.config), [self._blob(layer) for layer in manifest.layers or []], chain)

    def _blob(self, pointer: Pointer) -> _Blob:
        draft = self._spool.file(pointer.path, pointer.digest)
        if draft.size != pointer.size:
            raise self._spool.error(f"it is damaged: {pointer.path} has {draft.size} bytes, not {pointer.size}")
        return draft, pointer.media_type


def _entries(index: formats.Index) -> list[Pointer]:
    return [pointer for pointer in index.manifests or [] if not pointer.is_attestation()]


def _full_name(pointer: Pointer) -> str:
    reference = pointer.annotation("org.opencontainers.image.ref.name")
    is_bare_tag = ":" not in reference and "/" not in reference
    return pointer.annotation("io.containerd.image.name") or ("" if is_bare_tag else reference)


def _normalized(spool: Spool, name: str) -> str:
    try:
        return normalize(name)
    except InputError as error:
        raise spool.error(error.message, _NAME_IT) from None


def _wrong_platform(spool: Spool, name: str, others: set[str]) -> InputError:
    only = f", only for {', '.join(sorted(others))}" if others else ""
    return spool.error(
        f"it has no {name} for {Platform.host()}{only}",
        f"Build or pull the image with `--platform {Platform.host()}`, and save it again.",
    )
