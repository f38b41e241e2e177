"""Sorting paths into charts, kustomizations and plain files, and scanning each once and in its context."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from anykube.apis import Catalogue
from anykube.compat.evidence import Evidence, LeftOut, Unchecked, Unreadable
from anykube.compat.manifests import charts, helm, kustomize
from anykube.compat.manifests.charts import METADATA, Chart
from anykube.compat.manifests.documents import decode, parse, read_bytes
from anykube.compat.manifests.kustomize import Kustomization
from anykube.compat.manifests.objects import scan_bytes
from anykube.compat.manifests.tools import Tools
from anykube.compat.walking import walk
from anykube.errors import InputError
from anykube.files import real_path
from anykube.progress import Progress

# A template may well be a manifest as it stands. If it is not, it is reported as not checked.
_PLAIN = re.compile(r".*\.(ya?ml|json)(\.(tmpl|tpl|gotmpl|template|in|j2|jinja2?|envsubst|sed))?", re.I | re.S)
_ARCHIVES = (".tgz", ".tar.gz")
_OF_ANY_CHART = re.compile(r"templates/.*|(Chart|requirements|values)\b[^/]*", re.DOTALL)


@dataclass
class _Inputs:
    charts: dict[Path, Chart] = field(default_factory=dict)
    """The charts that can be installed and are no other's subchart."""
    has_broken_chart: bool = False
    kustomizations: list[Kustomization] = field(default_factory=list)
    """The kustomizations that no other includes."""
    plain: dict[Path, bool] = field(default_factory=dict)
    """The other files, each with whether it must hold an object."""
    unchecked: list[Unchecked] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)


def scan(
    paths: Sequence[Path],
    catalogue: Catalogue,
    progress: Progress,
    *,
    helm_values: Sequence[Path] = (),
    api_versions: Sequence[str] = (),
) -> Evidence:
    """The evidence in files and directories. It skips Go files, and what is plainly no manifest in a directory."""
    given = helm.Given([_read_values(path) for path in helm_values], helm.custom_apis(api_versions, catalogue))
    found, tools = _sort(paths), Tools(progress)
    if not found.has_broken_chart:
        _refuse_without_effect(given, found.charts.values())
    evidence = Evidence(unchecked=found.unchecked, left_out=found.left_out)
    for path, named in found.plain.items():
        try:
            evidence += scan_bytes(read_bytes(path), str(path), catalogue, named=named)
        except Unreadable as error:
            evidence.unchecked.append(error.unchecked(path))
    for path, chart in found.charts.items():
        try:
            command = tools.helm()
            with progress.step(f"Rendering {path}"):
                evidence += helm.scan(chart, command, given, catalogue)
        except Unreadable as error:
            evidence.unchecked.append(error.unchecked(path))
    evidence += _scan_kustomizations(found.kustomizations, tools, catalogue, progress)
    return evidence


def _refuse_without_effect(given: helm.Given, charts: Collection[Chart]) -> None:
    if not charts and (given.values or given.api_versions):
        option = "--values" if given.values else "--api-versions"
        raise InputError(f"{option} was given, but no chart was found", remedy="Name a chart's directory or archive.")
    if given.api_versions and not any(helm.mentions(chart, given, b"Capabilities") for chart in charts):
        raise InputError("--api-versions was given, but no chart looks at .Capabilities", remedy="Leave it out.")


def _scan_kustomizations(all_: list[Kustomization], tools: Tools, catalogue: Catalogue, progress: Progress) -> Evidence:
    evidence = Evidence()
    read: set[Path] = set()
    for kustomization in all_:
        try:
            if kustomization.problem:
                raise kustomization.problem
            command = tools.kustomize()
            with progress.step(f"Building {kustomization.file.parent}"):
                evidence += kustomize.scan(kustomization, command, catalogue)
            read |= {kustomization.file, *kustomization.included, *kustomization.texts}
        except Unreadable as error:
            evidence.unchecked.append(error.unchecked(kustomization.file))
    # Overlays share their bases.
    return Evidence([*dict.fromkeys(evidence.uses)], [*dict.fromkeys(evidence.unchecked)], evidence.custom, len(read))


def _read_values(path: Path) -> bytes:
    try:
        text = decode(read_bytes(path))
        next(parse(text), None)
    except Unreadable as error:
        place = f"{path}:{error.line}" if error.line else path
        raise InputError(f"{place}: these Helm values cannot be used: {error.reason}") from None
    return text.encode()


def may_be_read(file: Path) -> bool:
    return bool(_PLAIN.fullmatch(file.name)) or _is_archive(file) or file.name in kustomize.NAMES


def _sort(paths: Sequence[Path]) -> _Inputs:
    result, named = _Inputs(), set(paths)
    found = _find(paths, result)
    in_charts = {real for real in found if os.path.lexists(real / METADATA)}
    found = _take_charts(found, in_charts, named, result)
    loaded = {real: kustomize.load(path) for real, path in found.items() if path.name in kustomize.NAMES}
    result.kustomizations = _outermost(loaded)
    used = {path for each in result.kustomizations for path in each.texts | each.supporting}
    for real, path in found.items():
        if real not in used and real not in loaded:
            # `compat chart/*` names the chart's README too.
            result.plain[path] = path in named and (may_be_read(path) or in_charts.isdisjoint(real.parents))
    return result


def _find(paths: Sequence[Path], result: _Inputs) -> dict[Path, Path]:
    """Charts' directories and single files, by their real paths."""
    found: dict[Path, Path] = {}

    def add(path: Path) -> None:
        path = path.parent if path.name == METADATA and os.path.lexists(path) else path
        # A kustomization works on the directory that it is in, even as a link.
        real = real_path(path.parent) / path.name if path.name in kustomize.NAMES else real_path(path)
        found.setdefault(real, path)

    folders = {path: None for path in paths if os.path.isdir(path)}  # noqa: PTH112 - Path.is_dir may raise.
    for path in paths:
        if path not in folders and path.suffix != ".go":
            add(path)
    for folder in folders:
        for file in walk(folder, result.unchecked, left_out=result.left_out):
            if may_be_read(file):
                add(file)
    return found


def _take_charts(found: dict[Path, Path], folders: set[Path], named: set[Path], result: _Inputs) -> dict[Path, Path]:
    """Loads the charts, and returns what no rendering of them will cover, such as a deploy/ beside the templates."""
    covered: set[Path] = set()
    broken: set[Path] = set()
    # Outermost first, and so before their subcharts.
    for real in [*sorted(folders), *(real for real, path in found.items() if _is_archive(path))]:
        path = found[real]
        if real in covered or _is_dependency(real, broken):
            continue
        covered.add(real)
        try:
            chart = charts.load(path)
        except Unreadable as error:
            result.unchecked.append(error.unchecked(path))
            broken.add(real)
            continue
        if chart and real in folders:
            covered |= {real_path(Path(part)) for part in chart.parts()}
        if chart and chart.metadata.get("type") != "library":
            result.charts[path] = chart
        elif path in named:
            result.unchecked.append(Unchecked(str(path), None, "it is not a chart that can be installed"))
        elif not chart:
            result.left_out.append(LeftOut(str(path), "archive"))
    result.has_broken_chart = bool(broken)

    def is_covered(real: Path) -> bool:
        places = (real.relative_to(chart).as_posix() for chart in folders.intersection(real.parents))
        return real in covered or _is_dependency(real, broken) or any(map(_OF_ANY_CHART.fullmatch, places))

    return {real: path for real, path in found.items() if not is_covered(real)} if covered else found


def _is_dependency(real: Path, of: set[Path]) -> bool:
    return any(real.is_relative_to(chart / "charts") for chart in of)


def _is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_ARCHIVES)


def _outermost(loaded: dict[Path, Kustomization]) -> list[Kustomization]:
    """The kustomizations to build. A component cannot be built by itself, so a stray one's files are read as plain."""
    buildable = {real: each for real, each in loaded.items() if not each.is_component}
    # Those that include each other stay, for kustomize to refuse.
    included = {
        inner
        for real, each in buildable.items()
        for inner in each.included
        if inner not in loaded or real not in loaded[inner].included
    }
    return [each for real, each in buildable.items() if real not in included]
