"""What an attempt's clusters leave in its report: their clients' calls, their logs and their unhealthy pods.

A cluster that a script deletes gives its evidence first, before anybody knows whether the attempt will pass.
"""

import shutil
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from anykube.cluster import ManagedCluster, cell
from anykube.errors import AnykubeError
from anykube.matrix.results import UnhealthyPod
from anykube.matrix.troubles import Troubles

if TYPE_CHECKING:
    from anykube.matrix.audit import Audit

Complain = Callable[[str, AnykubeError | OSError], None]


@dataclass
class _Witness:
    cluster: ManagedCluster
    logs: Path
    troubles: Troubles | None = None
    audit: "Audit | None" = None
    unhealthy: list[UnhealthyPod] = field(default_factory=list)
    has_given_logs: bool = False
    turn: threading.Lock = field(default_factory=threading.Lock)


class Evidence:
    """The evidence of the cell's own cluster, and of those that its scripts make. Any thread may add to it."""

    def __init__(self, directory: Path, complain: Complain) -> None:
        self._directory, self._complain = directory, complain
        self._witnesses: dict[str, _Witness] = {}
        self._adding = threading.Lock()

    @property
    def clusters(self) -> list[ManagedCluster]:
        return [witness.cluster for witness in self._witnesses.values()]

    @property
    def versions(self) -> list[str]:
        """The version that each cluster had when it gave its calls."""
        return [witness.cluster.kubernetes for witness in self._witnesses.values()]

    def add(self, cluster: ManagedCluster, *, is_own: bool = False) -> None:
        with self._adding:
            if cluster.id not in self._witnesses:
                logs, taken = self._directory / "logs", {each.logs for each in self._witnesses.values()}
                places = (logs / (cluster.spec.name + f"-{number}" * (number > 1)) for number in count(1))
                place = logs if is_own else next(each for each in places if each not in taken)
                self._witnesses[cluster.id] = _Witness(cluster, place)

    def follow(self, cluster: ManagedCluster) -> None:
        """Note what goes wrong in a cluster that has been added, from now on."""
        witness = self._witnesses[cluster.id]
        witness.troubles = Troubles(cluster, witness.logs)

    def hear(self, news: cell.News) -> None:
        try:
            if cluster := ManagedCluster.at(Path(news.directory)):
                self.add(cluster)
                if news.event == "started":
                    self.follow(cluster)
                else:
                    self._take_calls(self._witnesses[cluster.id])
                    self._take_logs(self._witnesses[cluster.id])
        except AnykubeError as error:
            self._complain(f"a script's cluster is missing from the report: {error}", error)

    def take_calls(self) -> "list[Audit]":
        """What the clients of each cluster asked of it. They also go into the attempt's calls.json."""
        from anykube.matrix.audit import combined

        for witness in self._witnesses.values():
            self._take_calls(witness)
        if audits := [witness.audit for witness in self._witnesses.values() if witness.audit]:
            try:
                calls = combined(audits)
                if lost := [each.cluster for each in self._witnesses.values() if each.troubles and not each.audit]:
                    calls.incomplete = f"the calls of the cluster {lost[0].spec.name} could not be read"
                calls.save(self._directory)
            except OSError as error:
                self._complain(f"the API calls were not recorded: {error}", error)
        return audits

    def take_logs(self) -> list[UnhealthyPod]:
        """Export the logs of each cluster that is still there. The unhealthy pods are those of all, tests' first."""
        for witness in self._witnesses.values():
            self._take_logs(witness)
        pods = (pod for witness in self._witnesses.values() for pod in witness.unhealthy)
        return sorted(pods, key=lambda pod: (pod.namespace == "kube-system", pod.deleted))

    def stop(self) -> None:
        for witness in self._witnesses.values():
            if witness.troubles:
                witness.troubles.stop()

    def discard_logs(self) -> None:
        self.stop()
        shutil.rmtree(self._directory / "logs", ignore_errors=True)

    def _take_calls(self, witness: _Witness) -> None:
        from anykube.matrix.audit import audit

        with witness.turn:
            try:
                if not (witness.audit or witness.has_given_logs):
                    cluster = ManagedCluster.of(witness.cluster)
                    witness.audit = audit(cluster) if cluster.has_been_usable else None
            except (AnykubeError, OSError) as error:
                self._complain(f"the API calls were not recorded: {error}", error)

    def _take_logs(self, witness: _Witness) -> None:
        with witness.turn:
            try:
                if not witness.has_given_logs:
                    witness.has_given_logs = True
                    # The pods' secrets must be known before what is said of the pods is cut short.
                    witness.cluster.learn_secrets()
                    witness.unhealthy = witness.troubles.finish() if witness.troubles else []
                    ManagedCluster.of(witness.cluster).export_logs(witness.logs)
            except (AnykubeError, OSError) as error:
                self._complain(f"some logs are missing: {error}", error)
