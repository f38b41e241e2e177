"""Running one cell: a fresh cluster if it has one, its setup and the test command, as often as its retries allow.

`run_cell` has the retries, and `_AttemptRun.run` lists the steps of one attempt. The steps follow it in that order.
"""

import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from anykube import repository, settings
from anykube.binaries.supply import provide_only
from anykube.cluster import (
    ManagedCluster,
    Pinned,
    Starter,
    cell,
    enclosing,
    environment,
    local,
    network_policy,
    new_id,
    require_program,
    standby,
)
from anykube.config.matrix import Load, Matrix
from anykube.errors import AnykubeError, ClusterError, DiskFullError, full_disk
from anykube.matrix.cells import Cell
from anykube.matrix.command import Echo, Watch, describe_end, run_command
from anykube.matrix.early import EarlyStarts
from anykube.matrix.evidence import Evidence
from anykube.matrix.origins import Origin
from anykube.matrix.reports.cases import collect_junit
from anykube.matrix.reports.findings import failed_tests
from anykube.matrix.reports.go_test import add_go_tests
from anykube.matrix.results import MOST_PODS, UNUSED, Attempt, CellResult, PackageUsed
from anykube.matrix.scratch import scratch_directory
from anykube.matrix.steps import ScriptError, copy_workspace, load, run_scripts
from anykube.matrix.watching import Interruptible
from anykube.progress import Progress
from anykube.scrubbing import scrub
from anykube.shims import write_engine_shims
from anykube.text import counted

INTERRUPTED = "the run was interrupted"
_MOST_FILES_NAMED = 10
_AS_GOOD_AS_FULL = 2**16


@dataclass(frozen=True)
class Shared:
    """What all cells of a run have in common."""

    matrix: Matrix
    report: Path
    environment: Mapping[str, str]
    """The variables as `prepare` left them."""
    retain: bool
    standby: bool
    stop: threading.Event
    early: EarlyStarts
    full_disks: list[DiskFullError]
    """The full disks that cells have met so far."""


@dataclass(frozen=True)
class ReadyCell:
    """A cell whose input has been checked and whose versions are pinned."""

    cell: Cell
    pinned: Pinned
    origin: Origin
    loads: list[Load]
    result: CellResult
    network: str
    """The name by which the clusters of its scripts share the network of its own."""


def run_cell(shared: Shared, ready: ReadyCell, progress: Progress, echo: Echo) -> None:
    """Runs attempts until one passes or no retry is left, and fills in `ready.result`."""
    result, retries = ready.result, ready.cell.settings.retries
    progress = Interruptible(progress, shared.stop)
    with _noticing_edits(shared.matrix, result, progress):
        while _AttemptRun(shared, ready, progress, echo).run(may_retry=len(result.earlier_attempts) < retries):
            _begin_retry(result, retries, progress)
    result.flaky = result.outcome == "passed" and bool(result.earlier_attempts)
    result.allow_failure = ready.cell.settings.allow_failure


class _AttemptRun:
    """One attempt at a cell, on a cluster of its own."""

    def __init__(self, shared: Shared, ready: ReadyCell, progress: Interruptible, echo: Echo) -> None:
        self._shared, self._ready, self._progress, self._echo = shared, ready, progress, echo
        self._matrix, self._result = shared.matrix, ready.result
        self._directory = shared.report / ready.result.folder
        self._artifacts_root = Path(os.environ.get("ARTIFACTS") or shared.report).absolute()
        self._artifacts = self._artifacts_root / ready.result.folder / "artifacts"
        self._at_end = ExitStack()
        # Why some of what this attempt should leave in the report is missing.
        self._losses: list[AnykubeError] = []
        self._id = new_id()
        self._evidence = Evidence(self._directory, self._warn)

    def run(self, *, may_retry: bool) -> bool:
        """Runs the attempt, and returns whether to try again."""
        result, cluster, scratch, notes = self._result, None, None, None
        with self._at_end:
            try:
                if not self._matrix.no_cluster:
                    usable = self._take_early_cluster() or self._claim_standby()
                    cluster = usable or self._reserve_cluster()
                    self._start(cluster, is_usable=usable is not None)
                    notes = self._at_end.enter_context(network_policy.holding_notes(cluster))
                scratch = self._make_scratch(cluster)
                collect = self._watch_artifacts()
                workspace = self._make_workspace(scratch)
                start: Callable[..., Starter] = cluster.inside if cluster and self._matrix.inside else local
                with cell.listening(scratch, self._evidence.hear):
                    variables = self._set_up(cluster, start, self._environment(cluster, scratch), workspace)
                    self._run_command(start, variables, workspace)
                self._check_outcome(scratch, collect)
            except (AnykubeError, OSError) as error:
                self._record_error(error)
                # Bad input, or a tree that does not compile, would only fail again.
                may_retry &= isinstance(error, ClusterError | ScriptError)
            if scratch:
                self._check_policies(cluster, notes, scratch)
            self._keep_calls(scratch)
            if result.outcome == "passed":
                self._shared.early.on_pass()
                self._evidence.discard_logs()
            else:
                self._keep_logs()
                if self._shared.retain and not may_retry:
                    self._retain(cluster, scratch)
        if self._losses:
            self._record_loss(self._losses[0])
        return may_retry and result.outcome != "passed" and not self._losses

    def _claim_standby(self) -> ManagedCluster | None:
        if not (self._shared.standby and (slot := self._ready.origin.slot())):
            return None
        self._ready.pinned.make(self._progress)
        with self._timing("cluster_seconds"):
            cluster = standby.claim(slot, self._progress, self._progress.check)
        if cluster:
            self._at_end.callback(cluster.delete_unless_kept, self._progress)
            self._result.standby, self._result.snapshot = True, slot.snapshot
        return cluster

    def _take_early_cluster(self) -> ManagedCluster | None:
        with self._timing("cluster_seconds"):
            reserved = self._shared.early.take(self._ready.origin, self._at_end, self._progress)
        self._result.snapshot = reserved.snapshot if reserved else None
        return reserved.cluster if reserved else None

    def _reserve_cluster(self) -> ManagedCluster:
        self._result.cluster_seconds = None
        cluster, self._result.snapshot = self._ready.origin.reserve(
            self._at_end, self._progress, self._ready.pinned.make
        )
        return cluster

    def _note_packages(self, cluster: ManagedCluster) -> None:
        self._result.packages = {
            name: PackageUsed(used.version, used.source) for name, used in cluster.packages.items()
        }

    def _start(self, cluster: ManagedCluster, *, is_usable: bool) -> None:
        self._note_packages(cluster)
        self._directory.mkdir(parents=True, exist_ok=True)
        self._evidence.add(cluster, is_own=True)
        if not is_usable:
            with self._timing("cluster_seconds"):
                cluster.first_start(self._progress)
        cluster.assign_to_cell(self._id, cell.qualified(self._ready.network, self._id))
        self._evidence.follow(cluster)

    def _make_scratch(self, cluster: ManagedCluster | None) -> Path:
        """Makes the attempt's directories, and arranges for the published ones to lose their secrets at its end."""
        for directory in (self._directory, self._artifacts):
            directory.mkdir(parents=True, exist_ok=True)
        published = [self._directory, *([] if self._artifacts.is_relative_to(self._directory) else [self._artifacts])]

        def restore_context() -> None:
            # A script's own cluster took the current context with it.
            if cluster and self._result.kept_cluster:
                with suppress(AnykubeError):
                    cluster.kubectl("config", "use-context", cluster.context)

        def remove_secrets() -> None:
            self._evidence.stop()
            with suppress(AnykubeError):
                for each in filter(None, (cluster, *enclosing.made_under(scratch))):
                    each.learn_secrets()
            for directory in published:
                scrub(directory, self._progress)

        self._at_end.callback(restore_context)
        scratch = self._at_end.enter_context(scratch_directory(self._progress, published=published))
        self._at_end.callback(remove_secrets)
        (scratch / "tmp").mkdir(mode=0o700)
        return scratch

    def _watch_artifacts(self) -> Callable[[], None]:
        """Returns a function that collects the JUnit files written from now on. It also runs at the attempt's end."""
        # The file system's clock lags the system's, or is another machine's.
        with tempfile.TemporaryFile(dir=self._artifacts) as file:
            now = os.fstat(file.fileno()).st_ctime

        def collect() -> None:
            try:
                collect_junit(self._artifacts, self._directory / "junit", since=now)
            except OSError as error:
                self._note_loss(error)

        self._at_end.callback(collect)
        return collect

    def _make_workspace(self, scratch: Path) -> Path:
        if not self._matrix.copy_workspace:
            return self._matrix.folder
        ours = [self._shared.report, settings.state_dir(), settings.cache_dir(), Path(tempfile.gettempdir())]
        with self._progress.step("Copying the workspace"):
            return copy_workspace(self._matrix.folder, scratch / "copy", without=[*ours, self._artifacts_root])

    def _environment(self, cluster: ManagedCluster | None, scratch: Path) -> dict[str, str]:
        own, spec = self._ready.cell.settings, self._ready.pinned.spec
        base = {**self._shared.environment, **own.env}
        variables = cluster.environment_for(base) if cluster else self._environment_without_cluster(base, scratch)
        terms = enclosing.Terms(
            kubernetes=spec.kubernetes,
            origin=own.origin,
            runtime_mode=spec.runtime_mode if self._matrix.runtime_modes or spec.runtime_mode != "standalone" else None,
            bridge=spec.bridge or own.bridge,
            addons=self._matrix.addons,
            simulated_nodes=self._matrix.simulated_nodes,
            host_ports=self._matrix.host_ports,
            prepared_in=base.get(cell.SCRATCH) if self._matrix.prepare else None,
        )
        if write_engine_shims(scratch / "engines", variables["PATH"]):
            variables["PATH"] = os.pathsep.join([str(scratch / "engines"), variables["PATH"]])
        directories = {"TMPDIR": str(scratch / "tmp"), "ARTIFACTS": str(self._artifacts)}
        return variables | terms.publish(scratch, self._id) | directories

    def _environment_without_cluster(self, base: dict[str, str], scratch: Path) -> dict[str, str]:
        pinned = self._ready.pinned
        pinned.make(self._progress)
        packages = provide_only(environment.PACKAGES, pinned.found.version, self._progress)
        self._result.packages = {name: PackageUsed(used.version, used.source) for name, used in packages.items()}
        environment.write_programs(scratch / "bin", {name: package.root for name, package in packages.items()})
        # An empty one, or kubectl would reach whichever cluster the user last worked with. Writers lock its directory.
        (kubeconfig := scratch / "kube/config").parent.mkdir()
        kubeconfig.touch(mode=0o600)
        # For the same reason, the default cluster is one that only this cell can make.
        base["ANYKUBE_CLUSTER"] = f"test-{new_id()}"
        return base | environment.variables(scratch / "bin", kubeconfig, pinned.spec, base)

    def _set_up(
        self, cluster: ManagedCluster | None, start: Callable[..., Starter], variables: dict[str, str], workspace: Path
    ) -> dict[str, str]:
        """Runs `provision` if it is due, `load` and `setup`, and returns the environment as `setup` left it."""
        origin = self._ready.origin
        provision = () if self._result.snapshot == origin.snapshot_name else self._matrix.provision
        if not (provision or self._matrix.load or self._matrix.setup):
            return variables
        scripts = partial(
            run_scripts,
            starter=partial(start, directory=workspace),
            environment=variables,
            timeout=self._matrix.setup_timeout,
            progress=self._progress,
        )
        with self._timing("setup_seconds"):
            if provision and cluster:
                # What it exports or leaves running is dropped, since later runs would not have that.
                scripts("provision", provision, watch=self._watch("setup.log"))
                origin.save(cluster, self._progress)
            for entry in self._ready.loads:
                assert cluster
                load(entry, cluster, workspace, variables, self._progress)
            return scripts("setup", self._matrix.setup, watch=replace(self._watch("setup.log"), lingering=self._at_end))

    def _run_command(self, start: Callable[..., Starter], variables: dict[str, str], workspace: Path) -> None:
        result, command, timeout = self._result, self._matrix.command, self._ready.cell.settings.timeout
        self._progress.note("Running the test command")
        require_program(command[0], variables.get("PATH"), workspace)
        self._shared.early.on_command(self._ready.pinned)
        with self._timing("command_seconds"):
            status = run_command(start(variables, workspace), command, self._watch("output.log"), timeout)
        self._progress.check()
        result.exit_status, result.timed_out = status, status is None
        result.outcome, result.reason = ("passed", None) if status == 0 else ("failed", describe_end(status, timeout))

    def _check_outcome(self, scratch: Path, collect: Callable[[], None]) -> None:
        """Looks behind the exit status: for a full disk after a failure, and for failed tests after a pass."""
        result, report = self._result, self._shared.report
        collect()
        failed_in_junit = result.outcome == "passed" and failed_tests(result, report)
        try:
            add_go_tests(result, report)
        except OSError as error:
            self._note_loss(error)
        if result.outcome != "passed":
            self._losses.extend(DiskFullError(each) for each in (self._artifacts, scratch.parent) if _is_full(each))
        elif failed := failed_tests(result, report):
            source, tests = "JUnit files say" if failed_in_junit else "output says", counted(len(failed), "test")
            result.outcome, result.reason = "failed", f"exit status 0, but its {source} that {tests} failed"

    def _check_policies(self, cluster: ManagedCluster | None, notes: Path | None, scratch: Path) -> None:
        """Neither a pass nor a failure says anything about a NetworkPolicy that was not enforced."""
        result, lapses = self._result, []
        if cluster and notes:
            # The cluster may have gained add-ons, whose programs the report names.
            with suppress(AnykubeError):
                self._note_packages(ManagedCluster.of(cluster))
            lapses = network_policy.noted_in(notes) or network_policy.standing_in(cluster)
        if lapses := lapses + enclosing.lapses_under(scratch):
            ending = result.reason or "the command passed"
            self._record_error(network_policy.verdict(lapses, self._ready.pinned.found.version, self._progress))
            result.reason = f"{result.reason}\nApart from that: {ending}"

    def _record_error(self, error: AnykubeError | OSError) -> None:
        self._progress.check()
        self._result.outcome, self._result.reason = "error", str(error)
        self._result.timed_out = isinstance(error, ScriptError) and error.timed_out
        self._result.script_failed = isinstance(error, ScriptError)
        self._warn(str(error), error)

    def _keep_calls(self, scratch: Path | None) -> None:
        result = self._result
        with suppress(AnykubeError):
            # One whose start was cut short has not said so itself.
            for made in enclosing.made_under(scratch) if scratch else ():
                self._evidence.add(made)
        for cluster in self._evidence.clusters[:1] if self._matrix.no_cluster else ():
            self._note_packages(cluster)
        audits = self._evidence.take_calls()
        result.upgraded_to = next((each for each in self._evidence.versions if each != result.kubernetes), None)
        if result.outcome != "passed" and (unserved := [each for audit in audits for each in audit.unserved]):
            remedy = "`anykube compat` on this report tells which versions do, and whether --bridge would help."
            self._add_to_reason("\n".join([*dict.fromkeys(unserved), remedy]))
        untouched = sum(audit.is_untouched for audit in audits) == len(self._evidence.clusters)
        if scratch and result.exit_status == 0 and untouched and not (self._matrix.inside or cell.was_used(scratch)):
            result.unused = True
            self._progress.warn(f"{UNUSED}, so this cell says nothing about Kubernetes {result.kubernetes}")

    def _keep_logs(self) -> None:
        if self._evidence.clusters:
            with self._progress.step(f"Exporting logs to {self._directory / 'logs'}"):
                self._result.unhealthy_pods = self._evidence.take_logs()[:MOST_PODS]

    def _retain(self, cluster: ManagedCluster | None, scratch: Path | None) -> None:
        kept = []
        with suppress(AnykubeError):
            if scratch:
                for made in [each for each in enclosing.made_under(scratch) if not each.is_abandoned]:
                    enclosing.release(scratch, made)
                    kept.append(made.name)
            if cluster:
                cluster.keep()
                kept.insert(0, cluster.name)
        if kept:
            self._result.kept_cluster, *self._result.other_kept_clusters = kept

    def _record_loss(self, loss: AnykubeError) -> None:
        """Puts a loss into the result. A pass whose report is incomplete cannot be checked, so it does not count."""
        result = self._result
        if isinstance(loss, DiskFullError):
            self._shared.full_disks.append(loss)
        if result.outcome == "passed":
            result.outcome, result.reason = "error", f"the command passed, but its report is incomplete: {loss.message}"
        elif loss.message not in (result.reason or ""):
            self._add_to_reason(loss.message)

    def _add_to_reason(self, more: str) -> None:
        """Continues the reason's first line, which is all that tables show."""
        first, newline, rest = (self._result.reason or "").partition("\n")
        self._result.reason = f"{first}; {more}{newline}{rest}"

    def _warn(self, message: str, error: AnykubeError | OSError) -> None:
        self._progress.warn(message)
        if full := full_disk(error):
            self._losses.append(full)

    def _note_loss(self, error: OSError) -> None:
        self._losses.append(full_disk(error, error.filename or self._directory) or AnykubeError(str(error)))

    def _watch(self, log: str) -> Watch:
        return Watch(self._directory / log, self._echo, self._shared.stop, on_lost_output=self._note_loss)

    @contextmanager
    def _timing(self, field: str) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            setattr(self._result, field, round(time.monotonic() - start, 2))


def _begin_retry(result: CellResult, retries: int, progress: Progress) -> None:
    result.earlier_attempts.append(Attempt(**{name: getattr(result, name) for name in Attempt.__struct_fields__}))
    number = len(result.earlier_attempts)
    reason = (result.reason or "").partition("\n")[0]
    progress.warn(f"retry {number} of {retries}, after: {reason}")
    fresh = Attempt(folder=f"{result.name}/retry-{number}", outcome="error", reason=INTERRUPTED)
    for name in Attempt.__struct_fields__:
        setattr(result, name, getattr(fresh, name))


@contextmanager
def _noticing_edits(matrix: Matrix, result: CellResult, progress: Progress) -> Iterator[None]:
    def edits() -> repository.Edits | None:
        try:
            return repository.edits_in(matrix.folder)
        except repository.GitRefusal as refusal:
            progress.warn(f"cannot tell whether {result.name} changes tracked files: {refusal.message}")
            return None

    before = None if matrix.copy_workspace else edits()
    yield
    after = None if before is None else edits()
    if before is not None and after is not None and (changed := repository.changed_between(before, after)):
        result.changed_files = changed
        named = ", ".join(changed[:_MOST_FILES_NAMED]) + (", ..." if changed[_MOST_FILES_NAMED:] else "")
        progress.warn(
            f"tracked files changed while {result.name} ran, and whatever runs next sees that: {named}\n"
            "Give each cell its own files with `workspace: copy` in anykube.yaml."
        )


def _is_full(directory: Path) -> bool:
    return directory.exists() and shutil.disk_usage(directory).free < _AS_GOOD_AS_FULL
