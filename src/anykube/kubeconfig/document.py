"""Editing a kubeconfig in place.

No YAML writer gives a file back exactly as it was. So the parser only tells where our entries are, and the text is
edited at those places.
"""

import codecs
import json
import re
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from anykube.errors import InputError
from anykube.kubeconfig.storage import ELSEWHERE, real_path, replace_file
from anykube.kubeconfig.text import dump, list_item, scalar

LARGEST_FILE = 16 * 2**20
SECTIONS = ("clusters", "contexts", "users")
CURRENT = "current-context"
_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}

_Node = Any  # of ruamel.yaml, which is slow to import; None where there is none
_Edit = tuple[int, int, str]  # what replaces the text from one offset to another


class Document:
    """A kubeconfig's text and the places of its parts. It is good for one change."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._read()
        self._root = self._parse(self._text)
        self._fields = _fields(self._root)

    def mentions(self, name: str) -> bool:
        return any(name in names for names in _outline(self._root).values())

    def merge(self, config: Mapping[str, Any]) -> None:
        expected, edits = _outline(self._root), []
        for section in SECTIONS:
            entries = {entry["name"]: entry for entry in config[section]}
            expected[section] += [name for name in entries if name not in expected[section]]
            if section in self._fields:
                edits += self._put(section, entries)
        expected[CURRENT] = [config[CURRENT]]
        if CURRENT in self._fields:
            edits.append(self._set(CURRENT, config[CURRENT]))
        if missing := {key: value for key, value in config.items() if key not in self._fields}:
            edits.append(self._extend(missing))
        self._save(edits, expected)

    def remove(self, name: str) -> None:
        before = _outline(self._root)
        edits = [edit for section in SECTIONS if name in before[section] for edit in self._drop(section, name)]
        if before[CURRENT] == [name]:
            edits.append(self._set(CURRENT, ""))
        self._save(edits, {key: [other for other in names if other != name] for key, names in before.items()})

    def _put(self, section: str, entries: dict[str, Any]) -> list[_Edit]:
        sequence = self._fields[section][1]
        if not (items := _items(sequence)):
            return [self._set(section, list(entries.values()))]
        ours = [(item, entries[name]) for item in items if (name := _name(item)) in entries]
        new = [entry for name, entry in entries.items() if name not in map(_name, items)]
        if _is_flow(sequence):
            edits = [(_start(item), _end(item), json.dumps(entry)) for item, entry in ours]
            return edits + [(_end(items[-1]), _end(items[-1]), f", {json.dumps(entry)}") for entry in new]
        indent = self._dash(items[0])[1]
        # Lines that look like comments but are indented further may be the end of a multi-line string.
        end = self._block_end(sequence, comments=f" {{0,{len(indent)}}}#")
        places = [(*self._item_lines(item), entry) for item, entry in ours] + [(end, end, entry) for entry in new]
        return [(start, stop, textwrap.indent(list_item(entry), indent)) for start, stop, entry in places]

    def _drop(self, section: str, name: str) -> Iterator[_Edit]:
        sequence = self._fields[section][1]
        items = _items(sequence)
        kept = [number for number, item in enumerate(items) if _name(item) != name]
        ours = [(number, item) for number, item in enumerate(items) if _name(item) == name]
        if not _is_flow(sequence):
            if not kept:
                colon = self._colon(section)
                yield colon, colon, " null"  # as kubectl writes an empty list
            yield from ((*self._item_lines(item), "") for _, item in ours)
        elif not kept:
            yield self._set(section, [])
        else:
            for number, item in ours:  # each takes one comma with it
                if number < kept[-1]:
                    yield _start(item), _start(items[number + 1]), ""
                else:
                    yield _end(items[number - 1]), _end(item), ""

    def _set(self, key: str, value: object) -> _Edit:
        """Replace a scalar or a list in brackets. Either may be missing altogether, as in `users:`."""
        old, colon = self._fields[key][1], self._colon(key)
        start, end, space = (colon, colon, " ") if _start(old) == _end(old) else (_start(old), _end(old), "")
        if _is_flow(self._root):
            return start, end, space + json.dumps(value)
        if not (value and isinstance(value, list)):
            return start, end, space + scalar(value)
        line_end = self._text.index("\n", end) + 1
        items = textwrap.indent("".join(map(list_item, value)), self._margin())
        return colon, line_end, self._text[end:line_end] + items

    def _extend(self, fields: dict[str, Any]) -> _Edit:
        root = self._root
        if root is None:
            return len(self._text), len(self._text), dump(fields)
        if root.id == "scalar":  # `null`, or nothing after `---`
            return _start(root), _end(root), "\n" + dump(fields)
        if _is_flow(root):
            inside = _start(root) + 1
            return inside, inside, json.dumps(fields)[1:-1] + ("," if root.value else "")
        end = self._block_end(root, comments="#")
        return end, end, textwrap.indent(dump(fields), self._margin())

    def _margin(self) -> str:
        return " " * min(int(key.start_mark.column) for key, _ in self._fields.values())

    def _colon(self, key: str) -> int:
        return self._text.index(":", _end(self._fields[key][0])) + 1

    def _line_start(self, offset: int) -> int:
        return self._text.rfind("\n", 0, offset) + 1

    def _dash(self, item: _Node) -> tuple[int, str]:
        """Where the line with a list item's dash starts, and its indentation."""
        start = self._line_start(_start(item))
        while not (dash := re.compile("( *)-").match(self._text, start)) and start:
            start = self._line_start(start - 1)
        return start, dash[1] if dash else ""

    def _item_lines(self, item: _Node) -> tuple[int, int]:
        return self._dash(item)[0], self._block_end(item, comments=" *#")

    def _block_end(self, node: _Node, comments: str) -> int:
        """The end of a node's last line. For the parser, it reaches over blank lines and comments to the next one."""
        end = self._line_start(_end(node))
        if self._text[end : _end(node)].strip():
            return self._text.index("\n", _end(node)) + 1
        while end and re.match(rf"\s*$|{comments}", self._text[self._line_start(end - 1) : end]):
            end = self._line_start(end - 1)
        return end

    def _read(self) -> None:
        try:
            if not self._path.is_file() and self._path.stat():
                raise InputError(f"{self._path} is not a file", remedy=f"Move it away, {ELSEWHERE}")
            with self._path.open("rb") as file:
                content = file.read(LARGEST_FILE + 1)
        except FileNotFoundError:
            content = b""
        if len(content) > LARGEST_FILE:
            raise InputError(f"{self._path} is over {LARGEST_FILE // 2**20} MiB", remedy=f"Shorten it, {ELSEWHERE}")
        self._encoding = _ENCODINGS.get(content[:2], "utf-8")
        try:
            text = content.decode(self._encoding)
        except UnicodeDecodeError as error:
            raise self._broken(content.count(b"\n", 0, error.start), f"this is not {self._encoding} text") from None
        self._bom = "\ufeff" if text.startswith("\ufeff") else ""
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._text = text.removeprefix(self._bom)
        self._padding = self._newline if self._text and not self._text.endswith("\n") else ""
        self._text += self._padding

    def _parse(self, text: str) -> _Node:
        from ruamel.yaml import YAML
        from ruamel.yaml.error import MarkedYAMLError
        from ruamel.yaml.reader import ReaderError

        try:
            root: _Node = YAML(typ="safe", pure=True).compose(text)
        except MarkedYAMLError as error:
            raise self._broken(
                error.problem_mark.line, ", ".join(filter(None, [error.context, error.problem]))
            ) from None
        except ReaderError as error:
            raise self._broken(text.count("\n", 0, error.position), error.reason) from None
        except RecursionError:
            raise self._broken(0, "this is nested too deeply") from None
        if root and root.id != "mapping" and not _is_null(root):
            raise self._broken(root.start_mark.line, "this is not a kubeconfig")
        for name, (key, value) in _fields(root).items():
            shape = "sequence" if name in SECTIONS else "scalar" if name == CURRENT else value.id
            if value.id != shape and not _is_null(value):
                raise self._broken(key.start_mark.line, f"{name} must be {'a name' if name == CURRENT else 'a list'}")
            if name == "kind" and value.value not in ("Config", ""):
                raise self._broken(key.start_mark.line, "this is not a kubeconfig: its kind is not Config")
        return root

    def _save(self, edits: list[_Edit], expected: dict[str, list[str]]) -> None:
        pieces, position = [], 0
        for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
            pieces += [self._text[position:start], re.sub(r"\r?\n", self._newline, new)]
            position = end
        text = "".join([*pieces, self._text[position:]]).removesuffix(self._padding)
        try:
            intact = _outline(self._parse(text)) == expected
        except InputError:
            intact = False
        if not intact:
            raise InputError(
                f"Cannot change {self._path} safely: YAML anchors tie its entries together, or its lines end in CR",
                remedy=f"Rewrite it with the output of `kubectl config view --raw`, {ELSEWHERE}",
            )
        replace_file(real_path(self._path), (self._bom + text).encode(self._encoding))

    def _broken(self, lines_before: int, problem: str) -> InputError:
        return InputError(f"{self._path}, line {lines_before + 1}: {problem}", remedy=f"Correct it, {ELSEWHERE}")


def _outline(root: _Node) -> dict[str, list[str]]:
    """The names that each section holds, and that of the current context."""
    values = {key: value for key, (_, value) in _fields(root).items()}
    outline = {section: [_name(item) for item in _items(values.get(section))] for section in SECTIONS}
    current = values.get(CURRENT)
    return outline | {CURRENT: [current.value] if current and current.value else []}


def _fields(node: _Node) -> dict[str, tuple[_Node, _Node]]:
    pairs = node.value if node and node.id == "mapping" else []
    return {key.value: (key, value) for key, value in pairs if key.id == "scalar"}


def _items(node: _Node) -> list[_Node]:
    return list(node.value) if node and node.id == "sequence" else []


def _name(item: _Node) -> str:
    name = _fields(item).get("name")
    return str(name[1].value) if name and name[1].id == "scalar" else ""


def _is_null(node: _Node) -> bool:
    return str(node.tag).endswith(":null")


def _is_flow(node: _Node) -> bool:
    return bool(getattr(node, "flow_style", False))


def _start(node: _Node) -> int:
    return int(node.start_mark.index)


def _end(node: _Node) -> int:
    return int(node.end_mark.index)
