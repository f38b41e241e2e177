"""What a run was asked to do, by a matrix file or by the command line alone."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from anykube.binaries.selectors import Origin
from anykube.config.spec import AddonName, RuntimeMode

FILE_NAME = "anykube.yaml"
_HOUR = 3600


@dataclass(frozen=True)
class Changes:
    """Changes to a cell's settings. None leaves a setting as it is."""

    env: dict[str, str] = field(default_factory=dict)
    origin: Origin | None = None
    timeout: float | None = None
    retries: int | None = None
    bridge: bool | None = None
    allow_failure: bool | None = None
    exclude: bool | None = None


@dataclass(frozen=True)
class Settings:
    """The settings of one cell."""

    env: dict[str, str] = field(default_factory=dict)
    origin: Origin = "auto"
    timeout: float = _HOUR
    retries: int = 0
    bridge: bool | None = None
    """None stands for the cluster config's own."""
    allow_failure: bool = False
    exclude: bool = False

    def changed(self, changes: Changes) -> Self:
        given = {name: value for name, value in vars(changes).items() if value is not None}
        given["env"] = self.env | changes.env
        return replace(self, **given)


@dataclass(frozen=True)
class Rule:
    """Changes for the cells that fit its conditions. An empty condition fits every cell."""

    place: str
    changes: Changes
    kubernetes: tuple[str, ...] = ()
    runtime_modes: tuple[RuntimeMode, ...] = ()
    clusters: tuple[str, ...] = ()
    branches: tuple[str, ...] = ()


@dataclass(frozen=True)
class Load:
    """An image for a cell's nodes. Its texts may name variables, and its paths start from the cell's workspace."""

    sort: Literal["binary", "go", "image", "archive"]
    source: str
    tag: str = ""
    to: str | None = None
    files: dict[str, str] = field(default_factory=dict)
    user: str | None = None


@dataclass(frozen=True)
class Matrix:
    """The cells of a run, and the commands that each runs."""

    folder: Path
    """Where its commands run."""
    command: tuple[str, ...]
    kubernetes: tuple[str, ...] = ()
    runtime_modes: tuple[RuntimeMode, ...] = ()
    """Without versions or modes, each cluster config's own hold."""
    clusters: tuple[str, ...] = ()
    workers: int = 0
    host_ports: tuple[int, ...] = ()
    addons: tuple[AddonName, ...] = ()
    simulated_nodes: int = 0
    prepare: tuple[str, ...] = ()
    snapshot: str | None = None
    provision: tuple[str, ...] = ()
    provision_files: tuple[str, ...] = ()
    """Patterns of the files that `provision` depends on, from `folder`."""
    load: tuple[Load, ...] = ()
    setup: tuple[str, ...] = ()
    generate: tuple[str, ...] = ()
    inside: bool = False
    no_cluster: bool = False
    fail_fast: bool = False
    prepare_timeout: float = _HOUR
    setup_timeout: float = _HOUR
    copy_workspace: bool = False
    settings: Settings = field(default_factory=Settings)
    rules: tuple[Rule, ...] = ()
    overrides: Changes = field(default_factory=Changes)
    """The changes that the command line asks for, which apply after the rules."""

    def needing_a_cluster(self) -> list[str]:
        """Those of its settings that mean nothing in a cell without a cluster, as the matrix file names them."""
        given = {"clusters": self.clusters, "workers": self.workers, "load": self.load, "inside": self.inside}
        return [name for name, value in (given | {"provision": self.provision}).items() if value]

    def relative(self, path: str) -> str:
        return os.path.relpath(path, self.folder) if path != "-" else path


def in_bash(script: str) -> tuple[str, ...]:
    """The command that runs a script. Any failure ends it, also in a pipeline: `go test | tee log` must not pass."""
    return "bash", "-e", "-o", "pipefail", "-c", script
