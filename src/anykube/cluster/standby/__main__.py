"""`python -m anykube.cluster.standby DESCRIPTOR` starts the standby clusters that it reads there, one by one."""

import os
import sys
import traceback
from contextlib import suppress

import msgspec

from anykube.cluster.create import reserve
from anykube.cluster.delete import delete
from anykube.cluster.prepare import prepare_cluster
from anykube.cluster.record import Standby
from anykube.cluster.snapshots.store import StoredSnapshot
from anykube.cluster.standby.matching import SNAPSHOT, ingredients, obstacle
from anykube.cluster.standby.slots import Order, unlock
from anykube.cluster.start import start_all_nodes
from anykube.cluster.state import ClusterState
from anykube.errors import AnykubeError, ClusterError
from anykube.progress import Progress, Silent
from anykube.supervisor import protocol


class _Unwanted(Exception):
    """The user deleted the cluster while it started."""


class _Warnings(Progress):
    def __init__(self) -> None:
        self.seen: list[str] = []

    def warn(self, message: str) -> None:
        self.seen.append(message)


def main(descriptor: str) -> None:
    with os.fdopen(int(descriptor), "rb") as file:
        orders = msgspec.json.decode(file.read(), type=list[Order])
    _delete_stopped()
    for order in orders:
        try:
            _fill(order)
        except _Unwanted:
            return
        except (AnykubeError, OSError) as error:
            order.slot.file.write_text(str(error), errors="replace")
        except Exception:
            order.slot.file.write_text(traceback.format_exc(), errors="replace")
        unlock(order.held)


def _delete_stopped() -> None:
    """Delete the standbys that a reboot has stopped. One with a lease is starting, or being claimed."""
    for cluster in ClusterState.all(Silent(), standbys=True):
        if cluster.record.standby and not cluster.directory.lease.exists() and not cluster.directory.is_running():
            with suppress(AnykubeError, OSError):
                delete(cluster, Silent())


def _fill(order: Order) -> None:
    spec, snapshot, warnings = order.slot.spec, order.slot.snapshot, _Warnings()
    if earlier := order.slot.standby():
        if not obstacle(earlier, spec, snapshot, Silent()):
            return
        delete(earlier, Silent())
    saved = StoredSnapshot.get(snapshot) if snapshot else None
    with reserve(prepare_cluster(spec, name=order.name, snapshot=saved), warnings) as reserved:
        cluster = reserved._state
        try:
            _start(cluster, order, saved, warnings)
        except (AnykubeError, OSError):
            if cluster.directory.is_abandoned() or not cluster.directory.path.exists():
                raise _Unwanted from None
            raise


def _start(cluster: ClusterState, order: Order, saved: StoredSnapshot | None, warnings: _Warnings) -> None:
    spec, snapshot = order.slot.spec, order.slot.snapshot
    made_of = dict(ingredients(spec, snapshot, cluster.record.own_packages, Silent()))
    if saved:  # It may have been replaced since it was copied.
        made_of[SNAPSHOT] = saved.about.id
    with cluster.exclusively():
        cluster.update(standby=Standby(order.slot.id, made_of, []))
        start_all_nodes(cluster, warnings)
        cluster.update(standby=Standby(order.slot.id, made_of, warnings.seen))
    # Or nobody could say which of two states of a file it has read.
    if why_not := obstacle(cluster, spec, snapshot, Silent()):
        raise ClusterError(why_not)
    agents = [process.name for node in spec.nodes for process in node.processes]
    cluster.supervisor.ask(protocol.StandBy(order.idle, agents))
    cluster.outlive_this_process()


if __name__ == "__main__":
    main(*sys.argv[1:])
