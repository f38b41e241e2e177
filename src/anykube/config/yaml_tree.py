"""YAML as a tree that knows its lines.

It is built from the parser's events, because a loader would give values types, and would follow any nesting and any
number of aliases before a limit could be checked.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scanner import Scanner

from anykube.config.problems import Place, Problems, quote
from anykube.config.scalars import NULLS, Unquoted

MOST_BYTES = 2**20
MOST_LEVELS = 50
MOST_VALUES = 50_000
MOST_CHARACTERS = 4 * 2**20
TOO_DEEP = f"values are nested more than {MOST_LEVELS} levels deep"

_STANDARD = "tag:yaml.org,2002:"
_TYPED_TAGS = {f"{_STANDARD}{name}" for name in ("bool", "int", "float", "null")}
_TAGS = {None, "!", *_TYPED_TAGS, *(f"{_STANDARD}{name}" for name in ("str", "seq", "map", "merge"))}


class Unreadable(Exception):
    """The text is not YAML. The reason is among the problems."""


@dataclass(frozen=True)
class Tree:
    value: "dict[str, Tree] | list[Tree] | str | float | None"
    place: Place
    """For a mapping's value, where its key is."""
    first_line: Place | None = None
    """For a `|` block, whose lines are the file's: where its text starts."""

    def children(self) -> "list[Tree]":
        if isinstance(self.value, dict):
            return list(self.value.values())
        return self.value if isinstance(self.value, list) else []

    def data(self) -> object:
        if isinstance(self.value, dict):
            return {key: child.data() for key, child in self.value.items()}
        return [child.data() for child in self.value] if isinstance(self.value, list) else self.value


@dataclass
class Reading:
    """What a file shares with the texts inside it, so that many small patches cannot add up to a bomb."""

    problems: Problems = field(default_factory=Problems)
    values: int = 0
    characters: int = 0

    def count(self, value: object, place: Place, level: int) -> None:
        self.values += 1
        self.characters += len(value) if isinstance(value, str) else 0
        if level > MOST_LEVELS:
            self.problems.stop(place, TOO_DEEP)
        if self.values > MOST_VALUES or self.characters > MOST_CHARACTERS:
            limits = f"{MOST_VALUES} values or {MOST_CHARACTERS // 2**20} MiB of text"
            self.problems.stop(place, f"with its aliases expanded, this has more than {limits}")
        if isinstance(value, str) and re.search("[\0\ud800-\udfff]", value):
            self.problems.stop(place, f"{quote(value)} has a character that text cannot have")


def parse_yaml(text: str, place_of_line: Callable[[int], Place], reading: Reading) -> list[Tree]:
    """The documents that are not empty. `place_of_line` takes a line of the text, counted from 0."""
    try:
        return list(_Builder(text, place_of_line, reading).documents())
    except MarkedYAMLError as error:
        line = min(error.problem_mark.line, text.rstrip().count("\n"))
        reason = str(error.problem)
        if "'\\t'" in reason:
            reason = "found a tab, where only spaces may be"
        elif error.context and error.context_mark and error.context_mark.line < line:
            reason += f", {error.context} from {place_of_line(error.context_mark.line)}"
        if (pasted := text.find(":\N{NO-BREAK SPACE}")) >= 0:
            line, reason = text.count("\n", 0, pasted), "found a no-break space (U+00A0) after a colon"
    except ReaderError as error:
        line, reason = text.count("\n", 0, error.position), f"found the character U+{error.character:04X}"
    # The parser asserts on `%YAML 1.3`, and lets `chr` fail on an escape beyond Unicode.
    except (AssertionError, ValueError, OverflowError) as error:
        line, reason = 0, str(error)
    reading.problems.add(place_of_line(line), f"this is not valid YAML: {reason}")
    raise Unreadable


class _Scanner(Scanner):
    def scan_to_next_token(self) -> None:
        # YAML allows tabs wherever they are not indentation, and so does kind.
        super().scan_to_next_token()
        while self.reader.peek() == "\t" and not self.allow_simple_key:
            self.reader.forward()
            super().scan_to_next_token()


class _Builder:
    def __init__(self, text: str, place_of_line: Callable[[int], Place], reading: Reading) -> None:
        yaml = YAML(typ="safe", pure=True)
        yaml.Scanner = _Scanner
        self._events = yaml.parse(text)
        self._place_of_line = place_of_line
        self._reading = reading
        self._problems = reading.problems
        self._anchors: dict[str, Tree] = {}

    def documents(self) -> Iterator[Tree]:
        for event in self._events:
            if isinstance(event, events.NodeEvent) and (tree := self._tree(event, 0)).value is not None:
                yield tree

    def _tree(self, event: events.NodeEvent, level: int) -> Tree:
        place = self._place_of_line(event.start_mark.line)
        if isinstance(event, events.AliasEvent):
            return self._alias(event.anchor, place, level)
        self._reading.count(getattr(event, "value", None), place, level)
        if (tag := getattr(event, "tag", None)) not in _TAGS:
            self._problems.add(place, f"the tag {quote(str(tag))} means nothing here")
        if isinstance(event, events.ScalarEvent):
            first_line = self._place_of_line(event.start_mark.line + 1) if event.style == "|" else None
            tree = Tree(_scalar(event), place, first_line)
        elif isinstance(event, events.SequenceStartEvent):
            tree = Tree(list(self._children(level)), place)
        else:
            tree = Tree(self._mapping(level), place)
        if event.anchor:
            self._anchors[event.anchor] = tree
        return tree

    def _children(self, level: int) -> Iterator[Tree]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield self._tree(event, level + 1)

    def _mapping(self, level: int) -> dict[str, Tree]:
        entries: dict[str, Tree] = {}
        merged: dict[str, Tree] = {}
        children = self._children(level)
        for key in children:
            value = replace(next(children), place=key.place)
            if isinstance(key.value, Unquoted) and key.value == "<<":
                merged = self._merged(value) | merged
            elif not isinstance(key.value, str):
                self._problems.add(key.place, "a key must be text. Is this a template that was not filled in?")
            elif first := entries.get(key.value):
                self._problems.add(key.place, f"duplicate key {quote(key.value)}, first given at {first.place}")
            else:
                entries[str(key.value)] = value
        return merged | entries

    def _merged(self, sources: Tree) -> dict[str, Tree]:
        merged: dict[str, Tree] = {}
        for source in reversed(sources.value if isinstance(sources.value, list) else [sources]):
            if isinstance(source.value, dict):
                merged |= source.value
            else:
                self._problems.add(sources.place, "`<<` takes a mapping, or a list of mappings")
        return merged

    def _alias(self, name: str, place: Place, level: int) -> Tree:
        if name not in self._anchors:
            self._problems.add(place, f"the alias *{name} names no anchor that ends before it")
            raise Unreadable
        pending = [(self._anchors[name], level)]
        while pending:
            tree, depth = pending.pop()
            self._reading.count("".join(tree.value) if isinstance(tree.value, dict) else tree.value, place, depth)
            pending += [(child, depth + 1) for child in tree.children()]
        return replace(self._anchors[name], place=place)


def _scalar(event: events.ScalarEvent) -> str | None:
    if event.tag in _TYPED_TAGS or (not event.style and event.tag in (None, f"{_STANDARD}merge")):
        return None if event.value in NULLS else Unquoted(event.value)
    return str(event.value)
