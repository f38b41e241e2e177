"""Tells which format a cluster config is in, and brings it into the shape of anykube/v1."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from anykube.config.documents import Document
from anykube.config.kind_format import KIND_V1ALPHA4, KindCluster
from anykube.config.old_formats import KIND_V1ALPHA2, KIND_V1ALPHA3, OLD_SUBNETS, Cluster3, Config2
from anykube.config.own_format import ANYKUBE_V1, Cluster
from anykube.config.problems import quote, suggest
from anykube.config.shapes import Section, describe, fit


@dataclass(frozen=True)
class Format:
    api_version: str
    kind: str
    model: type[Section]
    is_old: bool = False


FORMATS = {
    each.api_version: each
    for each in (
        Format(ANYKUBE_V1, "Cluster", Cluster),
        Format(KIND_V1ALPHA4, "Cluster", KindCluster),
        Format(KIND_V1ALPHA3, "Cluster", Cluster3, is_old=True),
        Format(KIND_V1ALPHA2, "Config", Config2, is_old=True),
    )
}


@dataclass(frozen=True)
class Config:
    document: Document
    format: Format
    cluster: Cluster


def read_config(document: Document) -> Config:
    """Its problems are left in the document, but for those that keep it from being read at all."""
    format = _format_of(document)
    if format.api_version != ANYKUBE_V1:
        document.folder = Path.cwd()
    fields = fields_of(fit(document, format.model))
    if format.is_old:
        networking = fields.get("networking", {})
        fields["networking"] = OLD_SUBNETS[networking.get("ipFamily", "ipv4")] | networking
    return Config(document, format, Cluster.model_validate(fields))


def fields_of(section: Section) -> dict[str, Any]:
    return section.model_dump(by_alias=True, exclude_defaults=True)


def _format_of(document: Document) -> Format:
    """Takes `apiVersion` and `kind` out of the document."""
    root, problems = document.root, document.reading.problems
    if not isinstance(root.value, dict):
        problems.stop(root.place, f"a cluster config is a mapping, and this is {describe(root.value)}")
    fields = dict(root.value)
    version, kind = fields.pop("apiVersion", None), fields.pop("kind", None)
    document.root = replace(root, value=fields)
    if version is None or not isinstance(version.value, str):
        remedy = f"Begin with `apiVersion: {ANYKUBE_V1}` or `apiVersion: {KIND_V1ALPHA4}`."
        problems.stop((version or root).place, f"apiVersion is missing. {remedy}")
    if not (format := FORMATS.get(version.value)):
        problems.stop(version.place, f"unknown apiVersion {quote(version.value)}. {suggest(version.value, FORMATS)}")
    if kind is None or kind.value != format.kind:
        found = f", not {describe(kind.value)}" if kind else ""
        problems.add((kind or root).place, f"a cluster config in {format.api_version} has `kind: {format.kind}`{found}")
    if format.is_old:
        notice = f"{format.api_version} is an old format. `anykube config migrate` prints this config in today's."
        document.warnings.append(f"{version.place}: {notice}")
    return format
