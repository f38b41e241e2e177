"""Upgrading running clusters."""

import json
import random
import signal
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest

from anykube import Cluster, CommandError, InputError
from anykube.cluster import ManagedCluster
from support import customers
from support.clusters import anykube, apply, first_pod_reaches_a_service, get, manifest, read_until, running

pytestmark = pytest.mark.cluster


def minor_of(version):
    return ".".join(version.removeprefix("v").split(".")[:2])


def minors_of(cluster):
    """What the API server and each kubelet say of themselves."""
    nodes = get(cluster, "nodes")["items"]
    versions = {node["metadata"]["name"]: node["status"]["nodeInfo"]["kubeletVersion"] for node in nodes}
    versions["api"] = json.loads(cluster.kubectl("get", "--raw=/version"))["gitVersion"]
    return {name.removeprefix(f"{cluster.name}-"): minor_of(version) for name, version in versions.items()}


def running_minors(cluster):
    """What the programs that run say, whatever is installed beside them."""
    script = "for pid in $(pidof kube-apiserver kube-controller-manager kube-scheduler kubelet kube-proxy); do"
    script += " /proc/$pid/exe --version; done"
    nodes = [node for node in cluster.nodes if node.role in ("control-plane", "worker")]
    return {minor_of(line.split()[-1]) for node in nodes for line in node.exec("sh", "-ec", script).splitlines()}


def cordoned(cluster):
    return [node["metadata"]["name"] for node in get(cluster, "nodes")["items"] if node["spec"].get("unschedulable")]


@pytest.fixture(scope="module")
def cluster():
    """The tests that take it move it on, in their order."""
    config = {
        "nodes": [{"role": "control-plane"}, {"role": "worker", "replicas": 2}],
        "simulatedNodes": [{"replicas": 1}],
    }
    with Cluster.create("moving", kubernetes="1.23", config=config) as made:
        yield made


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["cluster", "1.22"], "cannot go back to v1.22"),
        (["cluster", "1.29", "--control-plane-only"], "Upgrade it first"),
        (["cluster", "1.29"], "leads through 1.26"),
        (["node", "worker", "-k", "1.24"], "newer"),
        (["node", "control-plane"], "moves with the control plane"),
    ],
)
def test_a_refusal_changes_nothing(cluster, arguments, complaint):
    record = ManagedCluster.of(cluster).directory / "cluster.json"
    before = record.read_text()
    assert complaint in anykube("upgrade", *arguments, "-n", cluster.name, status=2).stderr
    assert record.read_text() == before


def test_a_dry_run_names_the_steps_and_the_users_of_what_goes(cluster):
    job = {"spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}}}}
    spec = {"schedule": "0 0 1 1 *", "suspend": True, "jobTemplate": job}
    apply(cluster, manifest("CronJob", "yearly", "batch/v1beta1", spec=spec))
    result = anykube("upgrade", "cluster", "1.25", "-n", cluster.name, "--dry-run")
    assert [minor_of(line) for line in result.stdout.split()] == ["1.24", "1.25"]
    (warning,) = (line for line in result.stderr.splitlines() if "CronJob" in line)
    assert all(each in warning for each in ("1.25 drops", "batch/v1beta1", "default/yearly", "kubectl"))
    assert set(minors_of(cluster).values()) == {"1.23"}


def test_it_goes_through_skew_and_a_blocked_drain_without_an_outage(cluster):
    data = customers.keep_data(cluster)
    customers.serve_and_ask(cluster)
    anykube("upgrade", "cluster", "1.24", "--control-plane-only", "-n", cluster.name)
    skewed = {"api": "1.24", "control-plane": "1.24", "simulated-1": "1.24", "worker": "1.23", "worker2": "1.23"}
    assert minors_of(cluster) == skewed

    apply(cluster, customers.budget("never", "keeper", minAvailable=1))
    node = get(cluster, "pods", "-l", "app=keeper")["items"][0]["spec"]["nodeName"].removeprefix("moving-")
    blocked = anykube("upgrade", "node", node, "-n", cluster.name, "--drain-timeout=2s", status=3)
    assert "disruption budget never" in blocked.stderr
    assert not cordoned(cluster)
    cluster.kubectl("delete", "pdb", "never")
    cluster.node(node).upgrade()
    assert minors_of(cluster) == skewed | {node: "1.24"}

    command = ["upgrade", "cluster", "1.25", "-n", cluster.name]
    before, _ = customers.requests_so_far(cluster)
    with running("anykube", *command, stderr=subprocess.PIPE) as upgrade:
        read_until(upgrade.stderr, "Draining")
        upgrade.send_signal(signal.SIGKILL)
    anykube(*command)

    assert set(minors_of(cluster).values()) == running_minors(cluster) == {"1.25"}
    assert minor_of(cluster.kubernetes) == "1.25"
    assert not cordoned(cluster)
    answered, failed = customers.requests_so_far(cluster)
    assert answered > before
    assert not failed
    assert customers.kept_data(cluster) == data
    assert get(cluster, "cronjob", "yearly")["apiVersion"] == "batch/v1"
    assert "already" in anykube(*command).stderr


def test_a_node_may_join_on_an_older_version_and_all_outlasts_a_restart(cluster):
    with pytest.raises(InputError, match="too far behind"):
        cluster.add_node(kubernetes="1.22")
    anykube("add", "node", "-k", "1.24", "-n", cluster.name)
    versions = minors_of(cluster)
    assert versions["worker3"] == minor_of(cluster.node("worker3").kubernetes) == "1.24"
    cluster.stop()
    cluster.start()
    assert minors_of(cluster) == versions
    first_pod_reaches_a_service(cluster)


def test_a_gate_that_the_target_lacks_is_refused(state):
    with Cluster.create(kubernetes="1.32", config={"featureGates": {"PDBUnhealthyPodEvictionPolicy": True}}) as made:
        with pytest.raises(InputError, match="PDBUnhealthyPodEvictionPolicy"):
            made.upgrade("1.34")
        assert running_minors(made) == {"1.32"}


@pytest.mark.parametrize("control_plane", ["processes", pytest.param("pods", marks=pytest.mark.slow)])
def test_a_cell_upgrades_its_cluster_and_its_report_has_both_versions(state, tmp_path, control_plane):
    (tmp_path / "pods.yaml").write_text(f"apiVersion: anykube/v1\nkind: Cluster\ncontrolPlane: {control_plane}\n")
    script = "anykube upgrade cluster 1.34 && kubectl version && kubectl get pods -A -o jsonpath={..image}"
    options = ["-k", "1.33", "--config", tmp_path / "pods.yaml", "--report-dir", tmp_path / "report"]
    output = anykube("test", *options, "--", "sh", "-c", script).stdout
    assert all(each in output for each in ("Client Version: v1.34", "Server Version: v1.34"))
    assert ("kube-proxy:v1.34" in output) == (control_plane == "pods")
    assert ":v1.33" not in output
    for name in ("summary.md", "index.html"):
        assert all(each in (tmp_path / "report" / name).read_text() for each in ("v1.33.", "v1.34."))


@contextmanager
def asking_the_api(cluster):
    """Gives the outcome of each request, which grows while the block lasts."""
    outcomes, done = [], threading.Event()

    def ask():
        while not done.wait(0.2):
            try:
                outcomes.append(cluster.kubectl("get", "namespace", "default", "-o", "name").strip())
            except CommandError as error:
                outcomes.append(str(error))

    (thread := threading.Thread(target=ask)).start()
    try:
        yield outcomes
    finally:
        done.set()
        thread.join()


@pytest.mark.slow
@pytest.mark.parametrize(("first", "last"), [("1.29", "1.34"), ("1.22", "1.25")])
def test_no_request_fails_over_several_minors(state, first, last):
    with Cluster.create(kubernetes=first, workers=2) as cluster:
        data = customers.keep_data(cluster)
        customers.serve_and_ask(cluster)
        steps = cluster.upgrade(last)
        assert len(steps) == int(last[2:]) - int(first[2:])
        assert set(minors_of(cluster).values()) == running_minors(cluster) == {last}
        answered, failed = customers.requests_so_far(cluster)
        print(f"{answered} requests")
        assert answered > 20 * len(steps)
        assert not failed
        assert customers.kept_data(cluster) == data


@pytest.mark.slow
@pytest.mark.parametrize("control_plane", ["processes", "pods"])
def test_the_api_of_three_control_planes_answers_throughout(state, control_plane):
    config = {"controlPlane": control_plane, "nodes": [{"role": "control-plane"}] * 3 + [{"role": "worker"}]}
    with Cluster.create(kubernetes="1.33", config=config) as cluster:
        with asking_the_api(cluster) as outcomes:
            cluster.upgrade("1.34")
        print(f"{len(outcomes)} requests")
        assert set(outcomes) == {"namespace/default"}
        assert set(minors_of(cluster).values()) == running_minors(cluster) == {"1.34"}
        first_pod_reaches_a_service(cluster)


@pytest.mark.slow
def test_20_kills_of_upgrades_all_recover(state):
    chance = random.Random(19)
    with Cluster.create(kubernetes="1.29", workers=1) as cluster:
        data = customers.keep_data(cluster)
        for target in ("1.30", "1.31", "1.32", "1.33", "1.34"):
            command = ["upgrade", "cluster", target, "-n", cluster.name]
            # Each run is killed in another part, at a moment that the seed picks.
            for part, most in (("the control plane", 1), ("the control plane", 3), ("Draining", 0.5), ("kubelet", 0.5)):
                with running("anykube", *command, stderr=subprocess.PIPE) as upgrade:
                    read_until(upgrade.stderr, part)
                    time.sleep(chance.uniform(0, most))
                    upgrade.kill()
                    assert upgrade.wait() == -signal.SIGKILL
            anykube(*command)
            assert set(minors_of(cluster).values()) == running_minors(cluster) == {target}
            assert not cordoned(cluster)
            assert customers.kept_data(cluster) == data
        first_pod_reaches_a_service(cluster)
