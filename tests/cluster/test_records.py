"""What a release stored opens in every later one. `records` has a real cluster's record of each schema."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from anykube import Cluster, ClusterError
from anykube.cluster import record as records
from anykube.cluster import stored
from anykube.cluster.prepare import plan_here
from anykube.supervisor.directory import ClusterDirectory
from support import host
from support.clusters import (
    NEWEST,
    anykube,
    apply,
    first_pod_reaches_a_service,
    get,
    manifest,
    pod,
    run_pod,
    volume_claim,
    volume_pod,
)

RECORDS = Path(__file__).with_name("records")
RELEASES = {1: "79ac8d7"}
"""The release that wrote each earlier schema."""


def opened(schema, tmp_path):
    directory = ClusterDirectory(tmp_path / f"schema-{schema}")
    directory.path.mkdir(exist_ok=True)
    shutil.copy(RECORDS / f"schema-{schema}.json", directory.record)
    return directory, records.load(directory)


@pytest.mark.parametrize("schema", range(1, stored.SCHEMA + 1))
def test_a_record_of_each_schema_opens_whole(schema, tmp_path):
    _, record = opened(schema, tmp_path)
    plan = plan_here(record.spec, record.host, record.patch_files)
    assert record.data is None
    assert record.ports.keys() == plan.ports.keys()
    assert [port.node_port for port in record.ports.values()] == [6443, 80, 53]
    assert [packages["kubernetes"].version for packages in record.packages.values()] == ["v1.34.3", "v1.30.3"]
    # The same config made each of them.
    _, newest = opened(stored.SCHEMA, tmp_path)
    assert (record.network, record.patch_files) == (newest.network, newest.patch_files)
    # All but the first also have simulated nodes and a taint.
    nodes = tuple(replace(node, taints=()) for node in newest.spec.nodes)
    assert record.spec == (replace(newest.spec, pools=(), nodes=nodes) if schema == 1 else newest.spec)
    assert (list(newest.spec.simulated), str(newest.spec.nodes[1].taints[0])) == ([1, 3], "dedicated=db:NoSchedule")
    assert (record.packages, record.kubeconfigs) == (newest.packages, ["/home/user/.kube/config"])


def test_every_field_of_a_record_is_stored(tmp_path):
    """A field that the stored form lacks would be dropped in silence."""
    directory, record = opened(stored.SCHEMA, tmp_path)
    record.save(directory)
    written = json.loads(directory.record.read_text())
    assert written == json.loads((RECORDS / f"schema-{stored.SCHEMA}.json").read_text())
    assert written == {"schema": stored.SCHEMA, **json.loads(json.dumps(asdict(record)))}


@pytest.mark.slow  # It needs the repository's history.
@pytest.mark.parametrize("release", RELEASES.values())
def test_a_cluster_that_an_earlier_release_made_and_left_running(release, state, tmp_path):
    repository = Path(__file__).parents[2]
    subprocess.run(f"git archive {release} src | tar -x -C {tmp_path}", shell=True, check=True, cwd=repository)

    def earlier(*arguments):
        command = [sys.executable, "-c", "from anykube.cli.main import main; main()", *arguments, "-n", "earlier"]
        subprocess.run(command, check=True, env={**os.environ, "PYTHONPATH": str(tmp_path / "src")})

    earlier("create", "cluster", "-k", NEWEST)
    earlier("load", "binary", shutil.which("echo"), "--tag=echo:old")
    assert json.loads((state / "clusters/earlier/cluster.json").read_text())["schema"] < stored.SCHEMA
    assert anykube("exec", "-n", "earlier", "--", "kind", "get", "clusters").stdout == "earlier\n"
    cluster = Cluster.get("earlier")
    assert cluster.exec("docker", "exec", "earlier-control-plane", "hostname") == "earlier-control-plane\n"
    apply(cluster, manifest("ConfigMap", "kept", data={"key": "value"}), volume_claim("data"))
    run_pod(cluster, volume_pod("writer", "echo kept >/data/file", claim="data"))
    cluster.nodes[0].exec("sh", "-c", "echo '# edited' >>/var/lib/kubelet/config.yaml")
    with pytest.raises(ClusterError, match="started by another release"):
        cluster.add_node()

    anykube("stop", "cluster", "-n", "earlier")
    assert not host.processes("earlier")
    anykube("start", "cluster", "-n", "earlier")
    assert get(cluster, "configmap", "kept")["data"] == {"key": "value"}
    assert run_pod(cluster, volume_pod("reader", "cat /data/file", claim="data")) == "kept\n"
    classes = {each["metadata"]["name"]: each["provisioner"] for each in get(cluster, "storageclasses")["items"]}
    assert classes == dict.fromkeys(("standard", "shared"), "kubernetes.io/host-path")
    apply(cluster, volume_claim("new"))
    run_pod(cluster, volume_pod("new-writer", "touch /data/file", claim="new"))
    cluster.add_addon("load-balancer")
    loaded = {"image": "echo:old", "imagePullPolicy": "Never", "args": ["loaded"]}
    assert run_pod(cluster, pod("loaded", container=loaded)) == "loaded\n"
    assert cluster.nodes[0].read("/var/lib/kubelet/config.yaml").endswith("# edited\n")
    assert "unsafe-no-fsync" not in cluster.nodes[0].read("/etc/anykube/services/etcd")
    first_pod_reaches_a_service(cluster)
    anykube("delete", "cluster", "-n", "earlier")
    assert not host.traces("earlier")

    earlier("create", "cluster", "-k", NEWEST)
    anykube("delete", "cluster", "-n", "earlier")
    assert not host.traces("earlier")
