"""The pytest plugin's options and hooks.

Every pytest run loads it, so all that is heavy is imported only once a test asks for a cell.
"""

import re
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from anykube.errors import AnykubeError
from anykube.text import counted

if TYPE_CHECKING:
    from anykube.testing.plugin.cells import Cell

pytest_plugins = ["anykube.testing.plugin.fixtures", "anykube.testing.plugin.names"]

CELL = "_anykube_cell"
_CELLS = pytest.StashKey["list[Cell]"]()
_MARKERS = (
    'kubernetes(*versions, reason=None): run only on these versions, like "1.22", "1.24..stable" or "..1.23"',
    "runtime_mode(*modes, reason=None): run only in these of standalone, nri and proxy",
    'needs(*capabilities, reason=None): run only if the host has these, like "cgroup-v2" or "psi"',
)

_CELL_OF_REPORT = "anykube_cell"
"""An attribute, since xdist sends those on to its controller."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("anykube.testing", "tests on real Kubernetes clusters (--NAME is short for --anykube-NAME)")
    for option, metavar, help in (
        (
            "--anykube-kubernetes",
            "VERSIONS",
            "Run each test on these versions, like 1.22,1.29..stable. Default: stable.",
        ),
        ("--anykube-runtime-mode", "MODES", "Run each test in these of standalone,nri,proxy. Default: standalone."),
        ("--anykube-cluster-config", "FILE", "A kind or anykube config for the clusters. Default: one node."),
    ):
        group.addoption(option, metavar=metavar, help=help)
    addon = "Install this add-on in the clusters. You may repeat this option."
    group.addoption("--anykube-addon", action="append", metavar="NAME", help=addon)
    simulated = "Add this many nodes that kwok simulates to the clusters."
    group.addoption("--anykube-simulated-nodes", type=int, metavar="N", help=simulated)
    standby = "Use clusters that the last run started ahead, and start the next run's."
    group.addoption("--anykube-standby", action="store_true", default=None, help=standby)


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
    if config.getoption("anykube_standby"):
        config.pluginmanager.import_plugin("anykube.testing.plugin.standby")


def pytest_sessionstart(session: pytest.Session) -> None:
    if _has_options(session.config):
        _cells(session.config)
    session.config.pluginmanager.register(_Skips(has_options=_has_options(session.config)))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if CELL in metafunc.fixturenames:
        metafunc.parametrize(CELL, _cells(metafunc.config), ids=lambda cell: cell.name, indirect=True, scope="session")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    in_cells = [(item, cell) for item in items if (cell := _cell_of(item))]
    if items and not in_cells and _has_options(config):
        raise pytest.UsageError("no collected test uses anykube's fixtures, so its options would have no effect")
    for item, cell in in_cells:
        from anykube.testing.plugin.cells import reason_to_skip

        try:
            if reason := reason_to_skip(item, cell):
                item.add_marker(pytest.mark.skip(reason=reason))
        except AnykubeError as error:
            raise pytest.UsageError(f"{item.nodeid}: {error}") from None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if cell := _cell_of(item):
        from anykube.testing.plugin.policies import POLICIES

        setattr(report, _CELL_OF_REPORT, cell.name)
        if policies := item.config.stash.get(POLICIES, None):
            policies.judge(report)
    if report.failed and report.when != "teardown" and cell:
        from anykube.testing.plugin.evidence import RUNNING, gather

        if cluster := item.config.stash.get(RUNNING, None):
            given = getattr(item, "funcargs", {})
            report.sections += gather(cluster, given.get("anykube_namespace", given.get("namespace")))
    return report


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config: pytest.Config, log: Any) -> Any:
    if _has_options(config) and config.getvalue("dist") == "load":
        return _scheduler_by_cell(config, log, [cell.name for cell in _cells(config)])
    return None


def _scheduler_by_cell(config: pytest.Config, log: Any, cells: list[str]) -> Any:
    """Gives each cell to one xdist worker: it then has one cluster, and no test meets another's fault."""
    from xdist.scheduler import LoadScopeScheduling

    # The controller collects nothing, and knows a test by its id alone.
    names = "|".join(map(re.escape, sorted(cells, key=len, reverse=True)))

    class ByCell(LoadScopeScheduling):  # type: ignore[misc]
        def _split_scope(self, nodeid: str) -> str:
            cell = re.search(rf"[\[-]({names})[\]-]", nodeid)
            return cell[1] if cell else nodeid

    return ByCell(config, log)


def _has_options(config: pytest.Config) -> bool:
    names = ("kubernetes", "runtime_mode", "cluster_config", "addon", "simulated_nodes", "standby")
    return any(config.getoption(f"anykube_{name}") is not None for name in names)


def _cells(config: pytest.Config) -> "list[Cell]":
    from anykube.testing.plugin.cells import cells_for

    if _CELLS not in config.stash:
        try:
            config.stash[_CELLS] = cells_for(config)
        except AnykubeError as error:
            raise pytest.UsageError(str(error)) from None
    return config.stash[_CELLS]


def _cell_of(item: pytest.Item) -> "Cell | None":
    return item.callspec.params.get(CELL) if hasattr(item, "callspec") else None


class _Skips:
    """Fails a run that was meant for a cluster and skipped every test on it."""

    def __init__(self, *, has_options: bool) -> None:
        self._has_options = has_options
        self._in_cells: set[str] = set()
        self._others: set[str] = set()
        self._skipped: set[str] = set()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        (self._in_cells if hasattr(report, _CELL_OF_REPORT) else self._others).add(report.nodeid)
        # A subtest's report has a context, and says nothing of the rest of its test.
        if report.skipped and not hasattr(report, "wasxfail") and not hasattr(report, "context"):
            self._skipped.add(report.nodeid)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        is_worker = hasattr(session.config, "workerinput")
        if session.exitstatus == pytest.ExitCode.OK and not is_worker and self._tested_nothing():
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self._tested_nothing():
            skipped = counted(len(self._in_cells), "test")
            terminalreporter.write_line(
                f"anykube: nothing ran on a cluster, with {skipped} skipped. -rs shows why.", red=True
            )

    def _tested_nothing(self) -> bool:
        expected = self._in_cells if self._has_options else self._in_cells | self._others
        return bool(self._in_cells) and expected <= self._skipped
