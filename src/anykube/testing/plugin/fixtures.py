"""One cluster for each cell, and one namespace for each test.

A project may replace any fixture with its own, so each is also there as `anykube_NAME`, made only from others like it.
"""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

from anykube import testing
from anykube.errors import AnykubeError

if TYPE_CHECKING:
    import kr8s

    from anykube.cluster import Cluster, Node
    from anykube.config.requests import ConfigSource
    from anykube.testing import Pod
    from anykube.testing.plugin.cells import Cell

_CONFIGS_USED = pytest.StashKey[dict[str, Any]]()
"""By the fixture's name."""
_OPTION_READ = pytest.StashKey[bool]()


@pytest.fixture(scope="session")
def _anykube_cell(request: pytest.FixtureRequest) -> "Cell":
    if not hasattr(request, "param"):
        pytest.fail("name anykube's fixtures as arguments, so that each test can be repeated per cell", pytrace=False)
    cell: Cell = request.param
    return cell


@pytest.fixture(scope="session")
def kubernetes(_anykube_cell: "Cell") -> str:
    """The cell's exact version, such as v1.30.3."""
    return str(_anykube_cell.version)


@pytest.fixture(scope="session")
def runtime_mode(_anykube_cell: "Cell") -> str:
    """The cell's runtime mode: standalone, nri or proxy."""
    return _anykube_cell.runtime_mode


@pytest.fixture(scope="session")
def cluster_config(pytestconfig: pytest.Config) -> "ConfigSource | None":
    """The config that --cluster-config names. Override it to return a config's path or its values."""
    from anykube.testing.plugin.cells import config_path

    pytestconfig.stash[_OPTION_READ] = True
    return config_path(pytestconfig)


@pytest.fixture(scope="session")
def cluster(anykube_cluster: "Cluster") -> "Cluster":
    """The cell's cluster."""
    return anykube_cluster


@pytest.fixture(scope="session")
def node(cluster: "Cluster") -> "Node":
    """The cluster's last node that runs pods."""
    return _last_node(cluster)


@pytest.fixture
def namespace(cluster: "Cluster", request: pytest.FixtureRequest) -> Iterator[str]:
    """The name of a namespace of this test's own, which is ready for pods."""
    yield from _namespace(cluster, request)


@pytest.fixture
def api(cluster: "Cluster", namespace: str) -> "kr8s.Api":
    """An administrator's kr8s client, in the test's namespace."""
    return _api(cluster, namespace)


@pytest.fixture
def run_pod(cluster: "Cluster", namespace: str, node: "Node") -> "Callable[..., Pod]":
    """`Pod.run`, on `node` and in the test's namespace."""
    return partial(testing.Pod.run, cluster, namespace=namespace, node=node)


@pytest.fixture(scope="session")
def anykube_kubernetes(_anykube_cell: "Cell") -> str:
    return str(_anykube_cell.version)


@pytest.fixture(scope="session")
def anykube_runtime_mode(_anykube_cell: "Cell") -> str:
    return _anykube_cell.runtime_mode


@pytest.fixture(scope="session")
def anykube_cluster_config(cluster_config: "ConfigSource | None", pytestconfig: pytest.Config) -> "ConfigSource | None":
    """The same as `cluster_config`. Override this one if the project means something else by that name."""
    pytestconfig.stash.setdefault(_CONFIGS_USED, {})["cluster_config"] = cluster_config
    return cluster_config


@pytest.fixture(scope="session")
def anykube_cluster(
    _anykube_cell: "Cell", anykube_cluster_config: "ConfigSource | None", pytestconfig: pytest.Config
) -> "Iterator[Cluster]":
    from anykube.cluster import Cluster
    from anykube.testing.plugin.evidence import RUNNING
    from anykube.testing.plugin.policies import POLICIES, Policies

    if pytestconfig.getoption("anykube_cluster_config") is not None and _OPTION_READ not in pytestconfig.stash:
        raise _failure("--cluster-config would have no effect, since a fixture of the project's gives the config.")
    cell = _anykube_cell
    found = Cluster.get(cell.existing) if cell.existing else _create(cell, anykube_cluster_config, pytestconfig)
    pytestconfig.stash[RUNNING] = found
    pytestconfig.stash[POLICIES] = policies = Policies(found, is_new=not cell.existing)
    pytestconfig.stash.setdefault(_CONFIGS_USED, {})["anykube_cluster_config"] = anykube_cluster_config
    try:
        if found.kubernetes != str(cell.version):
            raise _failure(
                f"cluster_config asks for Kubernetes {found.kubernetes}. Name that version with --kubernetes."
            )
        yield found
        if verdict := policies.last_verdict():
            raise _failure(verdict)
    finally:
        del pytestconfig.stash[RUNNING], pytestconfig.stash[POLICIES]
        if not cell.existing:
            found.delete()


@pytest.fixture(scope="session")
def anykube_node(anykube_cluster: "Cluster") -> "Node":
    return _last_node(anykube_cluster)


@pytest.fixture
def anykube_namespace(anykube_cluster: "Cluster", request: pytest.FixtureRequest) -> Iterator[str]:
    yield from _namespace(anykube_cluster, request)


@pytest.fixture
def anykube_api(anykube_cluster: "Cluster", anykube_namespace: str) -> "kr8s.Api":
    return _api(anykube_cluster, anykube_namespace)


@pytest.fixture
def anykube_run_pod(anykube_cluster: "Cluster", anykube_namespace: str, anykube_node: "Node") -> "Callable[..., Pod]":
    return partial(testing.Pod.run, anykube_cluster, namespace=anykube_namespace, node=anykube_node)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """Refuses a test that overrides the cluster's config, since pytest would keep the session's cluster."""
    given = getattr(item, "funcargs", {})
    if "anykube_cluster" in given:
        for name, used in item.config.stash.get(_CONFIGS_USED, {}).items():
            if given.get(name, used) != used:
                raise _failure(f"this test's {name} is not that of the cell's cluster. Run its directory by itself.")


def _last_node(cluster: "Cluster") -> "Node":
    return [node for node in cluster.nodes if node.role in ("control-plane", "worker")][-1]


def _namespace(cluster: "Cluster", request: pytest.FixtureRequest) -> Iterator[str]:
    from anykube.cluster import ManagedCluster

    words = re.sub("[^a-z0-9]+", "-", request.node.originalname.lower())[:50].strip("-")
    name = f"{words}-{os.urandom(3).hex()}".lstrip("-")
    with ManagedCluster.of(cluster).namespace(name):
        yield name


def _api(cluster: "Cluster", namespace: str) -> "kr8s.Api":
    import kr8s

    with warnings.catch_warnings():
        # Old and unreleased versions are what the user asked for, and under `-W error` this would fail their tests.
        warnings.filterwarnings("ignore", r"Kubernetes version \S+ is not supported", UserWarning)
        return kr8s.api(kubeconfig=str(cluster.kubeconfig), namespace=namespace)


def _create(cell: "Cell", config: "ConfigSource | None", pytestconfig: pytest.Config) -> "Cluster":
    from anykube.cluster import Cluster
    from anykube.progress import Progress

    try:
        if cell.found:
            cell.found.make(Progress())
        name, version = f"pytest-{os.urandom(4).hex()}", str(cell.version) if cell.found else None
        if pytestconfig.getoption("anykube_standby"):
            from anykube.testing.plugin.standby import claim_or_create

            return claim_or_create(name, version, cell, config, pytestconfig)
        return Cluster.create(
            name,
            kubernetes=version,
            runtime_mode=cell.runtime_mode,
            config=config,
            addons=cell.addons,
            simulated_nodes=cell.simulated_nodes,
        ).__enter__()
    except AnykubeError as error:
        raise _failure(str(error)) from None


def _failure(message: str) -> BaseException:
    return pytest.fail.Exception(message, pytrace=False)
