"""The fast start's shortcuts leave a cluster as it would have been without them."""

import secrets

import pytest

from anykube import Cluster, Progress
from support.clusters import NEWEST, OLDEST, eventually, first_pod_reaches_a_service, get, pod, run_pod

pytestmark = pytest.mark.cluster

KINDS = "clusterroles,clusterrolebindings,roles,rolebindings"


class Timeline(Progress):
    def __init__(self):
        self.reached = []

    def milestone(self, reached):
        self.reached.append(reached)


def roles_of(cluster):
    listed = get(cluster, KINDS, "--all-namespaces", "--selector=kubernetes.io/bootstrapping")["items"]
    return {(role["kind"], role["metadata"].get("namespace"), role["metadata"]["name"]): role for role in listed}


def content(roles):
    def of(role):
        rules = sorted(map(str, role.get("rules") or ()))
        return role | {"rules": rules, "metadata": [role["metadata"].get(each) for each in ("labels", "annotations")]}

    return {key: of(role) for key, role in roles.items()}


def stamps(roles, name):
    return {role["metadata"][name] for role in roles.values()}


@pytest.mark.parametrize("minor", [NEWEST, *(pytest.param(each, marks=pytest.mark.slow) for each in (OLDEST, "1.22"))])
def test_filled_roles_are_the_servers_own_and_as_new(minor):
    # With a flag that no earlier cluster had, the first one has nothing to fill in.
    patch = (
        f"kind: ClusterConfiguration\napiServer: {{extraArgs: {{event-ttl: {3600_000 + secrets.randbelow(10**6)}ms}}}}"
    )
    config, first, second = {"kubeadmConfigPatches": [patch]}, Timeline(), Timeline()
    with Cluster.create(kubernetes=minor, config=config, progress=first) as written:
        # As if it had been kept after a failed start, and then used.
        written.kubectl("create", "priorityclass", "of-the-user", "--value=1")
        written._state.update(initialized=False)
        written.add_node()
        with Cluster.create(kubernetes=minor, config=config, progress=second) as filled:
            assert "etcd has the default roles" in set(second.reached) - set(first.reached)
            assert "of-the-user" not in filled.kubectl("get", "priorityclasses")
            # Some are aggregated by a controller.
            eventually(lambda: content(roles_of(filled)) == content(roles_of(written)))
            old, new = roles_of(written), roles_of(filled)
    assert len(stamps(new, "uid") - stamps(old, "uid")) == len(stamps(new, "resourceVersion")) == len(old) > 90
    assert min(stamps(new, "creationTimestamp")) > min(stamps(old, "creationTimestamp"))


@pytest.mark.slow
def test_it_can_be_switched_off(monkeypatch):
    monkeypatch.setenv("ANYKUBE_FAST_START", "off")
    timeline = Timeline()
    with Cluster.create(kubernetes=NEWEST, progress=timeline) as cluster:
        assert not {"etcd has the default roles", "the first pod is made"} & set(timeline.reached)
        (dns,) = get(cluster, "pods", "--namespace=kube-system")["items"]
        assert not any("hostPath" in volume for volume in dns["spec"]["volumes"])
        first_pod_reaches_a_service(cluster)


@pytest.mark.parametrize("containerd", ["1.7", pytest.param("2", marks=pytest.mark.slow)])
def test_static_pods_leave_no_trace_of_it_and_their_images_are_whole(containerd):
    config = {
        "controlPlane": "pods",
        "containerd": containerd,
        "nodes": [{"role": "control-plane"}, {"role": "worker"}],
    }
    with Cluster.create(kubernetes=NEWEST, config=config) as cluster:
        assert "-A PREROUTING -d" not in cluster.nodes[0].exec("iptables-save", "-t", "nat")
        assert "fast-start" not in cluster.kubectl("get", KINDS, "--all-namespaces")
        pods = get(cluster, "pods", "--namespace=kube-system")["items"]
        assert not any(
            status["restartCount"] for each in pods for status in each["status"].get("containerStatuses", ())
        )
        # The control plane has it unpacked, and the worker has to pull it.
        container = {"image": f"anykube.local/kube-scheduler:{cluster.kubernetes}", "args": ["--version"]}
        for node in cluster.nodes:
            assert cluster.kubernetes in run_pod(cluster, pod(node.name, container=container, nodeName=node.name))
