"""The matrix file: its fields, and how it becomes a `Matrix`, or one error that lists all its problems.

The fields' docstrings are the descriptions in the JSON Schema.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar, Literal, TypeVar

from pydantic import BeforeValidator, Field, GetJsonSchemaHandler
from pydantic_core import CoreSchema

from anykube.binaries import selectors
from anykube.binaries.selectors import Origin
from anykube.config import matrix
from anykube.config.documents import Document, Keys, Tree, read_documents
from anykube.config.formats import ANYKUBE_V1, Port, Selector
from anykube.config.matrix import FILE_NAME, Changes, Matrix, Settings, in_bash
from anykube.config.problems import quote, suggest
from anykube.config.shapes import Flag, Section, Text, Typed, describe, fit
from anykube.config.spec import MOST_NODES, AddonName, RuntimeMode
from anykube.config.units import parse_time_limit
from anykube.errors import InputError

KIND = "Matrix"
MOST_RETRIES = 10
_SET_FOR_EACH_CELL = re.compile("KUBECONFIG|TMPDIR|ARTIFACTS|ANYKUBE_(CLUSTER|KUBERNETES(_MINOR)?|RUNTIME_MODE)")

T = TypeVar("T")


class _OneOrMore:
    """Lets a single value stand for a list of one."""

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, object]:
        many = handler(schema)
        return {"anyOf": [many["items"], many]}


Some = Annotated[list[T], BeforeValidator(lambda value: value if isinstance(value, list) else [value]), _OneOrMore()]
Retries = Annotated[int, Field(ge=0, le=MOST_RETRIES), Typed]


class Load(Section):
    binary: Text | None = None
    """A local program to make an image of. It needs a `tag`."""
    go: Text | None = None
    """A Go main package, like ./cmd/manager, to build and make an image of. It needs a `tag`."""
    tag: Text | None = None
    """The name of the image that is made of the program."""
    to: Text | None = None
    """The path of the program in its image."""
    user: Text | None = None
    """The UID or UID:GID that the program runs as. By default it is root."""
    files: dict[str, Text] = Field(default={})
    """Further paths in the program's image, and the local files or directories that appear there."""
    image: Text | None = None
    """An image that docker or podman holds."""
    archive: Text | None = None
    """A Docker or OCI image archive."""


class Provision(Section):
    run: Some[Text]
    """Bash commands that prepare a cell's cluster."""
    files: Some[Text] = Field(default=[])
    """The files and directories that they depend on, in which * and ** are wildcards."""


def _provision(value: object) -> object:
    return value if isinstance(value, dict) else {"run": value}


class Match(Section):
    kubernetes: Some[Selector] | None = None
    """Versions and ranges. A minor or a range matches releases only: name `ci` and its like themselves."""
    runtime_mode: Some[RuntimeMode] | None = None
    """Runtime modes."""
    cluster: Some[Text] | None = None
    """Entries of `clusters`."""
    branch: Some[Text] | None = None
    """Branch names, in which * stands for any text."""


class Adjustable(Section):
    env: dict[str, Text] = Field(default={})
    """Variables for the set-up commands and the test command."""
    origin: Origin | None = Field(default=None, alias="from")
    """Whether to take a version's release, to build its tag, or (auto) to build it only if there is no release."""
    timeout: Text | None = None
    """The test command's time limit, like 30m."""
    retries: Retries | None = None
    """How often a cell that did not pass is tried again, on a new cluster."""
    bridge: Flag | None = None
    """Whether clients reach the API through the bridge. By default, as each cluster config says."""


class Rule(Adjustable):
    match: Match
    """The cells that the rule is for: those that fit every field given here."""
    exclude: Flag | None = None
    """Whether these cells are left out."""
    allow_failure: Flag | None = None
    """Whether the run passes even if these cells do not."""


class MatrixFile(Adjustable):
    refused: ClassVar[dict[str, str]] = {"allowFailure": "this field belongs in a rule"}

    kubernetes: Some[Selector] | None = None
    """Versions and ranges, like [1.22, 1.29..stable, ci]. By default, each cluster config's own."""
    runtime_modes: Some[RuntimeMode] | None = None
    """How a node agent hooks into the container runtime. By default, each cluster config's own."""
    clusters: Some[Text] | None = None
    """Paths of kind or anykube cluster configs."""
    workers: Annotated[int, Field(ge=0, lt=MOST_NODES), Typed] = 0
    """Worker nodes besides the control plane, in place of `clusters`."""
    host_ports: list[Port] = Field(default=[])
    """Ports of the host's loopback that nodes and pods may reach."""
    addons: Some[AddonName] = Field(default=[])
    """Add-ons for each cell's cluster, besides those of its config."""
    simulated_nodes: Annotated[int, Field(ge=0), Typed] = 0
    """Simulated nodes for each cell's cluster, besides those of its config."""
    prepare: Some[Text] = Field(default=[])
    """Bash commands that run once, before any cell. What they export reaches every later step."""
    provision: (
        Annotated[Provision, BeforeValidator(_provision, json_schema_input_type=Provision | Some[Text])] | None
    ) = None
    """Commands that run once for each cell's cluster. Later runs start from a snapshot of what they leave."""
    load: list[Load] = Field(default=[])
    """Images to put on each cell's nodes."""
    setup: Some[Text] = Field(default=[])
    """Bash commands that run in each cell, before the test command."""
    run: Text
    """The test command, for Bash."""
    inside: Flag = False
    """Whether a cell's commands run in the cluster's network."""
    no_cluster: Flag = False
    """Whether cells start without a cluster, for commands that make their own or use envtest."""
    fail_fast: Flag = False
    """Whether the first cell that does not pass ends the run."""
    prepare_timeout: Text | None = None
    """The time limit of all `prepare` commands together."""
    setup_timeout: Text | None = None
    """The time limit of all `setup` commands together."""
    workspace: Literal["shared", "copy"] = "shared"
    """Whether cells run in the repository itself, or each in a copy of it."""
    generate: Some[Text] = Field(default=[])
    """Bash commands that `anykube upgrade` runs to renew generated files."""
    rules: list[Rule] = Field(default=[])
    """Applied in order to the cells that they match."""


def find_matrix(start: Path) -> Path | None:
    """The nearest matrix file, from a directory up to its repository's root."""
    for directory in (start, *start.parents):
        if (directory / FILE_NAME).exists():
            return Path(os.path.relpath(directory / FILE_NAME))
        if (directory / ".git").exists():
            break
    return None


def load_matrix(source: str | os.PathLike[str]) -> Matrix:
    return read_matrix(*read_documents(source))


def read_matrix(document: Document, extras: list[Tree]) -> Matrix:
    for extra in extras:
        document.reading.problems.add(extra.place, "a matrix file holds one YAML document, and this is another")
    _take_header(document)
    file = fit(document, MatrixFile)
    _refuse_empty(document, (), ("kubernetes", "runtimeModes", "clusters"))
    if file.clusters and file.workers:
        document.refuse(("workers",), "a cluster config has its own nodes, so this does not go with `clusters`")
    if not file.run.strip():
        document.refuse(("run",), "this cannot be empty")
    result = Matrix(
        folder=document.directory,
        command=in_bash(file.run),
        kubernetes=_read_versions(document, ("kubernetes",), file.kubernetes or []),
        runtime_modes=tuple(dict.fromkeys(file.runtime_modes or [])),
        clusters=tuple(dict.fromkeys(map(document.path, file.clusters or []))),
        workers=file.workers,
        host_ports=tuple(file.host_ports),
        addons=tuple(file.addons),
        simulated_nodes=file.simulated_nodes,
        prepare=tuple(file.prepare),
        provision=tuple(file.provision.run) if file.provision else (),
        provision_files=tuple(file.provision.files) if file.provision else (),
        load=tuple(_read_load(document, ("load", index), each) for index, each in enumerate(file.load)),
        setup=tuple(file.setup),
        generate=tuple(file.generate),
        inside=file.inside,
        no_cluster=file.no_cluster,
        fail_fast=file.fail_fast,
        prepare_timeout=_read_limit(document, ("prepareTimeout",), file.prepare_timeout) or Matrix.prepare_timeout,
        setup_timeout=_read_limit(document, ("setupTimeout",), file.setup_timeout) or Matrix.setup_timeout,
        copy_workspace=file.workspace == "copy",
        settings=Settings().changed(_read_changes(document, (), file)),
        rules=tuple(_read_rule(document, ("rules", index), each, file) for index, each in enumerate(file.rules)),
    )
    for name in result.needing_a_cluster() if result.no_cluster else ():
        document.refuse((name,), "this is for a cell's own cluster, so it does not go with `noCluster`")
    # A command that `prepare` runs may be what writes them.
    for index, path in enumerate([] if file.prepare else file.clusters or []):
        if not Path(document.path(path)).exists():
            document.refuse(("clusters", index), f"{document.path(path)} does not exist")
    document.reading.problems.raise_any()
    return result


def _take_header(document: Document) -> None:
    root, problems = document.root, document.reading.problems
    if not isinstance(root.value, dict):
        problems.stop(root.place, f"a matrix file is a mapping, and this is {describe(root.value)}")
    fields = dict(root.value)
    for key, wanted in (("apiVersion", ANYKUBE_V1), ("kind", KIND)):
        found = fields.pop(key, None)
        if found is None or found.value != wanted:
            instead = f", not {describe(found.value)}" if found else ""
            problems.stop((found or root).place, f"a matrix file has `{key}: {wanted}`{instead}")
    document.root = replace(root, value=fields)


def _refuse_empty(document: Document, keys: Keys, names: Iterable[str]) -> None:
    """Refuses a null or empty list. Taking it for the default would widen a rule whose last entry is commented out."""
    fields = document.find(keys).value
    for name in names:
        if isinstance(fields, dict) and name in fields and fields[name].data() in (None, []):
            document.refuse((*keys, name), "this list is empty, which leaves no cell")


def _read_versions(document: Document, keys: Keys, written: list[str]) -> tuple[str, ...]:
    for index, text in enumerate(written):
        with document.checking((*keys, index)):
            selectors.parse_list(text)
    items = (item.strip() for text in written for item in text.split(","))
    return tuple(document.path(item) if selectors.is_path(item) else item for item in items)


def _read_limit(document: Document, keys: Keys, written: str | None) -> float | None:
    with document.checking(keys):
        return None if written is None else parse_time_limit(written)
    return None


def _read_changes(document: Document, keys: Keys, section: Adjustable) -> Changes:
    for name, value in section.env.items():
        if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name) or "\0" in value:
            document.refuse((*keys, "env", name), "this cannot be a variable")
        elif _SET_FOR_EACH_CELL.fullmatch(name):
            document.refuse((*keys, "env", name), "anykube sets this variable for each cell")
    timeout = _read_limit(document, (*keys, "timeout"), section.timeout)
    return Changes(dict(section.env), section.origin, timeout, section.retries, section.bridge)


def _read_load(document: Document, keys: Keys, entry: Load) -> matrix.Load:
    program = entry.binary or entry.go
    with document.checking(keys):
        if sum(map(bool, (entry.binary, entry.go, entry.image, entry.archive))) != 1:
            raise InputError("give exactly one of `binary`, `go`, `image` and `archive`")
        if program and not entry.tag:
            raise InputError(f"a {'binary' if entry.binary else 'Go package'} needs a `tag`, which names its image")
        if not program and (entry.tag or entry.to or entry.files or entry.user):
            raise InputError("`tag`, `to`, `files` and `user` go with `binary` or `go`")
    if program:
        sort: Literal["binary", "go"] = "binary" if entry.binary else "go"
        return matrix.Load(sort, program, entry.tag or "", entry.to, dict(entry.files), entry.user)
    return matrix.Load("image", entry.image) if entry.image else matrix.Load("archive", entry.archive or "")


def _read_rule(document: Document, keys: Keys, rule: Rule, file: MatrixFile) -> matrix.Rule:
    match, at = rule.match, (*keys, "match")
    changes = replace(_read_changes(document, keys, rule), allow_failure=rule.allow_failure, exclude=rule.exclude)
    if changes == Changes() and document.is_sound(keys):
        document.refuse(keys, "this rule changes nothing")
    _refuse_empty(document, at, match.model_dump(by_alias=True))
    if match.kubernetes and file.clusters and not file.kubernetes and document.is_sound(("kubernetes",)):
        document.refuse((*at, "kubernetes"), "a rule can match a version only if the matrix lists `kubernetes`")
    if match.runtime_mode and file.clusters and not file.runtime_modes and document.is_sound(("runtimeModes",)):
        document.refuse((*at, "runtimeMode"), "a rule can match a mode only if the matrix lists `runtimeModes`")
    known = file.clusters or []
    for index, path in enumerate(match.cluster or []):
        if document.path(path) not in map(document.path, known):
            advice = f". {suggest(path, known)}" if known else ""
            document.refuse((*at, "cluster", index), f"{quote(path)} is not among `clusters`{advice}")
    return matrix.Rule(
        str(document.find(keys).place),
        changes,
        _read_versions(document, (*at, "kubernetes"), match.kubernetes or []),
        tuple(match.runtime_mode or []),
        tuple(map(document.path, match.cluster or [])),
        tuple(match.branch or []),
    )
