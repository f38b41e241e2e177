"""Simulated nodes beside real ones, and `bench schedule` on them. kwok is the real one."""

import json
import re
import signal
import subprocess
from collections import Counter

import pytest

from anykube import Cluster, CommandError, InputError
from anykube.bench.results import parse
from anykube.cluster import ManagedCluster
from support import schedulers
from support.clusters import (
    NEWEST,
    OLDEST,
    TOOLBOX,
    anykube,
    apply,
    eventually,
    first_pod_reaches_a_service,
    get,
    manifest,
    pod,
    read_until,
    run_pod,
    running,
    volume_claim,
    volume_pod,
    wait_ready,
)

pytestmark = pytest.mark.cluster

POOL, ZONE = "anykube.io/simulated-pool", "topology.kubernetes.io/zone"
SIMULATED = {"nodeSelector": {"type": "kwok"}, "tolerations": [{"key": "kwok.x-k8s.io/node", "operator": "Exists"}]}
GPUS = {
    "name": "gpu",
    "replicas": 2,
    "resources": {"nvidia.com/gpu": 8},
    "labels": {"a": "b"},
    "taints": ["gpu:NoSchedule"],
}


@pytest.fixture(scope="module")
def cluster():
    config = {"simulatedNodes": [{"replicas": 30, "zones": 3}, GPUS]}
    with Cluster.create("sim", kubernetes=NEWEST, config=config) as made:
        yield made


def nodes_of(cluster, selector=POOL):
    return get(cluster, "nodes", "-l", selector)["items"]


def is_ready(found):
    return any((each["type"], each["status"]) == ("Ready", "True") for each in found["status"].get("conditions", []))


def are_all_schedulable(cluster, count):
    nodes = nodes_of(cluster)
    taints = {taint["key"] for node in nodes for taint in node["spec"]["taints"]}
    return len(nodes) == count and all(map(is_ready, nodes)) and not any("kubernetes.io" in key for key in taints)


def rows_of(cluster):
    rows = json.loads(anykube("get", "nodes", "-n", cluster.name, "--format", "json").stdout)
    return {row["name"]: (row["count"], row["state"]) for row in rows}


def command_of(cluster, component):
    return cluster.nodes[0].exec("pgrep", "-af", f"^(/usr/bin/)?{component} --")


def bench(cluster, *arguments, status=0):
    return anykube("bench", "schedule", "-n", cluster.name, *arguments, status=status)


def test_pools_are_as_the_config_says(cluster):
    assert are_all_schedulable(cluster, 32)
    plain, (gpu, _) = nodes_of(cluster, f"{POOL}=simulated"), nodes_of(cluster, f"{POOL}=gpu,a=b")
    assert Counter(node["metadata"]["labels"][ZONE] for node in plain) == {f"zone-{n}": 10 for n in (1, 2, 3)}
    assert gpu["status"]["allocatable"]["nvidia.com/gpu"] == "8"
    assert [taint["key"] for taint in gpu["spec"]["taints"]] == ["kwok.x-k8s.io/node", "gpu"]
    assert gpu["status"]["nodeInfo"]["kubeletVersion"] == cluster.kubernetes
    assert rows_of(cluster) == {
        "sim-control-plane": (1, "running"),
        "simulated": (30, "running"),
        "gpu": (2, "running"),
    }


def test_a_pod_that_does_not_ask_for_them_runs_on_a_real_node(cluster):
    assert run_pod(cluster, pod("real", "nslookup kubernetes.default.svc.cluster.local"))
    assert get(cluster, "pod", "real")["spec"]["nodeName"] == "sim-control-plane"


def test_pods_get_ready_jobs_complete_and_deleted_pods_go(cluster):
    graceful = pod("graceful", **SIMULATED)
    graceful["spec"]["terminationGracePeriodSeconds"] = 3600
    template = {"spec": pod("job", **SIMULATED, initContainers=[{"name": "first", "image": "none"}])["spec"]}
    apply(cluster, graceful, manifest("Job", "job", "batch/v1", spec={"completions": 2, "template": template}))
    wait_ready(cluster, "graceful")
    assert get(cluster, "pod", "graceful")["status"]["podIP"].startswith("240.")
    cluster.kubectl("wait", "--for=condition=Complete", "job/job", "--timeout=90s")
    cluster.kubectl("delete", "pod", "graceful", "--timeout=90s")


def test_a_pod_waits_for_its_readiness_gate_and_gets_its_volume(cluster):
    gated = volume_pod(
        "gated", None, claim="gated", readinessGates=[{"conditionType": "example.test/open"}], **SIMULATED
    )
    apply(cluster, volume_claim("gated"), gated)
    eventually(lambda: get(cluster, "pod", "gated")["status"]["phase"] == "Running")
    assert not is_ready(get(cluster, "pod", "gated"))
    opened = {"status": {"conditions": [{"type": "example.test/open", "status": "True"}]}}
    cluster.kubectl("patch", "pod", "gated", "--subresource=status", "-p", json.dumps(opened))
    wait_ready(cluster, "gated")


def test_a_stopped_node_is_not_ready_and_neither_are_its_pods(cluster):
    apply(cluster, pod("stranded", nodeName="sim-simulated-7"))
    wait_ready(cluster, "stranded")
    anykube("stop", "node", "simulated-7", "-n", "sim")
    assert not is_ready(get(cluster, "node", "sim-simulated-7"))
    assert not is_ready(get(cluster, "pod", "stranded"))
    assert rows_of(cluster)["simulated"] == (30, "29 running, 1 stopped")
    assert not cluster.node("simulated-7").running
    anykube("start", "node", "simulated-7", "-n", "sim")
    assert are_all_schedulable(cluster, 32)
    wait_ready(cluster, "stranded")


def test_a_kwok_that_restarts_takes_its_nodes_back_at_once(cluster):
    def lease(name):
        return get(cluster, "lease", "-n", "kube-node-lease", name)["metadata"]["uid"]

    simulated, real = lease("sim-simulated-5"), lease("sim-control-plane")
    cluster.nodes[0].exec("systemctl", "restart", "kwok")
    # One that it had taken over after 40 s would be the same object.
    eventually(lambda: lease("sim-simulated-5") != simulated)
    assert lease("sim-control-plane") == real


def test_a_simulated_node_has_no_shell(cluster):
    with pytest.raises(InputError, match="is simulated"):
        cluster.simulated_nodes[0].exec("true")
    assert "is simulated" in anykube("exec", "-n", "sim", "--node", "simulated-1", "--", "true", status=2).stderr


def test_each_workload_is_measured_and_leaves_nothing(cluster, tmp_path):
    template = tmp_path / "gpu.yaml"
    wants_a_gpu = pod("any", container={"resources": {"limits": {"nvidia.com/gpu": 1}}}, tolerations=[{"key": "gpu"}])
    template.write_text(json.dumps(manifest("Deployment", "any", "apps/v1", spec={"template": wants_a_gpu})))
    workloads = ["plain", "spread", "affinity", "preemption"]
    output = bench(cluster, "--pods=16", *(f"--workload={each}" for each in workloads), "--template", template).stdout
    results = parse(output, "output")
    (by_unit,) = results.samples.values()
    assert not results.problems
    assert list(by_unit) == ["pods/s", "p50-sec", "p90-sec", "p99-sec", "cpu-sec/pod", "rss-B"]
    assert list(by_unit["pods/s"]) == [
        f"Schedule/workload={each}/nodes=32/pods=16" for each in (*workloads, "template")
    ]
    assert all(values[0] > 2**20 for values in by_unit["rss-B"].values())
    assert not get(cluster, "pods,priorityclasses", "-A", "-l", "anykube.io/bench")["items"]
    metrics = cluster.nodes[0].exec(
        "curl",
        "-sk",
        "--cert",
        "/etc/kubernetes/pki/apiserver-kubelet-client.crt",
        "--key",
        "/etc/kubernetes/pki/apiserver-kubelet-client.key",
        "https://127.0.0.1:10259/metrics",
    )
    assert int(re.findall(r"^scheduler_preemption_victims_sum (\d+)", metrics, re.MULTILINE)[0]) >= 32

    too_many = bench(cluster, "--pods=17", "--template", template, "--timeout=3s", status=1)
    assert "1 of 17 pods were not bound" in too_many.stderr
    assert "Insufficient nvidia.com/gpu" in too_many.stderr
    assert "--- FAIL: BenchmarkSchedule/workload=template" in too_many.stdout
    assert not get(cluster, "pods", "-A", "-l", "anykube.io/bench")["items"]


def test_pods_that_no_scheduler_takes_fail_the_benchmark(cluster):
    result = bench(cluster, "--pods=2", "--scheduler-name=nobody", "--timeout=1s", status=1)
    assert "no scheduler named nobody" in result.stderr


@pytest.mark.go
def test_a_scheduler_in_a_pod_is_found_and_its_slow_extender_is_measured(cluster, tmp_path):
    schedulers.run_webhook(cluster, tmp_path)
    extender = {"urlPrefix": "http://webhook.default.svc", "filterVerb": "filter", "nodeCacheCapable": True}
    schedulers.run_in_a_pod(cluster, "slow", tmp_path, extenders=[extender])
    result = bench(cluster, "--pods=50", "--scheduler-name=slow")
    assert "The scheduler slow is the pod default/slow-scheduler" in result.stderr
    (by_unit,) = parse(result.stdout, "output").samples.values()
    # The extender takes 20 ms for each pod, however quick the machine is.
    assert 0 < next(iter(by_unit["pods/s"].values()))[0] <= 50
    assert next(iter(by_unit["cpu-sec/pod"].values()))[0] > 0
    cluster.kubectl("delete", "pod", "slow-scheduler")


def test_metrics_server_reports_what_annotations_name_and_no_pod_reaches_kwok(cluster):
    used = pod("used", nodeName="sim-simulated-2")
    used["metadata"]["annotations"] = {"kwok.x-k8s.io/usage-cpu": "500m", "kwok.x-k8s.io/usage-memory": "2Gi"}
    used["spec"]["containers"].append({"name": "second", "image": TOOLBOX})
    apply(cluster, used)
    cluster.add_addon("metrics-server")
    assert "sim-simulated-32" in cluster.kubectl("top", "node", "sim-simulated-32")
    _, cpu, memory = eventually(lambda: cluster.kubectl("top", "pod", "used", "--no-headers")).split()
    assert (int(cpu.removesuffix("m")), memory) == (pytest.approx(500, abs=25), "2048Mi")

    (server,) = get(cluster, "pods", "-n", "kube-system", "-l", "k8s-app=metrics-server")["items"]
    addresses = [server["status"]["podIP"], cluster.nodes[0].address, cluster.node("simulated-2").address, "127.0.0.1"]
    targets = [f"{addresses[0]} 10250", *(f"{address} 10247" for address in addresses)]
    script = "".join(f"if nc -w3 {target} -e true 2>/dev/null; then echo {target}; fi\n" for target in targets)
    assert run_pod(cluster, pod("curious", script, hostNetwork=True)).splitlines() == targets[:1]
    with pytest.raises(CommandError, match="no route to host"):
        cluster.kubectl("logs", "used")


def test_they_survive_a_stop_and_a_start(cluster):
    cluster.kubectl("delete", "deployment", "metrics-server", "-n", "kube-system", "--ignore-not-found")
    cluster.node("simulated-3").stop()
    cluster.kubectl("label", "node", "sim-simulated-4", "mine=yes")
    cluster.stop()
    assert rows_of(cluster)["gpu"] == (2, "stopped")
    cluster.start()
    assert are_all_schedulable(cluster, 32)
    assert len(nodes_of(cluster, "mine=yes")) == 1
    apply(cluster, pod("after", nodeName="sim-simulated-3"))
    wait_ready(cluster, "after")


@pytest.mark.parametrize(
    ("minor", "control_plane"),
    [
        (NEWEST, "processes"),
        *(pytest.param(*each, marks=pytest.mark.slow) for each in ((NEWEST, "pods"), (OLDEST, "processes"))),
    ],
)
def test_a_live_cluster_gains_and_loses_them(state, minor, control_plane):
    with Cluster.create("live", kubernetes=minor, config={"controlPlane": control_plane}) as cluster:
        assert "kwok" not in ManagedCluster.of(cluster).packages
        assert "has no simulated nodes" in bench(cluster, status=2).stderr
        options = ["--simulated", "--count=260", "--label=a=b", "--taint=c=d:NoSchedule", "--cpu=4", "--zone=x"]
        with running("anykube", "add", "node", "-n", "live", *options, stderr=subprocess.PIPE) as adding:
            read_until(adding.stderr, "Adding 260 simulated nodes")
            adding.send_signal(signal.SIGKILL)
        assert anykube("add", "node", "-n", "live", *options).stdout.split() == [
            f"live-simulated-{n + 1}" for n in range(260)
        ]
        assert are_all_schedulable(cluster, 260)
        assert {node["status"]["allocatable"]["cpu"] for node in nodes_of(cluster, f"a=b,{ZONE}=x")} == {"4"}
        assert "--node-monitor-grace-period=120s" in command_of(cluster, "kube-controller-manager")
        assert "--kube-api-qps=5000" in command_of(cluster, "kube-scheduler")
        assert {each["spec"]["nodeName"] for each in get(cluster, "pods", "-A")["items"]} == {"live-control-plane"}

        apply(cluster, pod("doomed", nodeName="live-simulated-1"))
        wait_ready(cluster, "doomed")
        anykube("remove", "node", "simulated-1", "-n", "live")
        assert not get(cluster, "pods")["items"]
        anykube("remove", "node", "--simulated", "--count=250", "-n", "live")
        assert [node.name for node in cluster.simulated_nodes] == [f"live-simulated-{n}" for n in range(2, 11)]
        assert are_all_schedulable(cluster, 9)
        assert "grace-period" not in command_of(cluster, "kube-controller-manager")
        first_pod_reaches_a_service(cluster)
        cluster.add_simulated_nodes(2, pool="plain")
        # Without zones, and with tainted nodes among the domains.
        bench(cluster, "--workload=spread", "--pods=10", "--timeout=10s")

        anykube("add", "node", "-n", "live", "--label=disk=ssd", "--taint=dedicated=db:NoSchedule")
        (worker,) = nodes_of(cluster, "disk=ssd")
        assert worker["spec"]["taints"] == [{"key": "dedicated", "value": "db", "effect": "NoSchedule"}]


def test_one_command_makes_a_cluster_and_results_that_compare_reads(state, tmp_path):
    test = ["test", "-k", NEWEST, "--simulated-nodes=5", "--report-dir", tmp_path / "report", "--"]
    result = anykube(*test, "anykube", "bench", "schedule", "--pods=10")
    results = parse(result.stdout, "output")
    assert not results.problems
    assert [list(each["pods/s"]) for each in results.samples.values()] == [["Schedule/workload=plain/nodes=5/pods=10"]]


@pytest.mark.slow
@pytest.mark.go
@pytest.mark.parametrize("minor", ["1.22", NEWEST])
def test_a_scheduler_in_a_pod_spreads_2000_pods_over_1000_nodes_past_a_webhook(state, tmp_path, minor):
    with Cluster.create(kubernetes=minor, config={"simulatedNodes": [{"replicas": 1000, "zones": 3}]}) as cluster:
        schedulers.run_webhook(cluster, tmp_path)
        schedulers.run_in_a_pod(cluster, "mine", tmp_path)
        labels = {"app": "load"}
        rule = {
            "maxSkew": 1,
            "topologyKey": ZONE,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": labels},
        }
        spec = {
            "schedulerName": "mine",
            "topologySpreadConstraints": [rule],
            "containers": [{"name": "a", "image": "a"}],
        }
        template = {"metadata": {"labels": labels}, "spec": spec | SIMULATED}
        apply(
            cluster,
            manifest(
                "Deployment",
                "load",
                "apps/v1",
                spec={"replicas": 2000, "selector": {"matchLabels": labels}, "template": template},
            ),
        )
        cluster.kubectl("rollout", "status", "deployment/load", "--timeout=10m")
        zones = {node["metadata"]["name"]: node["metadata"]["labels"][ZONE] for node in nodes_of(cluster)}
        pods = get(cluster, "pods", "-l", "app=load,admitted=yes")["items"]
        assert sorted(Counter(zones[each["spec"]["nodeName"]] for each in pods).values()) == [666, 667, 667]
