"""Kubernetes version numbers. They are parsed from text only, since 1.30 is not the number 1.3."""

import re
from dataclasses import dataclass, replace
from functools import total_ordering
from typing import Self

from anykube.errors import InputError

OLDEST_MINOR = 18

_NUMBER = r"(0|[1-9][0-9]{0,5})"
_VERSION = re.compile(rf"v?1\.{_NUMBER}\.{_NUMBER}(?:-([0-9A-Za-z.-]{{1,64}}))?(?:\+([0-9A-Za-z.-]{{1,64}}))?")
_LOCAL = re.compile(r"(?:^|\.)local\.[0-9a-f]{12}$")


@total_ordering
@dataclass(frozen=True)
class Version:
    """One exact version of Kubernetes 1."""

    minor: int
    patch: int
    prerelease: str = ""
    build: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _VERSION.fullmatch(text)
        if not match:
            raise InputError(f"{text!r} is not an exact Kubernetes version", remedy="Write it like v1.30.3.")
        return cls(int(match[1]), int(match[2]), match[3] or "", match[4] or "")

    @property
    def without_build(self) -> "Version":
        return replace(self, build="")

    @property
    def series(self) -> str:
        """The version without its patch: `1.30`."""
        return f"1.{self.minor}"

    @property
    def is_local(self) -> bool:
        """Whether it names programs that were built or unpacked here, and that no source can supply."""
        return _LOCAL.search(self.build) is not None

    def as_local(self, digest: str) -> Self:
        """A name for one build of this version, which no release and no other build has."""
        return replace(self, build=f"{self.build[:44]}.local.{digest[:12]}".lstrip("."))

    def __str__(self) -> str:
        prerelease = f"-{self.prerelease}" if self.prerelease else ""
        build = f"+{self.build}" if self.build else ""
        return f"v{self.series}.{self.patch}{prerelease}{build}"

    def __lt__(self, other: Self) -> bool:
        return self._precedence() < other._precedence()

    def _precedence(self) -> tuple[object, ...]:
        # Semantic versioning: a release follows its pre-releases, and numbers precede words.
        parts = [(0, int(part), part) if part.isdigit() else (1, 0, part) for part in self.prerelease.split(".")]
        return self.minor, self.patch, not self.prerelease, parts, self.build
