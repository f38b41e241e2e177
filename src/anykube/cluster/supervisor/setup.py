"""What a supervisor is told when it is launched."""

import json
from dataclasses import dataclass
from pathlib import Path

from anykube.cluster.folder import ClusterFolder


@dataclass(frozen=True)
class Setup:
    folder_path: str
    data_path: str
    """Where the nodes' files are. They belong to the supervisor's user."""
    id: str
    runc: str
    busybox: str
    gateways: list[str]
    registry_port: int
    timeout_factor: float

    @property
    def folder(self) -> ClusterFolder:
        return ClusterFolder(Path(self.folder_path))

    @property
    def cgroup(self) -> str:
        return f"anykube-{self.folder.name}-{self.id}"

    def is_current(self) -> bool:
        """False once the cluster was removed, even if a new one has taken its name."""
        try:
            return bool(json.loads(self.folder.record.read_bytes())["id"] == self.id)
        except FileNotFoundError:
            return False

    @property
    def data(self) -> Path:
        return Path(self.data_path)

    @property
    def volumes(self) -> Path:
        """A folder that all nodes share."""
        return self.data / "volumes"
