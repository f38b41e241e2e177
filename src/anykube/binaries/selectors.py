"""The ways to name Kubernetes versions: `v1.30.3`, `1.30`, `stable`, and lists of those with ranges."""

import re
from dataclasses import dataclass

from anykube.errors import InputError
from anykube.versions import OLDEST_MINOR, Version

MAX_RANGE = 100

_SERIES = re.compile(r"v?1\.(0|[1-9][0-9]{0,5})")
_FORMS = "Write 1.30 for its newest patch, v1.30.3 for exactly that, or stable for the newest release."


@dataclass(frozen=True)
class Newest:
    """The newest release of one minor, or of any."""

    minor: int | None = None

    def __str__(self) -> str:
        return "stable" if self.minor is None else f"1.{self.minor}"


@dataclass(frozen=True)
class Range:
    first: Newest
    last: Newest

    def __str__(self) -> str:
        return f"{self.first}..{self.last}"


def parse(text: str) -> Version | Newest:
    text = text.strip()
    if text in ("stable", "latest"):
        return Newest()
    if unreleased := _unreleased_kind(text):
        raise InputError(f"{text!r} names {unreleased}, which anykube cannot run yet", remedy=_FORMS)
    if series := _SERIES.fullmatch(text):
        require_supported(int(series[1]))
        return Newest(int(series[1]))
    if "," in text or ".." in text:
        raise InputError(f"{text!r} is not a single Kubernetes version", remedy=_FORMS)
    try:
        version = Version.parse(text)
    except InputError:
        raise InputError(f"{text!r} is not a Kubernetes version", remedy=_FORMS) from None
    if version.build:
        raise InputError(f"{text!r} names a CI build, which anykube cannot run yet", remedy=_FORMS)
    require_supported(version.minor)
    return version


def parse_list(text: str) -> list[Version | Newest | Range]:
    items = [item.strip() for item in text.split(",")]
    return [_parse_range(item) if ".." in item and not _unreleased_kind(item) else parse(item) for item in items]


def require_supported(minor: int) -> None:
    if minor < OLDEST_MINOR:
        raise InputError(
            f"Kubernetes 1.{minor} is older than anykube can run",
            remedy=f"Use 1.{OLDEST_MINOR} or newer."
            + (f" If you meant 1.{minor}0, put it in quotes." if 2 <= minor <= 9 else ""),
        )


def _parse_range(text: str) -> Range:
    start, _, end = text.partition("..")
    remedy = "Write a range from an older minor to a newer one, like 1.29..1.32 or 1.29..stable."
    if not (start and end and isinstance(first := parse(start), Newest) and isinstance(last := parse(end), Newest)):
        raise InputError(f"{text!r} is not a range of minors", remedy=remedy)
    if first.minor and last.minor and first.minor > last.minor:
        raise InputError(f"The range {text!r} runs backwards", remedy=remedy)
    if last.minor and last.minor - (first.minor or OLDEST_MINOR) >= MAX_RANGE:
        raise InputError(f"The range {text!r} spans more than {MAX_RANGE} minors", remedy=remedy)
    return Range(first, last)


def _unreleased_kind(text: str) -> str | None:
    if text.startswith(("/", "./", "../")):
        return "a source tree"
    if text.startswith("git:"):
        return "a git revision"
    return {"next": "the newest pre-release", "ci": "the newest CI build"}.get(text)
