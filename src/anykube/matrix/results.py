"""How each cell went, and the record of a run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from anykube.files import write_record

Outcome = Literal["passed", "failed", "error", "skipped"]

_SCHEMA = 1
_EXIT_STATUSES = {"passed": 0, "skipped": 0, "failed": 1, "error": 3}


@dataclass
class CellResult:
    kubernetes: str
    folder: str
    """Its name in the report folder."""
    runtime_mode: str = "standalone"
    outcome: Outcome = "skipped"
    reason: str | None = "the run ended before its turn"
    exit_status: int | None = None
    cluster_seconds: float | None = None
    command_seconds: float | None = None
    packages: dict[str, dict[str, str]] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        return {
            "kubernetes": self.kubernetes,
            "runtimeMode": self.runtime_mode,
            "outcome": self.outcome,
            "reason": self.reason,
            "exitStatus": self.exit_status,
            "clusterSeconds": self.cluster_seconds,
            "commandSeconds": self.command_seconds,
            "folder": self.folder,
            "packages": self.packages,
        }


@dataclass(frozen=True)
class RunResult:
    command: Sequence[str]
    started: datetime
    folder: Path
    cells: Sequence[CellResult]

    @property
    def exit_status(self) -> int:
        return max(_EXIT_STATUSES[cell.outcome] for cell in self.cells)

    @property
    def record(self) -> Path:
        return self.folder / "run.json"

    def save(self) -> None:
        fields = {
            "command": list(self.command),
            "started": self.started.isoformat(timespec="seconds"),
            "cells": [cell.as_json() for cell in self.cells],
        }
        write_record(self.record, fields, schema=_SCHEMA)
