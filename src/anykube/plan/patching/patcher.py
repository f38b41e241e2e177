"""Applying patches to documents, and keeping track of what came to nothing."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from anykube.config.spec import Patch
from anykube.errors import InputError

Document = dict[str, Any]

_FLAG_FIELDS = ("extraArgs", "kubeletExtraArgs")


class Patcher:
    """Applies one cluster's patches, and collects the warnings about them."""

    def __init__(self) -> None:
        self.warnings: dict[str, None] = {}
        self.matched: set[Patch] = set()
        self.unmatched: dict[str, str] = {}
        """The warning for each patch that matches nothing, with that patch's origin."""
        self.used_files: set[str] = set()

    def warn(self, message: str) -> None:
        self.warnings[message] = None

    def warn_of_unmatched(self, patch: Patch, kind: str, why: str) -> None:
        self.unmatched[f"{patch.origin}: the {kind} patch matches nothing, as {why}"] = patch.origin

    def apply(self, document: Document, patches: Iterable[Patch]) -> Document:
        """Apply those of `patches` that are for this document's kind and version."""
        for patch in patches:
            if patch.kind == document.get("kind", "") and patch.api_version in ("", document.get("apiVersion")):
                self.matched.add(patch)
                document = _apply(document, patch)
        return document

    def insist(self, settings: Document, key: str, value: object, *, what: str, why: str) -> None:
        """Undo a change that a node could not live with."""
        if settings.get(key, value) != value:
            self.warn(f"{what} has no effect here: {why}")
            settings[key] = value

    def warn_of_leftovers(self, patched: Document, original: Document) -> None:
        """Warn of each patched field that has no effect. Those that do must have been taken out of `patched`."""
        for path in _changes(patched, original):
            self.warn(f"{original['kind']}.{path} has no effect here")


def merge(target: Any, patch: Any, *, flag_lists: bool = False) -> Any:
    """Apply a merge patch (RFC 7386), with kind's two exceptions: flags merge by name, and certSANs add up."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        elif key in _FLAG_FIELDS:
            given = flag_pairs(value)
            kept = [pair for pair in flag_pairs(merged.get(key)) if pair[0] not in dict(given)]
            merged[key] = flag_field([pair for pair in kept + given if pair[1] is not None], as_list=flag_lists)
        elif key == "certSANs" and isinstance(value, list):
            merged[key] = [*merged.get(key, []), *(name for name in value if name not in merged.get(key, []))]
        else:
            merged[key] = merge(merged.get(key), value, flag_lists=flag_lists)
    return merged


def flag_pairs(flags: Any) -> list[tuple[str, Any]]:
    """The names and values of flags, which kubeadm has as a map until v1beta3 and as a list from v1beta4."""
    if isinstance(flags, dict):
        return list(flags.items())
    if isinstance(flags, list) and all(isinstance(flag, dict) and "name" in flag for flag in flags):
        return [(flag["name"], flag.get("value", "")) for flag in flags]
    if flags is None:
        return []
    raise InputError(f"a patch has {flags!r} as flags", remedy="Write a map, or a list of names and values.")


def flag_field(pairs: list[tuple[str, Any]], *, as_list: bool) -> Any:
    return [{"name": name, "value": value} for name, value in pairs] if as_list else dict(pairs)


def take(document: Document, path: str, kind: type = object) -> Any:
    """Remove a field, given as `a.b.c`, and return it. It is None if it is not there."""
    *parents, key = path.split(".")
    holder: Any = document
    for parent in parents:
        holder = holder.get(parent) if isinstance(holder, dict) else None
    value = holder.pop(key, None) if isinstance(holder, dict) else None
    if value is not None and not isinstance(value, kind):
        expected = {dict: "a map", list: "a list", str: "text", bool: "true or false"}[kind]
        raise InputError(f"a patch sets {document.get('kind', 'containerd')}.{path} to {value!r}, not to {expected}")
    return value


def _apply(document: Document, patch: Patch) -> Document:
    body = json.loads(patch.body)
    try:
        if isinstance(body, dict):
            return dict(merge(document, body, flag_lists=document.get("apiVersion", "").endswith("/v1beta4")))
        return apply_json_patch(document, body)
    except InputError as error:
        raise InputError(f"{patch.origin}: {error.message}", remedy=error.remedy) from None


def apply_json_patch(document: Document, operations: Any) -> Document:
    import jsonpatch
    import jsonpointer

    try:
        return dict(jsonpatch.apply_patch(document, operations))
    except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, TypeError, ValueError) as error:
        raise InputError(f"the patch does not apply: {str(error).partition(' in {')[0]}") from None


def _changes(patched: Any, original: Any, path: str = "") -> Iterator[str]:
    if isinstance(patched, dict):
        for key, value in patched.items():
            yield from _changes(value, original.get(key) if isinstance(original, dict) else None, f"{path}.{key}")
    elif patched != original:
        yield path.lstrip(".")
