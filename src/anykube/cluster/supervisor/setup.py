"""What a supervisor is told when it is launched."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anykube.cluster.folder import ClusterFolder


@dataclass(frozen=True)
class Setup:
    folder_path: str
    data_path: str
    """Where the nodes' files are. They belong to the supervisor's user."""
    id: str
    packages: dict[str, str]
    gateways: list[str]
    registry_port: int
    timeout_factor: float
    rootless: bool
    may_move_processes: bool
    owns_cgroup: bool = False
    """Whether the launcher starts in a cgroup that was made for it alone."""

    @property
    def folder(self) -> ClusterFolder:
        return ClusterFolder(Path(self.folder_path))

    @property
    def data(self) -> Path:
        return Path(self.data_path)

    @property
    def volumes(self) -> Path:
        """A folder that all nodes share."""
        return self.data / "volumes"

    @property
    def cgroup(self) -> str:
        return f"anykube-{self.folder.name}-{self.id}"

    def machine_folder(self, name: str) -> Path:
        return self.data / "nodes" / name

    def program(self, package: str, name: str) -> str:
        return f"{self.packages[package]}/bin/{name}"

    def is_current(self) -> bool:
        """False once the cluster was removed, even if a new one has taken its name."""
        return bool(self._record().get("id") == self.id)

    def has_contexts(self) -> bool:
        return bool(self._record().get("kubeconfigs"))

    def _record(self) -> Any:
        try:
            return json.loads(self.folder.record.read_bytes())
        except FileNotFoundError:
            return {}
