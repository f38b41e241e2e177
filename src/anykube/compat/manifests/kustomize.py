"""Kustomizations: which files one is made of, and what it uses once it is built."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from anykube import goyaml
from anykube.apis import Catalogue
from anykube.compat.evidence import Evidence, Unchecked, Unreadable
from anykube.compat.manifests import tools
from anykube.compat.manifests.documents import decode, parse, read_bytes
from anykube.compat.manifests.objects import Manifest, Mention, examine
from anykube.compat.manifests.origins import Original
from anykube.files import real_path

NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_BUILD_IT = "Build it yourself, and give the result as standard input."

_INCLUDING = ("resources", "bases", "components", "generators", "transformers", "validators")
_PATCHING = ("patches", "patchesStrategicMerge", "patchesJson6902", "replacements")
_SUPPORTING = ("crds", "configurations", "openapi", "configMapGenerator", "secretGenerator")
_REMOTE = re.compile(r"\w+://|git@|git::|github\.com[/:]")


@dataclass
class Kustomization:
    """A kustomization with all that it includes. Paths are real ones, apart from `file`."""

    file: Path
    is_component: bool = False
    included: set[Path] = field(default_factory=set)
    """The other kustomizations."""
    texts: set[Path] = field(default_factory=set)
    """Resources and patches."""
    patches: set[Path] = field(default_factory=set)
    supporting: set[Path] = field(default_factory=set)
    problem: Unreadable | None = None

    def shown(self, real: Path) -> str:
        """The path as it goes on from the one that the user gave."""
        path = os.path.normpath(self.file.parent / os.path.relpath(real, real_path(self.file.parent)))
        return path if real_path(Path(path)) == real else str(real)


def load(file: Path) -> Kustomization:
    whole = Kustomization(file)
    pending = [first := real_path(file.parent) / file.name]
    while pending:
        current = pending.pop()
        try:
            document = next(parse(decode(read_bytes(current))), None)
        except Unreadable as error:
            error.file = whole.shown(current)
            whole.problem = whole.problem or error
            continue
        if isinstance(document, goyaml.Mapping):
            whole.is_component |= current == first and document.get("kind") == "Component"
            fresh = set(_take_in(whole, current, document)) - whole.included - {first}
            whole.included |= fresh
            pending += sorted(fresh)
    return whole


def _take_in(whole: Kustomization, file: Path, document: goyaml.Mapping) -> Iterator[Path]:
    """Yields the kustomizations that it names."""
    for key in (*_INCLUDING, *_PATCHING, *_SUPPORTING):
        for written in _paths(document.get(key)):
            path = real_path(file.parent / written)
            if _REMOTE.match(written) and not os.path.lexists(path):
                reason = f"its {key} name something remote, and nothing is fetched"
                problem = Unreadable(reason, _BUILD_IT, line=document.lines[key], file=whole.shown(file))
                whole.problem = whole.problem or problem
            elif inner := next((path / name for name in NAMES if os.path.lexists(path / name)), None):
                yield inner
            elif os.path.lexists(path):
                (whole.supporting if key in _SUPPORTING else whole.texts).add(path)
                whole.patches |= {path} if key in _PATCHING else set()


def _paths(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _paths(item)
    elif isinstance(value, dict):
        yield from _paths([value.get("path"), value.get("envs"), value.get("env")])
        yield from (entry.partition("=")[2] or entry for entry in _paths(value.get("files")))
    elif isinstance(value, str) and value.isprintable():  # Else it is a patch in place.
        yield value


def scan(kustomization: Kustomization, command: list[str], catalogue: Catalogue) -> Evidence:
    name = str(kustomization.file)
    texts = {path: _checked_text(path, kustomization) for path in sorted(kustomization.texts)}
    with TemporaryDirectory(prefix="anykube-") as folder:
        scratch = real_path(Path(folder))
        contents = examine(_build(real_path(kustomization.file.parent), command, scratch), catalogue)
        by_origin: dict[Path | None, list[Manifest]] = defaultdict(list)
        for manifest in contents.manifests:
            by_origin[_origin(manifest, scratch)].append(manifest)
    unchecked = [Unchecked(name, None, f"as built, {each.reason}") for each in contents.problems]
    if not (contents.has_objects or contents.has_config or unchecked):
        unchecked.append(Unchecked(name, None, "it builds no object"))
    evidence = Evidence(unchecked=unchecked, custom=contents.custom)
    patches = {kustomization.shown(path): Original(texts[path]) for path in sorted(kustomization.patches)}
    for origin, manifests in by_origin.items():
        file, text = (kustomization.shown(origin), texts.get(origin, "")) if origin else (name, "")
        for manifest, mention, line in Original(text).place(manifests):
            written, at = (None if line else _place_in_patches(mention, patches)) or (file, line)
            evidence.uses.append(mention.use(written, at, manifest.title))
    return evidence


def _checked_text(path: Path, kustomization: Kustomization) -> str:
    """A file's text, checked first because kustomize would wait on a pipe, and expand any number of aliases."""
    try:
        text = decode(read_bytes(path))
        for _ in parse(text):
            pass
    except Unreadable as error:
        error.file = kustomization.shown(path)
        raise
    return text


def _build(folder: Path, command: list[str], scratch: Path) -> str:
    # Only a kustomization can ask for origins, so one of ours goes around the user's.
    around = {"resources": [os.path.relpath(folder, scratch)], "buildMetadata": ["originAnnotations"]}
    (scratch / "kustomization.yaml").write_text(json.dumps(around, ensure_ascii=False), "utf-8", "surrogateescape")
    with suppress(tools.Refused):
        return tools.run([*command, "--load-restrictor=LoadRestrictionsNone", scratch], scratch)
    try:  # An old kustomize manages this, and any words its error without ours.
        return tools.run([*command, folder], scratch)
    except tools.Refused as refusal:
        reason = f"kustomize cannot build it: {str(refusal)[:500]}"
        raise Unreadable(reason, f"Does it need plugins? {_BUILD_IT}") from None


def _origin(manifest: Manifest, scratch: Path) -> Path | None:
    with suppress(Unreadable):
        origin = next(parse(manifest.annotation("config.kubernetes.io/origin")), None)
        if isinstance(origin, dict) and isinstance(path := origin.get("path") or origin.get("configuredIn"), str):
            return real_path(scratch / path)
    return None


def _place_in_patches(mention: Mention, patches: dict[str, Original]) -> tuple[str, int] | None:
    places = [(file, line) for file, patch in patches.items() for line in patch.lines_setting(mention)]
    return places[0] if len(places) == 1 and mention.known is not None else None
