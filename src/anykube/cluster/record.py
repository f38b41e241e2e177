"""A cluster's record: all that is remembered of it between commands. `stored` has its form on disk."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from anykube.cluster import stored
from anykube.config.spec import ClusterSpec
from anykube.errors import DamagedError
from anykube.files import read_any_record, write_record
from anykube.plan.host import Host
from anykube.plan.network import Network
from anykube.supervisor.directory import ClusterDirectory


@dataclass(frozen=True)
class PackageUsed:
    version: str
    source: str
    root: str


@dataclass(frozen=True)
class PublishedPort:
    node: str
    node_port: int
    host_port: int
    address: str
    protocol: str


@dataclass(frozen=True)
class Standby:
    """What marks a cluster that waits for a run."""

    slot: str
    ingredients: dict[str, str]
    """A digest of each thing that went into the cluster."""
    warnings: list[str]
    """The warnings of its start, for the run that it serves."""


@dataclass(frozen=True)
class Record:
    """A cluster has an identity and two names.

    `id` tells it from every other cluster. Users know it by the name of its directory, which is not stored. `spec.name`
    is the name inside it, in its nodes' names and certificates. The two names begin alike, and need not stay so.
    """

    id: str
    spec: ClusterSpec
    host: Host
    network: Network
    packages: dict[str, dict[str, PackageUsed]]
    """Each node's packages, by the node's name and then by theirs."""
    data: str | None
    """Where the nodes' files are, if not in the cluster's directory."""
    patch_files: dict[str, dict[str, str]]
    """What each node's `patches.directory` held when the cluster was made."""
    initialized: bool = False
    """Whether it has ever been usable."""
    ports: dict[str, PublishedPort] = field(default_factory=dict)
    """By the name that each was published under."""
    objects: dict[str, str] | None = field(default_factory=dict)
    """A digest of each add-on's object as it was applied. None if a release that kept no such list applied them."""
    kubeconfigs: list[str] = field(default_factory=list)
    """The user's files that its context was merged into."""
    standby: Standby | None = None
    cell: str | None = None
    """The id of the cell of `anykube test` that it belongs to."""
    upgraded_from: list[str] = field(default_factory=list)
    """The versions that its control plane has had before, oldest first."""
    awaited_pods: list[str] = field(default_factory=list)
    """The pods that were Ready in its snapshot, as NAMESPACE/NAME, until it has started from that."""

    @property
    def own_packages(self) -> dict[str, PackageUsed]:
        """The first control plane's packages. Programs that run outside the nodes come from these."""
        return self.packages[self.spec.with_role("control-plane")[0].name]

    @property
    def all_packages(self) -> dict[str, PackageUsed]:
        """Every package of any node. One that differs from the cluster's own is named `NAME@VERSION`."""
        own = self.own_packages
        every = (item for packages in self.packages.values() for item in packages.items())
        return own | {f"{name}@{package.version}": package for name, package in every if package != own.get(name)}

    @property
    def roots(self) -> dict[str, Path]:
        """Where each of `own_packages` is."""
        return {name: Path(package.root) for name, package in self.own_packages.items()}

    def program(self, package: str, name: str) -> Path:
        return Path(self.own_packages[package].root, "bin", name)

    def save(self, directory: ClusterDirectory) -> None:
        form = msgspec.convert(self, stored.Record, from_attributes=True)
        write_record(directory.record, msgspec.to_builtins(form), schema=stored.SCHEMA, mode=0o600)


def load(directory: ClusterDirectory) -> Record | None:
    """The record in a cluster's directory, or None if there is no such cluster."""
    try:
        form = msgspec.convert(stored.migrated(*read_any_record(directory.record, newest=stored.SCHEMA)), stored.Record)
        record = msgspec.convert(form, Record, from_attributes=True)
        record.program("runc", "runc")  # All else counts on a control plane with packages.
        return record
    except FileNotFoundError:
        if not directory.has_lost_its_record():
            return None
        problem = f"{directory.record} is missing"
    except DamagedError as error:
        problem = error.message
    except (msgspec.ValidationError, LookupError, TypeError, AttributeError) as error:
        problem = f"{directory.record} is damaged: {error}"
    raise DamagedError(problem, remedy=f"Remove the cluster with: anykube delete cluster -n {directory.name}")
