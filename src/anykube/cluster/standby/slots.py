"""Slots: each cell's place for one standby cluster. A run claims what is there, and orders a new one at its end.

Whoever fills or empties a slot holds its lock.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from anykube import settings
from anykube.cluster.delete import delete
from anykube.cluster.managed import ManagedCluster
from anykube.cluster.standby.matching import files_of_mount, mounted_paths, obstacle, own_paths
from anykube.cluster.state import ClusterState, new_id
from anykube.config.spec import ClusterSpec
from anykube.config.units import parse_time_limit
from anykube.errors import ClusterError, InputError
from anykube.host import privilege
from anykube.plan.host import limits_of
from anykube.programs import python_path, snippet
from anykube.progress import Progress, Silent
from anykube.supervisor import protocol
from anykube.supervisor.directory import lock

_PATIENCE = 0.2


@dataclass(frozen=True)
class Slot:
    """One cell's place for a standby cluster."""

    cell: str
    """What stays the same while its user edits the config or rebuilds Kubernetes, so that standbys do not pile up."""
    spec: ClusterSpec
    """With exact versions."""
    snapshot: str | None = None
    """The name of the snapshot that its clusters start from."""

    @property
    def id(self) -> str:
        return hashlib.sha256(ascii((self.cell, len(self.spec.nodes))).encode()).hexdigest()[:16]

    @property
    def file(self) -> Path:
        """The lock. It also holds why the last standby did not start."""
        return settings.state_dir() / "standbys" / self.id

    def lock(self, *, patience: float) -> int | None:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.touch(0o600)
        return lock(self.file, patience=patience)

    def standby(self) -> ClusterState | None:
        clusters = ClusterState.all(Silent(), standbys=True)
        return next((each for each in clusters if each.record.standby and each.record.standby.slot == self.id), None)


def unlock(held: int) -> None:
    """Release a slot's lock, also for any process that has inherited it."""
    fcntl.flock(held, fcntl.LOCK_UN)
    os.close(held)


def claim(slot: Slot, progress: Progress, while_waiting: Callable[[], None] = lambda: None) -> ManagedCluster | None:
    """A usable cluster that is tied to this process, or None. A standby that does not fit is deleted."""
    if (held := slot.lock(patience=_PATIENCE)) is None:
        with progress.step("Waiting for the standby cluster to start"):
            while (held := slot.lock(patience=_PATIENCE)) is None:
                while_waiting()
    try:
        if failure := slot.file.read_text(errors="replace").strip():
            slot.file.write_text("")
            progress.warn(f"the last run's standby cluster did not start: {failure}")
        standby = slot.standby()
        if standby and (why_not := obstacle(standby, slot.spec, slot.snapshot, progress) or _take(standby, progress)):
            progress.note(f"The standby cluster cannot serve: {why_not}")
            delete(standby, progress)
            return None
        return ManagedCluster(standby) if standby else None
    finally:
        unlock(held)


def is_offered(slot: Slot) -> bool:
    """Whether a cluster has started from this very spec, which so needs no further check."""
    with suppress(OSError):
        if standby := slot.standby():
            return standby.record.spec == slot.spec.renamed(standby.record.spec.name)
    return False


def _take(standby: ClusterState, progress: Progress) -> str | None:
    """Wake a standby and make it ours. Returns what went wrong, if anything did."""
    warnings = standby.record.standby.warnings if standby.record.standby else []
    try:
        # First, since waking stops the timer that would otherwise end it if we were killed.
        standby.tie_to_this_process()
        standby.supervisor.ask(protocol.Wake())
        standby.update(standby=None)
    except (ClusterError, FileNotFoundError) as error:
        return error.message if isinstance(error, ClusterError) else "it was deleted"
    progress.note(f"Using the standby cluster {standby.name}")
    for warning in warnings:
        progress.warn(warning)
    return None


@dataclass(frozen=True)
class Order:
    """A slot for the builder process to fill."""

    slot: Slot
    name: str
    idle: float
    held: int
    """The descriptor of the slot's lock, which the builder inherits."""


def idle_time() -> float:
    try:
        return parse_time_limit(os.environ.get("ANYKUBE_STANDBY_IDLE") or "15m")
    except InputError as error:
        raise InputError(f"ANYKUBE_STANDBY_IDLE: {error.message}", remedy=error.remedy) from None


def require_possible(spec: ClusterSpec) -> None:
    """Refuse a cluster that cannot wait on standby. `spec` must have exact versions."""
    idle_time()
    if fixed := _fixed_port(spec):
        raise InputError(
            f"--standby does not go with the fixed host port {fixed}, which a standby would keep from other clusters",
            remedy="Leave the port out of the config, and a free one is picked.",
        )
    for path in mounted_paths(spec):
        files_of_mount(Path(path))
    if os.geteuid() != 0:
        _require_unattended_start(spec.oldest_minor)


def is_self_contained(spec: ClusterSpec) -> bool:
    """Whether a cluster can start unattended, and shares no port, file or device with whatever else runs."""
    if _fixed_port(spec) or spec.host_ports or spec.devices or own_paths(spec):
        return False
    try:
        if os.geteuid() != 0:
            _require_unattended_start(spec.oldest_minor)
    except (InputError, ClusterError):
        return False
    return True


def order(slots: Iterable[Slot], *, prefix: str) -> None:
    """Have the slots filled by a process that outlives this one.

    The slots are locked from now on, so that a run that begins waits for its standby.
    """
    with ExitStack() as stack:
        orders = []
        for slot in slots:
            # Whoever holds it is filling it, or will at the end of their own run.
            if (held := slot.lock(patience=0)) is not None:
                stack.callback(os.close, held)
                orders.append(Order(slot, f"{prefix}-{new_id()}", idle_time(), held))
        if not orders:
            return
        file = stack.enter_context(tempfile.TemporaryFile())
        file.write(msgspec.json.encode(orders))
        file.seek(0)
        builder = [sys.executable, "-P", "-m", "anykube.cluster.standby", str(file.fileno())]
        subprocess.run(
            # By way of a process that ends at once, so that it is no child of ours.
            snippet("os.fork() or os.execv(sys.argv[1], sys.argv[1:])", *builder),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=stack.enter_context(orders[0].slot.file.open("ab")),
            env={**os.environ, "PYTHONPATH": python_path()},
            pass_fds=[file.fileno(), *(each.held for each in orders)],
            start_new_session=True,
            check=True,
        )


def _fixed_port(spec: ClusterSpec) -> int | None:
    ports = [spec.networking.api_port, *(port.host_port for node in spec.nodes for port in node.ports)]
    return next(filter(None, ports), None)


def _require_unattended_start(minor: int) -> None:
    chosen = privilege.choose(limits_of(minor), None, egress=settings.egress())
    remedy = "Run rootless (see: anykube doctor), or without --standby."
    if chosen.mode == "root":
        raise InputError("--standby does not go with `sudo anykube`, whose privilege ends with it", remedy=remedy)
    if chosen.mode == "sudo" and not _sudo_asks_nothing():
        raise InputError("--standby starts clusters after the run, when sudo cannot ask for a password", remedy=remedy)


def _sudo_asks_nothing() -> bool:
    command = ["sudo", "--non-interactive", "--reset-timestamp", "true"]
    return bool(shutil.which("sudo")) and subprocess.run(command, capture_output=True).returncode == 0
