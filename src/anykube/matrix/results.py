"""How each cell went, and the record of a run. All reports are made from these and the cells' directories."""

import json
import os
from collections import Counter
from copy import deepcopy
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self

import msgspec

from anykube.errors import InputError
from anykube.files import read_record, write_atomically
from anykube.redaction import redact_all

Outcome = Literal["passed", "failed", "error", "skipped"]

RECORD = "run.json"
SCHEMA = 1
MOST_PODS = 50
UNUSED = "no cluster or API server was used"
OWN_FILES = (RECORD, "junit.xml", "summary.md", "index.html", "prepare.log")
_EXIT_STATUSES = {"passed": 0, "failed": 1, "error": 3, "skipped": 3}


class UnhealthyPod(msgspec.Struct):
    namespace: str
    name: str
    cluster: str
    why: str
    deleted: bool
    """Whether it was deleted before the attempt ended. `why` is then how it stood before that."""

    @property
    def label(self) -> str:
        return f"{self.namespace}/{self.name}" + " (since deleted)" * self.deleted


class Attempt(msgspec.Struct, kw_only=True, rename="camel"):
    """One go at a cell, on a cluster of its own."""

    folder: str
    """Its directory below the report's. It may hold setup.log, output.log, calls.json, junit/, artifacts/ and logs/."""
    outcome: Outcome = "skipped"
    reason: str | None = "the run ended before its turn"
    exit_status: int | None = None
    timed_out: bool = False
    standby: bool = False
    """Whether a standby cluster served it."""
    snapshot: str | None = None
    """The snapshot that its cluster started from."""
    upgraded_to: str | None = None
    """The version that a command has moved its cluster to."""
    script_failed: bool = False
    """Whether its error is the failure of a `provision` or `setup` command."""
    cluster_seconds: float | None = None
    setup_seconds: float | None = None
    command_seconds: float | None = None
    unused: bool = False
    """Whether its commands ran, and used no cluster and no API server."""
    unhealthy_pods: list[UnhealthyPod] = []
    """The first `MOST_PODS` of them, unless it passed."""

    @property
    def seconds(self) -> float:
        return sum(filter(None, (self.cluster_seconds, self.setup_seconds, self.command_seconds)))


class PackageUsed(msgspec.Struct):
    version: str
    source: str


class CellResult(Attempt, kw_only=True):
    """How a cell went. The fields that it inherits are those of its last attempt."""

    name: str
    """The cell's name, and that of the directory that holds all of its attempts."""
    kubernetes: str
    """The exact version, or what was asked for until that is known."""
    runtime_mode: str = "standalone"
    bridge: bool = False
    cluster: str | None = None
    """The cluster config's path."""
    origin: Literal["release", "ci", "source"] | None = msgspec.field(default=None, name="from")
    origin_detail: str | None = msgspec.field(default=None, name="fromDetail")
    allow_failure: bool = False
    flaky: bool = False
    """Whether it passed, though not at the first attempt."""
    missing: bool = False
    """Whether shards were merged and none had run it. Its outcome is then `skipped`."""
    cancelled: bool = False
    """Whether --fail-fast kept it from running to its end. Its outcome is then `skipped`."""
    earlier_attempts: list[Attempt] = []
    changed_files: list[str] = []
    """Tracked files of the shared workspace that changed while it ran."""
    kept_cluster: str | None = None
    other_kept_clusters: list[str] = []
    packages: dict[str, PackageUsed] = {}
    settings: dict[str, str] = {}
    """A digest of each setting that can change its outcome. Records from before this field have none."""

    @property
    def versions(self) -> str:
        """Its version, as a table shows it."""
        return f"{self.kubernetes} to {self.upgraded_to}" if self.upgraded_to else self.kubernetes

    @property
    def excused(self) -> bool:
        return self.allow_failure and self.outcome in ("failed", "error")

    @property
    def kept_clusters(self) -> list[str]:
        return [self.kept_cluster, *self.other_kept_clusters] if self.kept_cluster else []

    @property
    def remark(self) -> str:
        """What a table says of it in one line."""
        return "; ".join(filter(None, [(self.reason or "").partition("\n")[0], UNUSED * self.unused]))

    @property
    def label(self) -> str:
        """The outcome, as every report words it."""
        if self.missing:
            return "missing"
        if self.excused:
            return f"{self.outcome} (allowed)"
        return f"{self.outcome} (flaky)" if self.flaky else self.outcome

    @property
    def run_status(self) -> int:
        """The least exit status of a run that has this cell."""
        if self.missing or self.cancelled:
            return 1
        return 0 if self.excused else _EXIT_STATUSES[self.outcome]


class RunResult(msgspec.Struct, kw_only=True, rename="camel"):
    """The record of a run, as run.json stores it."""

    command: list[str]
    started: datetime
    seconds: float = 0
    branch: str | None = None
    merged: bool = False
    """Whether `anykube report` made it from shards."""
    matrix: list[str]
    """The names of all cells in order, also of those that were left to other shards."""
    cells: list[CellResult]

    @property
    def exit_status(self) -> int:
        return max((cell.run_status for cell in self.cells), default=0)

    @property
    def verdict(self) -> str:
        """The run in one line, such as `Failed: 3 passed, 1 failed`."""
        counts = Counter(cell.label for cell in self.cells)
        verdict = "Failed" if self.exit_status else "Passed"
        tally = ", ".join(f"{count} {label}" for label, count in counts.most_common()) or "no cells"
        is_part = len(self.cells) < len(self.matrix)
        return f"{verdict}: {tally}" + (f"; {len(self.cells)} of the matrix's {len(self.matrix)} cells" * is_part)

    def redacted(self) -> Self:
        """A copy without secrets. Names and outcomes, by which it is read and merged, stay as they are."""
        run = deepcopy(self)
        run.command, run.branch = redact_all([run.command, run.branch])
        for cell in run.cells:
            for name in ("kubernetes", "cluster", "origin_detail", "changed_files"):
                setattr(cell, name, redact_all(getattr(cell, name)))
            for attempt in (*cell.earlier_attempts, cell):
                attempt.reason = redact_all(attempt.reason)
                for pod in attempt.unhealthy_pods:
                    pod.why = redact_all(pod.why)
        return run

    def as_json(self) -> str:
        return json.dumps({"schema": SCHEMA, **msgspec.to_builtins(self.redacted())}, indent=2)

    def save(self, directory: Path) -> None:
        replace_report(directory / RECORD, self.as_json() + "\n")

    @classmethod
    def load(cls, directory: Path) -> Self:
        path = directory / RECORD
        try:
            run = msgspec.convert(read_record(path, schema=SCHEMA), cls)
        except (ValueError, RecursionError, OverflowError, msgspec.ValidationError) as error:
            raise _damaged(path, str(error)) from None
        if run.started.tzinfo is None:
            run.started = run.started.replace(tzinfo=UTC)
        names = [cell.name for cell in run.cells]
        if len(set(names)) < len(names) or len(set(run.matrix)) < len(run.matrix):
            raise _damaged(path, "it names a cell twice")
        if strangers := set(names) - set(run.matrix):
            raise _damaged(path, f"the cell {min(strangers)!r} is not in its matrix")
        # Reports are downloaded, and we read, copy and remove what they name.
        for name in run.matrix:
            if "/" in name or name in OWN_FILES or not _stays_inside(directory, name):
                raise _damaged(path, f"the cell name {name!r} is not that of a directory inside the report")
        for cell in run.cells:
            for attempt in (*cell.earlier_attempts, cell):
                if attempt.folder.partition("/")[0] != cell.name or not _stays_inside(directory, attempt.folder):
                    raise _damaged(path, f"the directory {attempt.folder!r} is not inside that of {cell.name!r}")
        return run


def replace_report(path: Path, text: str) -> None:
    """Writes a report. If there is no room, the old one goes first: none is better than one that is out of date."""
    try:
        write_atomically(path, text)
    except OSError:
        path.unlink(missing_ok=True)
        write_atomically(path, text)


def _stays_inside(directory: Path, path: str) -> bool:
    if not path.isprintable() or "\\" in path or {"", ".", ".."} & set(path.split("/")):
        return False
    return Path(os.path.realpath(directory / path)).is_relative_to(directory.resolve())


def _damaged(path: Path, why: str) -> InputError:
    return InputError(f"{path} is damaged: {why}", remedy="Fetch the report again, or run its cells again.")
