"""A node, as the container that a docker command names."""

from dataclasses import dataclass
from typing import Self

from anykube.cli.standins.docker import NODE_NAME
from anykube.cluster import jobs
from anykube.cluster import record as records
from anykube.cluster.handle import Handle
from anykube.cluster.node import Node
from anykube.config.parts import NodeSpec
from anykube.errors import ClusterError


@dataclass(frozen=True)
class Target:
    cluster: Handle
    spec: NodeSpec

    @classmethod
    def find(cls, container: str) -> Self | None:
        match = NODE_NAME.fullmatch(container.removeprefix("/"))
        for folder in records.all_folders():
            if match and folder.name == match[1] and not folder.is_abandoned() and (cluster := Handle.find(match[1])):
                return next((cls(cluster, node) for node in cluster.record.spec.nodes if node.name == match[0]), None)
        return None

    @property
    def node(self) -> Node:
        return Node(self.cluster, self.spec)

    def starter(self) -> jobs.Starter:
        if not self.node.running:
            raise ClusterError(f"container {self.spec.name} is not running")
        return jobs.in_node(self.cluster, self.spec.name)
