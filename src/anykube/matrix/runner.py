"""A whole run: prepare once, check every cell, run some at a time, and write the reports however it ends."""

import os
import shutil
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path

from anykube import redaction, repository, settings
from anykube.cluster import Pinned, local, new_id, pin_as_saved, pin_versions, require_program, standby
from anykube.cluster.cell import SCRATCH
from anykube.config.matrix import Matrix
from anykube.config.requests import requested_spec
from anykube.config.spec import ClusterSpec
from anykube.errors import AnykubeError, DiskFullError, InputError, full_disk
from anykube.matrix.attempts import INTERRUPTED, ReadyCell, Shared, run_cell
from anykube.matrix.cells import Cell, settings_of, settings_of_cluster
from anykube.matrix.command import GRACE, Watch
from anykube.matrix.early import EarlyStarts
from anykube.matrix.origins import Origin, for_an_attempt
from anykube.matrix.reports import write_reports
from anykube.matrix.reports.directory import PREPARE_LOG, Reserve, make_room
from anykube.matrix.results import CellResult, RunResult
from anykube.matrix.scratch import clear_abandoned, scratch_directory
from anykube.matrix.steps import ScriptError, filled_in, run_scripts
from anykube.matrix.watching import Watcher, in_background
from anykube.progress import Silent
from anykube.scrubbing import scrub_file

_RUNS_KEPT = 20


@dataclass(frozen=True)
class Request:
    """What `anykube test` was asked to do."""

    matrix: Matrix
    cells: Sequence[Cell]
    """The cells to run here. Other shards may have the rest of `all_names`."""
    all_names: list[str]
    branch: str | None
    side_by_side: int
    retain: bool
    standby: bool


class Run:
    """One run of a matrix, with its result and its report directory."""

    def __init__(self, request: Request, report_dir: Path | None, watcher: Watcher) -> None:
        matrix = request.matrix
        _learn_secrets(matrix)
        if matrix.command[0] != "kubectl" and not matrix.prepare:
            require_program(matrix.command[0], directory=matrix.folder)
        started = datetime.now(UTC).replace(microsecond=0)
        self.directory = _report_directory(report_dir, started)
        commit = repository.ask_git(matrix.folder, "rev-parse", "--quiet", "--verify", "HEAD")
        cells = [_not_run(cell, matrix, commit) for cell in request.cells]
        self.result = RunResult(
            command=list(matrix.command), started=started, branch=request.branch, matrix=request.all_names, cells=cells
        )
        self._request = request
        self._watcher = watcher
        self._stop = threading.Event()
        self._early = EarlyStarts(request.side_by_side, self._stop)
        self._running: set[Future[None]] = set()
        self._ended: list[CellResult] = []
        self._origins: list[Origin] = []
        self.full_disks: list[DiskFullError] = []
        """The full disks that were met. After one, the reports lack something, whatever they say of the cells."""
        self.failed_prepare: ScriptError | None = None

    def run(self) -> None:
        start = time.monotonic()
        make_room(self.directory, [cell.name for cell in self.result.cells])
        clear_abandoned(self._watcher.progress)
        self._reserve = Reserve(self.directory)
        self._record()
        if self.full_disks:
            raise self.full_disks[0]
        background = ExitStack()
        ready: list[ReadyCell] = []
        try:
            environment = self._prepare(background)
            ready = list(self._check_cells(environment))
            with self._watcher.showing(self.result.cells):
                request = self._request
                shared = Shared(
                    request.matrix,
                    self.directory,
                    environment,
                    request.retain,
                    request.standby,
                    self._stop,
                    self._early,
                    self.full_disks,
                )
                self._run_cells(shared, [*ready])
        except ScriptError as error:
            self.failed_prepare = error
            self._watcher.progress.warn(str(error))
            for cell in self.result.cells:
                cell.outcome, cell.reason, cell.timed_out = "error", str(error), error.timed_out
        finally:
            self._stop.set()
            self.result.seconds = round(time.monotonic() - start, 2)
            with background:
                background.callback(self._early.close, self._watcher.progress)
                if self._running:
                    # Also before the wait, since a second Ctrl-C ends us at once.
                    self._record(final=True)
                    wait(self._running, timeout=GRACE + 5)
                self._record(final=True)
            self._reserve.release()
        served = (each.origin.slot() for each in ready if self._request.standby and _had_cluster(each.result))
        if slots := [*filter(None, served)]:
            self._watcher.progress.note("Starting standby clusters for the next run, in the background")
            standby.order(slots, prefix="test")

    def delete_snapshots(self) -> None:
        """Delete those that `provision` has made in this run."""
        for origin in self._origins:
            origin.delete_saved()

    def _record(self, *, final: bool = False) -> None:
        """Brings the reports up to date, so that they are true even if we are killed next."""
        # With a standby, the others would take as long to write as all else before the command.
        is_whole = final or not self._request.standby
        try:
            self._reserve.write(partial(write_reports if is_whole else RunResult.save, self.result, self.directory))
        except OSError as error:
            self._note_full_disk(error)
            if not full_disk(error):
                raise

    def _note_full_disk(self, error: OSError) -> None:
        if full := full_disk(error):
            self.full_disks.append(full)

    def _prepare(self, background: ExitStack) -> Mapping[str, str]:
        matrix, progress, log = self._request.matrix, self._watcher.progress, self.directory / PREPARE_LOG
        if not matrix.prepare:
            return os.environ
        scratch = background.enter_context(scratch_directory(progress))
        try:
            return run_scripts(
                "prepare",
                matrix.prepare,
                partial(local, directory=matrix.folder),
                {**os.environ, SCRATCH: str(scratch)},
                watch=Watch(log, self._watcher.echo, self._stop, background, self._note_full_disk),
                timeout=matrix.prepare_timeout,
                progress=progress,
            )
        finally:
            # A script may print a secret before we learn of it from what it exported.
            with suppress(OSError):
                scrub_file(log, progress, in_place=True)

    def _check_cells(self, environment: Mapping[str, str]) -> Iterator[ReadyCell]:
        """Checks every cell's input before any cluster starts. A source that is down fails its own cells only."""
        matrix, progress = self._request.matrix, self._watcher.progress
        spec_of = cache(self._read_cluster)
        pins: dict[object, Pinned] = {}
        base = None
        if matrix.snapshot is not None:
            from anykube.cluster import StoredSnapshot

            base = StoredSnapshot.get(matrix.snapshot)
        for cell, result in zip(self._request.cells, self.result.cells, strict=True):
            if base:
                spec = base.spec.with_host_ports(matrix.host_ports)
            else:
                spec = spec_of(cell.cluster).with_runtime_mode(cell.runtime_mode).with_bridge(cell.settings.bridge)
                spec = spec.with_version(cell.kubernetes) if cell.kubernetes else spec
            result.runtime_mode, result.bridge = spec.runtime_mode, spec.bridge
            spec.learn_secrets()
            result.settings |= settings_of_cluster(spec, matrix)
            key = cell.kubernetes, cell.cluster, cell.settings.origin
            try:
                # Once for all modes, so that they meet the same build even if `ci` moves on.
                pinned = pins[key] = pins.get(key) or (
                    pin_as_saved(spec) if base else pin_versions(spec, progress, cell.settings.origin)
                )
                own = for_an_attempt(replace(pinned.spec, runtime_mode=spec.runtime_mode, bridge=spec.bridge))
                pinned, origin = replace(pinned, spec=own), Origin(matrix, cell, own, base, environment)
                self._origins.append(origin)
                if not (matrix.no_cluster or self._has_standby(origin)):
                    _ = origin.unprovisioned  # Planning checks the config.
                if self._request.standby:
                    standby.require_possible(own)
            except AnykubeError as error:
                if isinstance(error, InputError) and not cell.settings.allow_failure:
                    raise
                progress.warn(f"{cell.name}: {error}")
                result.outcome, result.reason, result.allow_failure = "error", str(error), cell.settings.allow_failure
                self._ended.append(result)
                continue
            result.kubernetes = pinned.spec.kubernetes
            result.origin, result.origin_detail = pinned.found.origin, pinned.found.detail
            variables = {**environment, **cell.settings.env, **pinned.spec.variables()}
            loads = [filled_in(entry, matrix.folder, variables) for entry in matrix.load]
            yield ReadyCell(cell, pinned, origin, loads, result, spec.networking.shared_network or "kind")

    def _has_standby(self, origin: Origin) -> bool:
        return self._request.standby and (slot := origin.slot()) is not None and standby.is_offered(slot)

    def _read_cluster(self, config: str | None) -> ClusterSpec:
        matrix = self._request.matrix
        return requested_spec(
            self._watcher.progress,
            name=f"test-{new_id()}",
            default_name="",
            config=config,
            kubernetes=None,
            workers=matrix.workers,
            host_ports=matrix.host_ports,
            addons=matrix.addons,
            simulated_nodes=matrix.simulated_nodes,
        )

    def _run_cells(self, shared: Shared, waiting: list[ReadyCell]) -> None:
        while waiting or self._running:
            if self._request.matrix.fail_fast and self._cancel_after_a_failure():
                return
            room = self._request.side_by_side - len(self._running)
            starting, waiting = waiting[:room], waiting[room:]
            for ready in starting:
                ready.result.outcome, ready.result.reason = "error", INTERRUPTED
            self._record()
            for ready in starting:
                self._running.add(in_background(partial(self._run_cell, shared, ready)))
            if waiting and not self._has_standby(waiting[0].origin):
                has_cluster = not self._request.matrix.no_cluster
                in_background(partial(_prefetch, waiting[0], has_cluster=has_cluster))
                if has_cluster and not self._request.standby:
                    self._early.expect(waiting[0].origin, waiting[0].pinned)
            ended, self._running = wait(self._running, return_when=FIRST_COMPLETED)
            for cell in ended:
                cell.result()

    def _run_cell(self, shared: Shared, ready: ReadyCell) -> None:
        with self._watcher.cell(ready.result) as (progress, echo):
            run_cell(shared, ready, progress, echo)
        self._ended.append(ready.result)

    def _cancel_after_a_failure(self) -> bool:
        """Ends the other cells if one has failed the run, and says whether it did."""
        if not (failed := next((cell for cell in self._ended if cell.run_status), None)):
            return False
        self._stop.set()
        # One that is downloading or building only notices at its next step, and has no cluster yet.
        wait(self._running, timeout=GRACE + 5)
        self._running = set()
        for cell in self.result.cells:
            if not any(cell is each for each in self._ended):
                cell.outcome, cell.reason = "skipped", f"--fail-fast ended the run, since {failed.name} did not pass"
                cell.cancelled = True
        return True


def _learn_secrets(matrix: Matrix) -> None:
    redaction.learn_command(matrix.command)
    for script in (*matrix.prepare, *matrix.provision, *matrix.setup):
        redaction.learn_script(script)
    for variables in (matrix.settings.env, *(rule.changes.env for rule in matrix.rules)):
        redaction.learn(variables)


def _not_run(cell: Cell, matrix: Matrix, commit: str) -> CellResult:
    return CellResult(
        name=cell.name,
        folder=cell.name,
        kubernetes=cell.kubernetes or "",
        runtime_mode=cell.runtime_mode or "standalone",
        cluster=cell.cluster and matrix.relative(cell.cluster),
        settings=settings_of(cell, matrix, commit),
    )


def _had_cluster(result: CellResult) -> bool:
    return result.setup_seconds is not None or result.command_seconds is not None


def _prefetch(ready: ReadyCell, *, has_cluster: bool) -> None:
    """Downloads what the next cell needs. The cell meets any error again, and reports it."""
    from anykube.cluster import fetch_packages

    # A compiler would starve the cells that run.
    if not ready.pinned.is_from_source:
        with suppress(AnykubeError, OSError):
            ready.pinned.make(Silent())
            if has_cluster:
                fetch_packages(ready.origin.unprovisioned.plan, ready.origin.unprovisioned.preflight.host, Silent())


def _report_directory(wanted: Path | None, started: datetime) -> Path:
    runs = settings.state_dir() / "runs"
    if wanted:
        if wanted.exists() and not wanted.is_dir():
            raise InputError(f"the report directory {wanted} cannot be made, since a file is there")
        return wanted.absolute()
    for old in sorted(runs.glob("*"))[:-_RUNS_KEPT]:
        # One that changed today may belong to a run that is still going.
        if time.time() - old.stat().st_mtime > 24 * 3600:
            shutil.rmtree(old, ignore_errors=True)
    return runs / f"{started:%Y%m%d-%H%M%S}-{new_id()}"
