"""`pytest --standby`: each cell's cluster is claimed if it can be, and the next run's are ordered at the end."""

from collections.abc import Mapping
from typing import Any

import msgspec
import pytest

from anykube.cluster import Cluster, pin_versions
from anykube.cluster.standby import Slot, claim, order, require_possible
from anykube.config.requests import ConfigSource, requested_spec
from anykube.progress import Progress
from anykube.testing.plugin.cells import Cell


class _Seen(Progress):
    """What is kept for the end of the run, in forms that xdist can send. A fixture's own output is hidden."""

    def __init__(self) -> None:
        self.slots: list[bytes] = []
        self.notes: list[str] = []

    def note(self, message: str) -> None:
        self.notes.append(message)

    def warn(self, message: str) -> None:
        self.note(f"warning: {message}")


_SEEN = pytest.StashKey[_Seen]()
_FROM_WORKER = "anykube_standbys"


def claim_or_create(
    name: str, version: str | None, cell: Cell, source: ConfigSource | None, config: pytest.Config
) -> Cluster:
    progress = Progress()
    spec = requested_spec(
        progress,
        name=name,
        default_name=name,
        config=source,
        kubernetes=version,
        workers=0,
        host_ports=(),
        addons=cell.addons,
        simulated_nodes=cell.simulated_nodes,
    )
    pinned = pin_versions(spec.with_runtime_mode(cell.runtime_mode), progress)
    require_possible(pinned.spec)
    pinned.make(progress)
    slot = Slot(f"pytest {cell.name} {config.rootpath if isinstance(source, Mapping) else source}", pinned.spec)
    if not (cluster := claim(slot, _seen(config))):
        from anykube.cluster import create_cluster

        cluster = create_cluster(pinned.spec, progress, retain=False)
    _seen(config).slots.append(msgspec.json.encode(slot))
    return cluster.__enter__()


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    slots, notes = getattr(node, "workeroutput", {}).get(_FROM_WORKER, ([], []))
    _seen(node.config).slots += slots
    _seen(node.config).notes += notes


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session: pytest.Session, exitstatus: int) -> None:
    config, seen = session.config, _seen(session.config)
    if hasattr(config, "workeroutput"):
        # xdist's controller orders them, once no worker's tests are left to slow down.
        config.workeroutput[_FROM_WORKER] = seen.slots, seen.notes
    elif exitstatus != pytest.ExitCode.INTERRUPTED or _stopped_at_a_failure(config):
        order((msgspec.json.decode(slot, type=Slot) for slot in seen.slots), prefix="pytest")


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    for note in _seen(config).notes:
        terminalreporter.write_line(note)


def _stopped_at_a_failure(config: pytest.Config) -> bool:
    """Whether --stepwise, or -x under xdist, ended the run. Both end with the status of Ctrl-C."""
    sessions = map(config.pluginmanager.get_plugin, ("session", "dsession"))
    return any(getattr(session, "shouldstop", False) for session in sessions)


def _seen(config: pytest.Config) -> _Seen:
    return config.stash.setdefault(_SEEN, _Seen())
