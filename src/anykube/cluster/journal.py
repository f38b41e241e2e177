"""A cluster's journal: the changes that a command has begun and not finished.

A command writes down its change before the first effect, and strikes it out after the last. It holds the cluster's
`changing` lock meanwhile, so whatever the next holder finds here was left by a command that was killed.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

import msgspec

from anykube.config.spec import AddonName
from anykube.errors import AnykubeError, DamagedError
from anykube.files import read_record, write_record
from anykube.supervisor.directory import ClusterDirectory

_SCHEMA = 1

Action = Literal[
    "start", "stop", "add", "remove", "load", "install", "simulate", "unsimulate", "upgrade", "pause", "restore"
]
LASTING: tuple[Action, ...] = ("remove", "unsimulate", "upgrade", "restore")
"""The changes that a start does not finish by itself."""


class Installation(msgspec.Struct, frozen=True):
    """How far the installation of some add-ons has come, and what it takes to undo the present one's."""

    pending: tuple[AddonName, ...]
    """The present add-on, and those that follow it."""
    kept: tuple[AddonName, ...]
    """The cluster's add-ons before the present one."""
    made: tuple[str, ...] = ()
    """The API paths of the objects that were made for it."""


class Change(msgspec.Struct, frozen=True):
    action: Action
    node: str | None = None
    """None stands for the whole cluster."""
    failed: bool = False
    """Whether only the same command tries again, as after a start that failed, so that its user can look around."""
    installation: Installation | None = None
    numbers: tuple[int, ...] = ()
    """The simulated nodes that are being added or removed."""
    versions: tuple[str, ...] = ()
    """The two versions between which the control plane is being upgraded."""
    snapshot: tuple[str, str] | None = None
    """The name and the id of the snapshot that is being restored."""
    pods: tuple[str, ...] = ()
    """Those that were Ready when the cluster was paused."""

    @property
    def is_of_all_nodes(self) -> bool:
        return self.node is None and self.action in ("start", "stop")


class Journal:
    def __init__(self, directory: ClusterDirectory) -> None:
        self._file = directory.journal

    def changes(self) -> list[Change]:
        try:
            return msgspec.convert(read_record(self._file, schema=_SCHEMA).get("changes"), list[Change])
        except FileNotFoundError:
            return []
        except (DamagedError, msgspec.ValidationError):
            # Whatever it said, starting everything afresh puts it right.
            return [Change("start", failed=True)]

    def interrupted(self) -> list[Change]:
        return [change for change in self.changes() if not change.failed]

    def nodes(self, action: Action) -> list[str]:
        return [change.node for change in self.changes() if change.action == action and change.node]

    def is_settled(self) -> bool:
        """False if the last start or stop of the whole cluster was killed or failed."""
        return not any(change.is_of_all_nodes for change in self.changes())

    @contextmanager
    def doing(
        self,
        action: Action,
        nodes: Iterable[str | None] = (None,),
        *,
        installation: Installation | None = None,
        numbers: Iterable[int] = (),
    ) -> Iterator[None]:
        """Note a change for the length of the block. An error that the user is told of ends it too."""
        changes = [Change(action, node, installation=installation, numbers=(*numbers,)) for node in nodes]
        self._replace(changes, changes)
        try:
            yield
        except AnykubeError:
            self._replace(changes, [Change(action, each.node, failed=True) for each in changes if action == "start"])
            raise
        self._replace(changes, [])

    def amend(self, installation: Installation) -> None:
        changes = [Change("install", installation=installation)]
        self._replace(changes, changes)

    def hold(self, change: Change) -> None:
        """Note a change until it is struck out, whatever goes wrong meanwhile."""
        self._replace([change], [change])

    def find(self, action: Action, node: str | None = None) -> Change | None:
        return next((each for each in self.changes() if (each.action, each.node) == (action, node)), None)

    def strike(self, change: Change) -> None:
        self._replace([change], [])

    def forget(self, node: str | None = None, *, but: Collection[Action] = ()) -> None:
        """Strike out the changes of one node, or else all changes, because a later one has overtaken them."""
        self._write([each for each in self.changes() if each.action in but or node not in (None, each.node)])

    def _replace(self, old: list[Change], new: list[Change]) -> None:
        gone = {(change.action, change.node) for change in old}
        self._write([*(each for each in self.changes() if (each.action, each.node) not in gone), *new])

    def _write(self, changes: list[Change]) -> None:
        if not changes:
            self._file.unlink(missing_ok=True)
        elif self._file.parent.exists():  # Or the cluster was deleted, which the caller is about to learn.
            write_record(self._file, {"changes": msgspec.to_builtins(changes)}, schema=_SCHEMA)
