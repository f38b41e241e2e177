import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from anykube import Cluster, binaries
from anykube.binaries.supply import provide_only
from anykube.cluster import BareServer
from anykube.progress import Progress
from support import host
from support.clusters import NEWEST, delete_all

pytest_plugins = ["support.needs"]

os.environ.setdefault("ANYKUBE_SOURCES", "conda-forge,apt")
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# Workers take whole files in this order, so that no long one is left to run alone at the end.
LONGEST_FIRST = [
    *("test_source_build", "test_guest", "test_interruptions", "test_cgroup_v2", "test_restarts", "test_lifecycle"),
    *("test_every_version", "test_example_agent", "test_configs", "test_five_versions", "test_faults"),
    *("test_upgrades", "test_snapshots", "test_simulated", "test_standby", "test_true_verdicts", "test_end_to_end"),
]


def pytest_collection_modifyitems(items):
    ranks = {name: rank for rank, name in enumerate(LONGEST_FIRST)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """Tests share the user's download cache, and touch neither their clusters nor their kubeconfig."""
    home = tmp_path_factory.mktemp("session")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANYKUBE_STATE", str(home / "state"))
        patch.setenv("KUBECONFIG", str(home / "kubeconfig"))
        patch.setenv("ANYKUBE_EGRESS", "off")
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        for name in ("ANYKUBE_CLUSTER", "ARTIFACTS", "PYTEST_ADDOPTS"):
            patch.delenv(name, raising=False)
        # A script's background job ignores it, and so would the commands that tests interrupt.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        yield
        delete_all()


@pytest.fixture(scope="session", autouse=True)
def sysctls_at_the_start():
    return host.sysctls()


@pytest.fixture(scope="session")
def shared(_own_environment):
    """One three-node cluster for all tests that leave it as they found it."""
    with Cluster.create("shared", kubernetes=NEWEST, workers=2) as cluster:
        yield cluster


@pytest.fixture
def state(tmp_path, monkeypatch):
    """A state directory and a kubeconfig for the clusters of one test."""
    monkeypatch.setenv("ANYKUBE_STATE", str(tmp_path / "state"))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    yield tmp_path / "state"
    delete_all()


@pytest.fixture(scope="session")
def bare(_own_environment):
    """Gives a minor's API server without nodes, such as `bare("1.22")`. Tests share them."""
    with ExitStack() as servers:
        yield cache(lambda minor: servers.enter_context(BareServer(binaries.resolve(minor, Progress()), Progress())))


@pytest.fixture(scope="session")
def kubectl(_own_environment):
    """The newest kubectl, for what it does without a server."""
    packages = provide_only(["kubernetes"], binaries.resolve(NEWEST, Progress()), Progress())
    return packages["kubernetes"].root / "bin/kubectl"


@pytest.fixture(scope="session")
def kubectl_reads(kubectl):
    """Gives the objects that kubectl finds in some bytes, or None if it refuses them."""
    command = [kubectl, "patch", "--local", "-f-", "--type=json", "-p[]", "-ojsonpath={@}{'\\n'}"]

    def read(content):
        result = subprocess.run(command, input=content, capture_output=True)
        return None if result.returncode else [json.loads(line) for line in result.stdout.splitlines()]

    return read
