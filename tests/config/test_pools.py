"""Pools of simulated nodes, from a config to the plan, and the pods of `bench schedule`."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anykube import InputError
from anykube.bench.schedule import workloads
from anykube.config import labels, pools
from anykube.config.loader import load_cluster
from anykube.config.spec import ClusterSpec
from anykube.plan import simulated
from anykube.plan.host import Host
from anykube.plan.planner import plan_cluster
from anykube.progress import Progress

SPEC = ClusterSpec.with_workers("sim", 0).with_version("v1.34.0")
HOST = Host(memory=16 * 2**30, millicores=2000)
WORDS = st.from_regex(r"[a-z]([a-z0-9_.-]{0,8}[a-z0-9])?", fullmatch=True)


def load(tmp_path, text):
    (tmp_path / "c.yaml").write_text(f"apiVersion: anykube/v1\nkind: Cluster\n{text}")
    return load_cluster(tmp_path / "c.yaml", Progress(), default_name="sim")


def test_a_config_gives_pools(tmp_path):
    first, second = load(
        tmp_path,
        """simulatedNodes:
- {replicas: 4, zones: 2}
- name: gpu
  resources: {cpu: 0.5, nvidia.com/gpu: 8}
  labels: {tier: 1}
  taints: [a=b:NoSchedule, {key: c, effect: NoExecute}]
  zones: [x]
""",
    ).pools
    assert (first.name, first.numbers, first.zones) == ("simulated", (1, 2, 3, 4), ("zone-1", "zone-2"))
    assert (second.name, second.numbers, second.zones, second.labels) == ("gpu", (5,), ("x",), {"tier": "1"})
    assert second.resources == {
        "cpu": "0.5",
        "memory": "256Gi",
        "ephemeral-storage": "1Ti",
        "pods": "110",
        "nvidia.com/gpu": "8",
    }
    assert [*map(str, second.taints)] == ["a=b:NoSchedule", "c:NoExecute"]


@pytest.mark.parametrize(
    ("pool", "message"),
    [
        ("{replicas: -1}", "greater than or equal to 0"),
        ("{replicas: 1000000}", "1,000,000 simulated nodes need about .* GiB of memory"),
        ("{resources: {gpu: 1}}", "no resource gpu"),
        ("{resources: {nvidia.com/gpu: 0.5}}", "whole numbers"),
        ("{resources: {memory: lots}}", "not an amount of memory"),
        ("{labels: {node-role.kubernetes.io/control-plane: ''}}", "would draw the cluster's DNS"),
        ("{labels: {type: other}}", "sets the label type"),
        ("{taints: [a]}", "is not a taint"),
        ("{taints: ['a:Sometimes']}", "unknown value"),
        ("{taints: ['kwok.x-k8s.io/node=x:NoSchedule']}", "has the taint"),
        ("{zones: 0}", "cannot have 0 zones"),
        ("{zones: [a, a]}", "name of its own"),
        ("{zones: [a], labels: {topology.kubernetes.io/zone: b}}", "both give"),
        ("{name: Big}", "cannot name a pool"),
    ],
)
def test_a_wrong_pool_is_refused_with_its_line(tmp_path, pool, message):
    with pytest.raises(InputError, match=rf"c\.yaml:4.*{message}"):
        load(tmp_path, f"simulatedNodes:\n- {pool}\n")


def test_a_count_that_the_memory_cannot_hold_is_refused_with_the_figures():
    small = replace(HOST, memory=2 * 2**30)
    with pytest.raises(
        InputError, match=r"5,000 simulated nodes need about \d\.\d GiB of memory, and this machine has 2\.0"
    ):
        plan_cluster(SPEC.with_simulated(5000), small)
    assert plan_cluster(SPEC.with_simulated(pools.most_that_fit(small.memory)), small).addons["kwok"]


def test_a_cluster_without_them_has_nothing_of_kwok():
    plan = plan_cluster(SPEC.with_addons(["metrics-server"]), HOST)
    assert "kwok" not in json.dumps([plan.packages, plan.objects, [each.name for each in plan.nodes[0].components]])


@pytest.mark.parametrize("count", [1, 250, 251, 1000, 1001, 5000, 5001, pools.MOST_SIMULATED])
def test_leases_stay_few_and_well_within_the_grace_period(count):
    flags = {
        name: value
        for component in plan_cluster(SPEC.with_simulated(count), HOST).nodes[0].components
        for name, _, value in (each.partition("=") for each in component.arguments)
    }
    renewal = int(flags["--node-lease-duration-seconds"]) / 4
    assert count / renewal < 110
    assert 4 * renewal <= int(flags.get("--node-monitor-grace-period", "40s").removesuffix("s"))


def test_our_daemon_sets_keep_off_them():
    spec = replace(SPEC, control_plane="pods").with_addons(["network-policy"]).with_simulated(1)
    pods = [
        each["spec"]["template"]["spec"] for each in plan_cluster(spec, HOST).objects if each["kind"] == "DaemonSet"
    ]
    assert [each["affinity"] for each in pods] == [simulated.kept_off(spec)["affinity"]] * 2


@given(st.lists(st.tuples(st.integers(0, 20), st.sampled_from("ab"), st.sets(st.integers(1, 30))), max_size=6))
def test_each_node_keeps_its_number_and_pool_as_others_come_and_go(steps):
    spec = SPEC
    for count, label, gone in steps:
        before = spec.simulated
        spec = spec.with_simulated(count, pools.new_pool(labels={"kind": label}))
        assert sum(len(pool.numbers) for pool in spec.pools) == len(spec.simulated) == len(before) + count
        assert all(spec.simulated[number].name == pool.name for number, pool in before.items())
        spec = spec.without_simulated(gone)
        assert all(spec.simulated_number(spec.simulated_name(number)) == number for number in spec.simulated)
        assert not gone & spec.simulated.keys()
    assert len(spec.pools) <= 2


@given(
    st.builds(
        labels.Taint, WORDS, WORDS | st.just(""), st.sampled_from(["NoSchedule", "NoExecute", "PreferNoSchedule"])
    )
)
def test_a_taint_reads_back_as_it_prints(taint):
    assert labels.parse_taints([str(taint)]) == (taint,)


def test_a_template_keeps_its_own_affinity_and_is_confined_to_simulated_nodes(tmp_path):
    terms = "[{matchExpressions: [{key: a, operator: Exists}]}, {matchExpressions: [{key: b, operator: Exists}]}]"
    affinity = f"{{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: {terms}}}}}}}"
    text = "metadata: {name: x, namespace: team, labels: {a: b}}\r\n"
    text += f"spec: {{containers: [{{name: c}}], affinity: {affinity}}}\r\n"
    (tmp_path / "pod.yaml").write_text(text, encoding="utf-8-sig")
    workload = workloads.from_template(tmp_path / "pod.yaml")
    pod = workloads.finished(workload.make(1, []).pods[0], name="n", run="r", scheduler="mine")
    (required,) = pod["spec"]["affinity"]["nodeAffinity"].values()
    keys = [[each["key"] for each in term["matchExpressions"]] for term in required["nodeSelectorTerms"]]
    assert keys == [["a", pools.POOL_LABEL], ["b", pools.POOL_LABEL]]
    assert (workload.namespace, pod["spec"]["schedulerName"], pod["metadata"]["labels"]["a"]) == ("team", "mine", "b")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind: ConfigMap", "no pod with containers"),
        ("spec: {nodeName: a, containers: [{}]}", "no scheduler would see it"),
        ("spec: {tolerations: 1, containers: [{}]}", "wrong form"),
        ("spec: {affinity: {nodeAffinity: [1]}, containers: [{}]}", "wrong form"),
        ("spec: {containers: [{}]}\n---\na: b", "one YAML document"),
    ],
)
def test_a_wrong_template_is_refused(tmp_path, text, message):
    (tmp_path / "pod.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        workloads.from_template(tmp_path / "pod.yaml")
