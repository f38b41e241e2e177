"""Snapshots of real clusters, and pausing one."""

import json
import shutil
import stat
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from anykube import Cluster, ClusterError, InputError, Snapshot, settings
from support import customers
from support.clusters import (
    NEWEST,
    anykube,
    eventually,
    first_pod_reaches_a_service,
    get,
    pod,
    read_until,
    run_pod,
    running,
)

pytestmark = pytest.mark.cluster


def listed():
    return {row["name"]: row for row in json.loads(anykube("snapshot", "list", "--format=json").stdout)}


def config_maps(cluster):
    return {each["metadata"]["name"] for each in get(cluster, "configmaps")["items"]} - {"kube-root-ca.crt"}


def prepare(cluster):
    """Gives it an object, a volume, an image and a node's file, and returns the volume's digest."""
    cluster.kubectl("create", "configmap", "before")
    cluster.load_binary(shutil.which("true"), tag="mine:1")
    cluster.nodes[-1].exec("sh", "-c", "echo before >/etc/mine")
    return customers.keep_data(cluster)


def has_all(cluster, data):
    assert get(cluster, "deployment", "keeper")["status"]["readyReplicas"] == 1
    assert cluster.kubectl("exec", "deployment/keeper", "--", "sha256sum", "/data/file") == data
    assert config_maps(cluster) == {"before"}
    assert cluster.nodes[-1].exec("cat", "/etc/mine") == "before\n"
    run_pod(cluster, pod("mine", container={"image": "mine:1"}))
    first_pod_reaches_a_service(cluster)


@pytest.fixture(scope="module")
def saved():
    with Cluster.create("original", kubernetes=NEWEST, workers=1) as cluster:
        data = prepare(cluster)
        containers = customers.containers_of(cluster)
        anykube("snapshot", "save", "prepared", "-n", cluster.name)
        assert customers.containers_of(cluster) == containers
        yield cluster, data
    for each in Snapshot.all():
        each.delete()


def test_it_is_listed_private_and_not_replaced_by_accident(saved):
    cluster, _ = saved
    assert (listed()["prepared"]["kubernetes"], listed()["prepared"]["nodes"]) == (cluster.kubernetes, 2)
    assert stat.S_IMODE((settings.state_dir() / "snapshots/prepared").stat().st_mode) == 0o700
    assert "--replace" in anykube("snapshot", "save", "prepared", "-n", cluster.name, status=2).stderr
    assert "cannot name" in anykube("snapshot", "save", "../out", "-n", cluster.name, status=2).stderr
    assert "prepared" in anykube("create", "cluster", "--snapshot", "other", status=2).stderr
    assert "--workers" in anykube("create", "cluster", "--snapshot", "prepared", "--workers=2", status=2).stderr


def test_a_pause_restarts_nothing(saved):
    cluster, data = saved
    containers = customers.containers_of(cluster)
    processes = cluster.nodes[0].exec("pidof", "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
    anykube("pause", "cluster", "-n", cluster.name)
    assert cluster.paused
    assert "paused" in anykube("get", "clusters").stdout
    with pytest.raises(ClusterError, match="resume"):
        cluster.kubectl("get", "nodes")
    # The pause has to outlast a leader's lease.
    time.sleep(16)
    anykube("resume", "cluster", "-n", cluster.name)
    assert customers.kept_data(cluster) == data
    first_pod_reaches_a_service(cluster, "resumed")
    cluster.kubectl("delete", "pod", "resumed")
    assert customers.containers_of(cluster) == containers
    assert processes == cluster.nodes[0].exec(
        "pidof", "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"
    )


def test_two_clusters_start_from_it_at_once_and_go_their_own_ways(saved):
    original, data = saved
    with ThreadPoolExecutor() as pool:
        one, two = pool.map(lambda name: Cluster.create(name, snapshot="prepared"), ("one", "two"))
    with one, two:
        has_all(one, data)
        one.kubectl("create", "configmap", "own")
        one.kubectl("exec", "deployment/keeper", "--", "sh", "-c", "echo more >>/data/file")
        has_all(two, data)
        assert customers.kept_data(original) == data
        worker = one.add_node()
        run_pod(one, pod("on-a-new-node", node=worker, container={"image": "mine:1"}))


def test_a_damaged_one_is_refused_before_the_cluster_is_touched(saved):
    cluster, _ = saved
    with running("anykube", "snapshot", "save", "hurt", "-n", cluster.name, stderr=subprocess.PIPE) as saving:
        read_until(saving.stderr, "Saving")
    cluster.stop()
    cluster.save_snapshot("hurt", replace=True)
    cluster.start()
    assert [path.name for path in sorted((settings.state_dir() / "snapshots").iterdir())] == ["hurt", "prepared"]
    with (settings.state_dir() / "snapshots/hurt/own/keys/ca.crt").open("r+b") as file:
        file.write(b"?")
    containers = customers.containers_of(cluster)
    assert "ca.crt has changed" in anykube("snapshot", "restore", "hurt", "-n", cluster.name, status=2).stderr
    with pytest.raises(InputError, match="damaged"):
        Cluster.create("never", snapshot="hurt")
    assert customers.containers_of(cluster) == containers
    assert "never" not in [each.name for each in Cluster.all()]
    anykube("snapshot", "delete", "hurt")
    assert list(listed()) == ["prepared"]


def test_a_restore_undoes_everything_and_a_watch_from_before_is_told(saved):
    cluster, data = saved
    cluster.kubectl("delete", "configmap", "before")
    cluster.kubectl("create", "configmap", "after")
    cluster.kubectl("exec", "deployment/keeper", "--", "sh", "-c", "echo more >>/data/file")
    cluster.nodes[-1].exec("sh", "-c", "echo after >/etc/mine")
    cluster.add_node()
    seen = get(cluster, "configmap", "after")["metadata"]["resourceVersion"]
    anykube("snapshot", "restore", "prepared", "-n", cluster.name)
    assert len(cluster.nodes) == len(get(cluster, "nodes")["items"]) == 2
    has_all(cluster, data)
    watch = f"/api/v1/configmaps?watch=1&timeoutSeconds=5&resourceVersion={seen}"
    assert json.loads(cluster.kubectl("get", "--raw", watch))["object"]["reason"] == "Expired"


def test_a_cell_starts_from_it(saved, tmp_path):
    _, data = saved
    command = ["kubectl", "exec", "deployment/keeper", "--", "sha256sum", "/data/file"]
    assert data in anykube("test", "--snapshot", "prepared", "--report-dir", tmp_path, "--", *command).stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("minor", "config"),
    [
        ("1.22", {"simulatedNodes": [{"replicas": 3}]}),
        (NEWEST, {"controlPlane": "pods"}),
        (NEWEST, {"nodes": [{"role": "control-plane"}] * 3}),
    ],
)
def test_other_clusters_are_saved_paused_and_restored_too(state, minor, config):
    with Cluster.create(kubernetes=minor, config=config) as cluster:
        data = prepare(cluster)
        containers = customers.containers_of(cluster)
        cluster.pause()
        snapshot = cluster.save_snapshot("other")
        time.sleep(60)  # Longer than a node may be silent.
        cluster.resume()
        assert "NotReady" not in cluster.kubectl("get", "nodes")
        cluster.kubectl("delete", "configmap", "before")
        assert customers.containers_of(cluster) == containers
        assert not get(cluster, "events", "-A", "--field-selector=reason=NodeNotReady,source=node-controller")["items"]
        cluster.restore_snapshot("other")
        has_all(cluster, data)
    with Cluster.create("copy", snapshot="other") as copy:
        snapshot.delete()
        has_all(copy, data)
        copy.stop()
        copy.start()
        eventually(lambda: customers.kept_data(copy) == data)
