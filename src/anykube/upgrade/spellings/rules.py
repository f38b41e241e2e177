"""What a mentioned version should become, and when it must be left alone.

`step_for` goes by the tool that it is the version of. `Surroundings` objects if nearby lines show that the version
was chosen on purpose, or cannot move alone.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

from anykube.upgrade.model import Move
from anykube.upgrade.spellings.mentions import Mention, Tool, Use, names_a_limit, words_of
from anykube.upgrade.spellings.sources import MOST_BYTES, Line
from anykube.versions import Version

# Until Go 1.20, a series began with `go1.20` and had no `go1.20.0`.
_FIRST_GO_WITH_ZERO = 21
# Images often trail go.mod a little. One that is further behind builds something else.
_MOST_GO_LAG = 2
# kind and envtest publish few patches. Their first of a minor is the one to count on, and is .0 but for these.
_FIRST_PATCHES = {Tool.NODE_IMAGE: {21: 1, 36: 1}, Tool.ENVTEST: {23: 5, 24: 1, 27: 1}}
_OLDEST_ENVTEST = 23
_SYSTEM_RELEASE = re.compile("-(?!alpine$)")

_CHECKSUM = re.compile(r"(?<![0-9a-f])[0-9a-f]{64}")
_CHECKSUM_NAME = re.compile(r"(?<![\w-])([\w-]{1,60}?)[_-](?:sha(?:256|512)?|checksum|digest|hash)", re.IGNORECASE)
_CHECKSUM_REACH = 3
_BRANCH = re.compile(r"(?:^|\s)(?:if|elif|ifeq|ifneq)\s|^\s*+[^\s()=]++\)")
_CHOOSING_KEYS = {"matrix", "match", "options"}


class Reason(StrEnum):
    MATRIX = "These look like a deliberate choice of versions to test. Add the new version, or drop old ones."
    LIMIT = "These name a minimum, or a version for some special purpose. See whether they still hold."
    OTHER = "These name another version than the one that was in use. Move them if they should follow."
    PINNED = "These are pinned by a digest or a checksum. Move the version and the digest together."
    UNPUBLISHED = "These may not be published for the new version. Choose one that is."
    CHECK = "These were moved, but not every such image is published. Check that the tag exists."
    OWN = "These look like the project's own version, in step with Kubernetes. Move them when you release."
    PROSE = "These texts name the old version. See whether they are still true."
    NOT_TEXT = "These are binary or UTF-16, and were not read. Save them as UTF-8 if they name a version."
    TOO_LARGE = f"These are larger than {MOST_BYTES >> 20} MiB, and were not read."


class Step(NamedTuple):
    digits: str | None = None
    """What to write, if anything."""
    reason: Reason | None = None


def step_for(mention: Mention, move: Move) -> Step | None:
    """What to write or ask, or None if the version is as it should be."""
    tool, is_zero = mention.meaning.tool, mention.number["major"] == "0"
    if tool.is_go:
        return None if is_zero else _go(mention, move)
    fits = tool in (Tool.KUBERNETES, Tool.PROJECT) or is_zero == (tool is Tool.STAGING)
    return _kubernetes(mention, move) if fits and mention.number["prefix"] != "go" else None


def go_release(text: str) -> tuple[int, int]:
    """The minor and the patch of a Go version."""
    found = re.match(r"1\.([0-9]+)(?:\.([0-9]+))?", text)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def _go(mention: Mention, move: Move) -> Step | None:
    minor, patch = needed = go_release(move.go)
    is_release = mention.meaning.tool is Tool.GO_RELEASE
    floats = mention.patch is None and not is_release
    if (mention.minor >= minor) if floats else ((mention.minor, mention.patch or 0) >= needed):
        return None
    least = min(map(go_release, move.old_go), default=needed)
    if mention.minor < least[0] - (_MOST_GO_LAG if least < needed else 0):
        return Step(reason=Reason.OTHER)
    if floats:
        digits = _series(mention, minor)
    elif patch or minor >= _FIRST_GO_WITH_ZERO:
        digits = f"1.{minor}.{patch}"
    else:
        digits = f"1.{minor}" if mention.patch is None else f"1.{minor}.1"
    is_doubtful = not is_release and _SYSTEM_RELEASE.match(mention.number["suffix"] or "")
    return Step(digits, Reason.CHECK if is_doubtful else None)


def _kubernetes(mention: Mention, move: Move) -> Step | None:
    tool, new = mention.meaning.tool, move.new
    if mention.minor == new.minor:
        was_in_use = any(str(old)[2:] == mention.number["digits"][1:] for old in move.old if old != new)
        if not was_in_use or tool not in (Tool.KUBERNETES, Tool.STAGING):
            return None
    elif all(old.minor != mention.minor for old in move.old):
        is_news = any(old.minor != new.minor for old in move.old) and mention.minor < new.minor
        is_news &= tool is Tool.STAGING or (tool is not Tool.PROJECT and mention.number["major"] == "1")
        return Step(reason=Reason.OTHER) if is_news else None
    if tool is Tool.PROJECT:
        return Step(reason=Reason.OWN)
    return _respelled(mention, new)


def _respelled(mention: Mention, new: Version) -> Step:
    tool = mention.meaning.tool
    is_vendors_build = mention.number["suffix"] and (mention.is_variable or tool in _FIRST_PATCHES)
    if is_vendors_build or (new.prerelease and (mention.patch is None or tool in _FIRST_PATCHES)):
        return Step(reason=Reason.UNPUBLISHED)
    if mention.patch is None:
        return Step(_series(mention, new.minor))
    if tool not in _FIRST_PATCHES:
        return Step(mention.number["major"] + str(new.without_build).removeprefix("v1"))
    if tool is Tool.ENVTEST and new.minor < _OLDEST_ENVTEST:
        return Step(reason=Reason.UNPUBLISHED)
    patch = _FIRST_PATCHES[tool].get(new.minor, 0)
    return Step(f"{new.series}.{patch}", Reason.CHECK if tool is Tool.NODE_IMAGE else None)


def _series(mention: Mention, minor: int) -> str:
    wildcard = mention.number["patch"]
    return f"{mention.number['major']}.{minor}" + (f".{wildcard}" if wildcard else "")


class Surroundings:
    def __init__(self, file: str, lines: Sequence[Line], mentions: Sequence[Mention], uses: Mapping[str, Use]) -> None:
        self._file, self._uses = file, uses
        self._before = {line.number: before for before, line in pairwise(lines)}
        self._minors = defaultdict[str, set[int]](set)
        for mention in mentions:
            self._minors[mention.subject].add(mention.minor)
        self._listed = {mention.subject for mention in mentions if _is_listed(mention)}
        summed = [line for line in lines if _CHECKSUM.search(line.code)]
        self._checksum_lines = {line.number for line in summed if "@sha256:" not in line.code}
        self._summed = {_stem(name) for line in summed for name in _CHECKSUM_NAME.findall(line.code)}

    def objection_to(self, mention: Mention) -> Reason | None:
        line = mention.line
        if mention.meaning.tool is Tool.PROJECT:
            return None
        if _is_listed(mention) or self._is_one_of_several(mention):
            return Reason.MATRIX
        assigned = line.code[: mention.number.start()].partition("=")[0] if "=" in line.code else ""
        if not mention.meaning.is_plain or names_a_limit(" ".join((self._file, *line.within, assigned[-100:]))):
            return Reason.LIMIT
        return Reason.PINNED if self._is_pinned(mention) else None

    def is_covered(self, mention: Mention, minor: int) -> bool:
        """Whether the choice that it is part of has that minor already."""
        in_line = re.search(rf"(?<![0-9.])1\.{minor}(?![0-9])", mention.line.code)
        return bool(in_line) or minor in self._minors[mention.subject]

    def _is_one_of_several(self, mention: Mention) -> bool:
        line = mention.line
        if mention.meaning.tool.is_go:
            # A job for an old Kubernetes needs the new Go too, and a step's title often repeats Go's version.
            names = " ".join((self._file, *line.within))
            return bool(
                re.search(rf"(?i)go(lang)?[._-]?1[._-]?{mention.minor}(?![0-9])|(^|/)1\.{mention.minor}/", names)
            )
        if len(self._minors[mention.subject]) > 1 or mention.subject in self._listed:
            return True
        before = self._before.get(line.number)
        conditions = [each.code for each in (before, line) if each and _BRANCH.search(each.code)]
        label = re.split("[=:]", line.code[: mention.number.start()], maxsplit=1)[0]
        names = " ".join((self._file, *line.within, line.titles, label))
        if re.search(rf"(?<![0-9])1[._-]?{mention.minor}(?![0-9])", names):
            return True
        return any(re.search(rf"""1\.{mention.minor}[.*0-9"' ]*+[)\]]""", each) for each in conditions)

    def _is_pinned(self, mention: Mention) -> bool:
        line = mention.line
        if line.code.startswith("@", mention.number.end()):
            return True
        if mention.is_variable:
            use = self._uses.get(mention.subject)
            return bool(use and use.has_digest) or _stem(mention.subject) in self._summed
        near = range(line.number - _CHECKSUM_REACH, line.number + _CHECKSUM_REACH + 1)
        is_summed = _stem(mention.subject) in self._summed or not self._checksum_lines.isdisjoint(near)
        return mention.subject.endswith("download") and is_summed


def _is_listed(mention: Mention) -> bool:
    line = mention.line
    is_only_choice = re.fullmatch(r"\[[^,]*+", line.code[line.value_at :].rstrip())
    inline_keys = re.findall(r"\b(\w++): *+[{\[]", line.code[: mention.number.start()])
    is_chosen = not _CHOOSING_KEYS.isdisjoint([*line.within, *inline_keys]) and not is_only_choice
    return mention.is_listed or is_chosen


def _stem(name: str) -> str:
    first = next(iter(words_of(name)), "")
    return "go" if first == "golang" else first
