"""The structs of the k8s.io/api and k8s.io/apimachinery modules, as JSON and protobuf see them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import tree_sitter_go
from tree_sitter import Language, Node, Parser

from anykube import gomod
from anykube.errors import InputError

Shape = tuple[Literal["pointer", "list", "map"], ...]
"""The wrappers around a type, outermost first: `map[string][]*T` is ("map", "list", "pointer")."""

_GENERATED = ("_test.go", ".pb.go", "_generated.go")
_LARGEST_FILE = 8 * 2**20


@dataclass(frozen=True, slots=True)
class GoField:
    go_name: str
    name: str
    """Its name in JSON, which is empty if it is inline."""
    inline: bool
    number: int | None
    """Its number in protobuf."""
    type: str
    """`string`, `int32`, `bytes`, or a full name such as `k8s.io/api/core/v1.PodSpec`.

    A named type that is no struct is replaced by what it stands for, if it is in one of the modules read."""
    shape: Shape
    comment: str


@dataclass(frozen=True, slots=True)
class GoStruct:
    package: str
    """Its import path."""
    name: str
    fields: tuple[GoField, ...]
    comment: str
    """All comments between the declaration before it and itself, where the generators' `+tags` are."""


def read_structs(*module_folders: Path) -> dict[str, GoStruct]:
    """The structs of modules, by full name. Give k8s.io/apimachinery too, to resolve UID and ObjectMeta."""
    structs: dict[str, GoStruct] = {}
    named: dict[str, tuple[str, Shape]] = {}
    parser = Parser(Language(tree_sitter_go.language()))
    for folder in module_folders:
        module = module_path(folder)
        for file in _sources(folder):
            package = "/".join((module, *file.parent.relative_to(folder).parts))
            root = parser.parse(file.read_bytes()).root_node
            if root.has_error:
                raise InputError(f"{file} is not valid Go", remedy="Download the module again.")
            _File(package, root).declare(structs, named)
    return {
        name: replace(struct, fields=tuple(_resolved(field, named) for field in struct.fields))
        for name, struct in structs.items()
    }


def module_path(folder: Path) -> str:
    file = folder / "go.mod"
    if not file.is_file() or not (module := gomod.read(file).module):
        raise InputError(
            f"{folder} is not a Go module",
            remedy="Name the Dir that `go mod download -json k8s.io/api@v0.MINOR.0` prints.",
        )
    return module


def _sources(folder: Path) -> Iterator[Path]:
    for file in sorted(folder.rglob("*.go")):
        parts = file.relative_to(folder).parts
        if not (file.name.endswith(_GENERATED) or file.name.startswith("zz_") or {"testdata", "vendor"} & set(parts)):
            if file.stat().st_size > _LARGEST_FILE:
                raise InputError(f"{file} is over {_LARGEST_FILE // 2**20} MiB, which no file of API types is")
            yield file


def _resolved(field: GoField, named: dict[str, tuple[str, Shape]]) -> GoField:
    name, shape, seen = field.type, field.shape, set()
    while name in named and name not in seen:
        seen.add(name)
        name, inner = named[name]
        shape += inner
    return replace(field, type=name, shape=shape)


class _File:
    def __init__(self, package: str, root: Node) -> None:
        self.package, self.root = package, root
        self.imports: dict[str, str] = {}

    def declare(self, structs: dict[str, GoStruct], named: dict[str, tuple[str, Shape]]) -> None:
        for node, comment in _commented(self.root):
            if node.type == "import_declaration":
                for alias, path in re.findall(r'(?:(?!import\b)\b(\w+) )?"([^"]+)"', _text(node)):
                    self.imports[alias or path.rpartition("/")[2]] = path
            elif node.type == "type_declaration":
                for spec, inner in _commented(node):
                    name, body = _text(spec.child_by_field_name("name")), spec.child_by_field_name("type")
                    if body and body.type == "struct_type":
                        fields = tuple(self._fields(body.named_children[0]))
                        structs[f"{self.package}.{name}"] = GoStruct(self.package, name, fields, comment + inner)
                    elif body:
                        named[f"{self.package}.{name}"] = self._type(body)

    def _fields(self, body: Node) -> Iterator[GoField]:
        for node, comment in _commented(body):
            tags = dict(re.findall(r'(\w+):"([^"]*)"', _text(node.child_by_field_name("tag"))))
            declared = _text(node.child_by_field_name("name"))
            type_name, shape = self._type(node.child_by_field_name("type") or node)
            go_name = declared or type_name.rpartition(".")[2]
            name = tags.get("json", "").partition(",")[0]
            if name == "-" or not go_name[:1].isupper():
                continue
            if node.children[0].type == "*":
                shape = ("pointer", *shape)
            number = re.match(r"\w+,(\d+)", tags.get("protobuf", ""))
            yield GoField(
                go_name=go_name,
                name=name or declared,
                inline=not (name or declared),
                number=int(number[1]) if number else None,
                type=type_name,
                shape=shape,
                comment=comment,
            )

    def _type(self, node: Node) -> tuple[str, Shape]:
        shape: Shape = ()
        while node.type in ("pointer_type", "slice_type", "map_type") and _text(node) != "[]byte":
            shape += ("pointer",) if node.type == "pointer_type" else ("map",) if node.type == "map_type" else ("list",)
            node = node.named_children[-1]
        text = _text(node)
        if node.type == "qualified_type":
            alias, _, name = text.partition(".")
            return f"{self.imports.get(alias, alias)}.{name}", shape
        if node.type == "type_identifier" and text[0].isupper():
            return f"{self.package}.{text}", shape
        return "bytes" if text == "[]byte" else text, shape


def _commented(parent: Node) -> Iterator[tuple[Node, str]]:
    lines = []
    for node in parent.named_children:
        if node.type == "comment":
            lines.append(_text(node).removeprefix("//").strip() + "\n")
        else:
            yield node, "".join(lines)
            lines = []


def _text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""
