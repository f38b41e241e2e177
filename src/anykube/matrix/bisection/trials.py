"""Running the test on candidates. Each verdict is stored at once, for an interrupted bisection to go on from."""

import hashlib
import json
import os
import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import msgspec

from anykube import repository, settings
from anykube.config.matrix import Matrix
from anykube.errors import AnykubeError, DamagedError, InputError
from anykube.files import read_record, write_record
from anykube.matrix import cells
from anykube.matrix.bisection.candidates import Ends
from anykube.matrix.results import CellResult
from anykube.matrix.runner import Request, Run
from anykube.matrix.watching import Watcher
from anykube.redaction import redact, redact_all

CANNOT_TELL = 125
"""The exit status by which a test skips a candidate, as under `git bisect run`."""

_SCHEMA = 1
_RECORD = "bisect.json"


class Trial(msgspec.Struct):
    passes: int = 0
    has_failed: bool = False
    report: str = ""
    """The last run's directory."""
    kubernetes: str = ""
    """The version that its programs have."""


class Trials:
    """The runs of one bisection."""

    def __init__(
        self, matrix: Matrix, ends: Ends, *, repeat: int, directory: Path | None, watcher: Callable[[], Watcher]
    ) -> None:
        self._matrix, self._repeat, self._watcher = matrix, repeat, watcher
        self._progress = watcher().progress
        self._question = _digest(matrix, ends)
        self.directory = (directory or settings.state_dir() / "bisections" / self._question[:12]).absolute()
        self.done = self._recall()
        self.skipped: dict[str, str] = {}
        self.runs = 0
        if self.done:
            self._progress.note(f"Going on with the bisection in {self.directory}")

    def passes(self, candidate: str) -> bool | None:
        """Whether the test passes each time, or None if the candidate cannot tell."""
        trial = self.done.get(candidate, Trial())
        with ExitStack() as at_end:
            while not trial.has_failed and trial.passes < self._repeat:
                if not self._run(candidate, trial, at_end):
                    return None
                self.done[candidate] = trial
                self._remember(is_over=False)
        self._progress.note(f"{short(candidate)} is {'bad' if trial.has_failed else 'good'}")
        return not trial.has_failed

    def skip(self, candidate: str, why: str) -> None:
        self.skipped[candidate] = redact(why).partition("\n")[0]
        self._progress.warn(f"skipping {short(candidate)}: {self.skipped[candidate]}")

    def end(self) -> None:
        """The same command starts afresh from now on."""
        self._remember(is_over=True)

    def _run(self, candidate: str, trial: Trial, at_end: ExitStack) -> bool:
        matrix = replace(self._matrix, kubernetes=(candidate,))
        branch = repository.branch_of(matrix.folder)
        try:
            chosen = cells.list_cells(matrix, branch, self._progress, whole=False)
        except InputError as error:
            self.skip(candidate, error.message)
            return False
        report = self.directory / (
            re.sub(r"[^\w.]+", "-", short(candidate)) + f"-{trial.passes + 1}" * (trial.passes > 0)
        )
        # A cell that may fail still has an outcome, and then a version that refuses the config is only an error.
        chosen = [replace(cell, settings=replace(cell.settings, allow_failure=True)) for cell in chosen]
        run = Run(
            Request(matrix, chosen, [cell.name for cell in chosen], branch, 1, False, False), report, self._watcher()
        )
        at_end.callback(run.delete_snapshots)
        run.run()
        self.runs += 1
        if run.full_disks:
            raise run.full_disks[0]
        if run.failed_prepare:
            raise AnykubeError(str(run.failed_prepare), remedy="Fix that, and run the same command to go on.")
        results = run.result.cells
        trial.report, trial.kubernetes = str(report), results[0].kubernetes
        if any(map(_is_bad, results)):
            trial.has_failed = True
        elif unclear := next((each for each in results if each.outcome != "passed"), None):
            self.skip(candidate, str(unclear.reason))
            return False
        else:
            trial.passes += 1
        return True

    def _recall(self) -> dict[str, Trial]:
        try:
            stored = read_record(self.directory / _RECORD, schema=_SCHEMA)
            is_ours = stored["question"] == self._question and not stored["over"]
            return msgspec.convert(stored["trials"], dict[str, Trial]) if is_ours else {}
        except (FileNotFoundError, DamagedError, KeyError, msgspec.ValidationError):
            return {}

    def _remember(self, *, is_over: bool) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        fields = {"question": self._question, "over": is_over, "trials": msgspec.to_builtins(self.done)}
        write_record(self.directory / _RECORD, fields, schema=_SCHEMA)


def short(candidate: str) -> str:
    return candidate[: len("git:") + 12] if candidate.startswith("git:") else candidate


def _is_bad(result: CellResult) -> bool:
    return result.script_failed or (result.outcome == "failed" and result.exit_status != CANNOT_TELL)


def _digest(matrix: Matrix, ends: Ends) -> str:
    """All that a stored verdict rests on, as far as it can be known: the test's settings and its files."""
    scripts = " ".join([*matrix.prepare, *matrix.provision, *matrix.setup, *matrix.command])
    named = re.findall(r"[\w./+@-]+", scripts)
    # Any other file that a script names may be one that it writes.
    programs = (word for word in named if word.endswith((".sh", ".py")) or os.access(matrix.folder / word, os.X_OK))
    words = [*matrix.command, *programs]
    files = [*map(Path, matrix.clusters), *(matrix.folder / word for word in words if len(word) < 200)]
    parts = [
        matrix,
        ends,
        repository.ask_git(matrix.folder, "rev-parse", "--quiet", "--verify", "HEAD"),
        repository.ask_git(matrix.folder, "diff", "HEAD"),
        [repository.digest(file) for file in files if file.is_file()],
    ]
    return hashlib.sha256(json.dumps(redact_all(msgspec.to_builtins(parts, enc_hook=str))).encode()).hexdigest()
