"""The next cell's cluster starts before its turn."""

import json
import sys

import pytest

from anykube import Cluster
from anykube.cluster import standby
from anykube.config.requests import requested_spec
from anykube.host.capacity import Capacity, capacity, limited
from anykube.progress import Progress
from support.clusters import NEWEST, anykube

CONFIG = "apiVersion: anykube/v1\nkind: Cluster\n"
# Each command sees the next cell's cluster start. The second deletes it, and the third fails.
COMMAND = """
import os, pathlib, sys, time
from anykube import Cluster
from anykube.cluster import ManagedCluster

own, log = os.environ["ANYKUBE_CLUSTER"], pathlib.Path("log")
turn = len(log.read_text().splitlines())
while not (others := [each for each in Cluster.all() if each.name != own and ManagedCluster.of(each).has_been_usable]):
    time.sleep(0.1)
(other,) = others
log.write_text(f"{log.read_text()}{ManagedCluster.find(own).id} {ManagedCluster.of(other).id}\\n")
if turn == 1:
    other.delete()
sys.exit(turn == 2)
"""


def test_a_cell_gets_its_early_cluster_or_a_new_one_and_none_is_left(project, state, tmp_path, monkeypatch):
    monkeypatch.setenv("ANYKUBE_EARLY_START", "on")
    for name in "abcd":
        (project.path / f"{name}.yaml").write_text(CONFIG)
    (project.path / "command.py").write_text(COMMAND)
    (project.path / "log").touch()
    project.matrix(
        f"kubernetes: {NEWEST}\nclusters: [a.yaml, b.yaml, c.yaml, d.yaml]\nfailFast: true\ntimeout: 5m\n"
        f"run: kubectl get nodes && {sys.executable} command.py"
    )
    result = anykube("test", "--format=json", "--report-dir", tmp_path / "report", status=1)
    assert [cell["outcome"] for cell in json.loads(result.stdout)["cells"]] == ["passed", "passed", "failed", "skipped"]
    (_, for_second), (second, for_third), (third, _) = map(str.split, (project.path / "log").read_text().splitlines())
    assert second == for_second
    assert third != for_third
    assert result.stderr.count("the cluster that started early is replaced") == 1
    assert Cluster.all() == []
    assert list(state.glob("clusters/*")) == []


@pytest.mark.parametrize(
    ("more", "is_early"),
    [
        ("", True),
        ("nodes: [{extraPortMappings: [{containerPort: 80}]}]", True),
        ("nodes: [{extraPortMappings: [{containerPort: 80, hostPort: 8080}]}]", False),
        ("hostPorts: [9443]", False),
        ("networking: {apiServerPort: 6443}", False),
        ("nodes: [{extraMounts: [{hostPath: /tmp, containerPath: /shared}]}]", False),
    ],
)
@pytest.mark.root
def test_only_a_cluster_that_shares_nothing_starts_early(tmp_path, more, is_early):
    (tmp_path / "kind.yaml").write_text(CONFIG + more)
    unset = {"workers": 0, "host_ports": (), "addons": (), "simulated_nodes": 0}
    spec = requested_spec(
        Progress(), name="a", default_name="", config=tmp_path / "kind.yaml", kubernetes=NEWEST, **unset
    )
    assert standby.is_self_contained(spec) is is_early


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "max 100000", "memory.max": "max"}, (64, 2**36)),
        ({"cpu.max": "250000 100000", "memory.max": "4294967296"}, (2.5, 2**32)),
        ({"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100000", "memory.limit_in_bytes": str(2**62)}, (64, 2**36)),
        ({"cpu.cfs_quota_us": "200000", "cpu.cfs_period_us": "100000", "memory.limit_in_bytes": "1024"}, (2, 1024)),
    ],
)
def test_a_container_has_only_what_its_cgroups_allow(tmp_path, files, expected):
    for name, content in files.items():
        (tmp_path / name).write_text(f"{content}\n")
    assert limited(Capacity(64, 2**36), [tmp_path / "leaf", tmp_path]) == expected


def test_this_machine_has_a_capacity():
    assert min(capacity()) > 0
