"""containerd 2, on one node that has all the settings in which it differs from containerd 1.

The shared checks, pulls from registries, an overlay as the state directory and an NRI plugin run on it as `slow` cases
of the tests that cover them on containerd 1.
"""

import tomllib

import pytest

from anykube import Cluster, Progress
from support.clusters import NEWEST, eventually, first_pod_reaches_a_service, get, pod, run_pod

FOR_VERSION_2 = """
oom_scor = 1
[plugins."io.containerd.grpc.v1.cri"]
max_container_log_line_size = 500
sandbox_imag = "pause"
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "native"
[plugins."io.containerd.nri.v2.nri"]
disable = false
"""
FOR_VERSION_3 = """
version = 3
[plugins."io.containerd.cri.v1.runtime"]
enable_unprivileged_ports = false
[plugins."io.containerd.cri.v1.images".registry.mirrors."quay.example"]
endpoint = ["http://mirror.example"]
"""


class Warnings(Progress):
    def __init__(self):
        self.seen = []

    def warn(self, message):
        self.seen.append(message)


@pytest.fixture(scope="module", params=[3, pytest.param(2, marks=pytest.mark.slow)], ids="config-{}".format)
def config_version(request):
    return request.param


@pytest.fixture(scope="module")
def cluster(config_version):
    patches, warnings = [FOR_VERSION_2, FOR_VERSION_3][: config_version - 1], Warnings()
    config = {"containerd": "2", "runtimeMode": "nri", "containerdConfigPatches": patches}
    config["controlPlane"] = "pods" if config_version == 2 else "processes"
    with Cluster.create(kubernetes=NEWEST, config=config, progress=warnings) as cluster:
        cluster.warnings = warnings.seen
        yield cluster


def test_pods_run_on_it_with_the_native_snapshotter_and_nri(cluster):
    (node,) = cluster.nodes
    assert get(cluster, "node", node.name)["status"]["nodeInfo"]["containerRuntimeVersion"].startswith(
        "containerd://2."
    )
    first_pod_reaches_a_service(cluster, "caller")
    assert "Active" in node.exec("ctr", "-n", "k8s.io", "snapshots", "--snapshotter=native", "list")
    node.exec("test", "-S", "/run/nri/nri.sock")


def test_patches_of_both_versions_take_effect(cluster, config_version):
    (node,) = cluster.nodes
    assert tomllib.loads(node.exec("cat", "/etc/containerd/config.toml"))["version"] == config_version
    lowest_port = run_pod(cluster, pod("patched", "cat /proc/sys/net/ipv4/ip_unprivileged_port_start; seq -s '' 300"))
    assert lowest_port.split()[0] == ("1024" if config_version == 3 else "0")
    assert " stdout P 123456789" in node.exec("sh", "-c", "cat /var/log/pods/default_patched_*/main/0.log")


def test_what_it_does_not_know_is_named(cluster, config_version):
    plugin = "io.containerd.cri.v1.runtime" if config_version == 3 else "io.containerd.grpc.v1.cri"
    assert [warning for warning in cluster.warnings if warning.startswith("containerd")] == [
        f"containerd has no setting {setting}, so it has no effect"
        for setting in ('plugins."io.containerd.nri.v2.nri"', "oom_scor", f'plugins."{plugin}".sandbox_imag')
    ]


def test_a_tag_loaded_again_is_replaced_and_the_old_image_freed(cluster, tmp_path):
    (node,) = cluster.nodes
    program, digests = tmp_path / "program", []
    for edition, policy in (("first", "Never"), ("second", "Always"), ("third", "Never")):
        program.write_text(f"#!/bin/sh\necho {edition}\n")
        program.chmod(0o755)
        image = cluster.load_binary(program, tag="reloaded:dev")
        assert run_pod(cluster, pod(edition, container={"image": image, "imagePullPolicy": policy})) == f"{edition}\n"
        digests.append(node.exec("ctr", "-n", "k8s.io", "images", "list", f"name=={image}").splitlines()[1].split()[2])

    def kept():
        content = node.exec("ctr", "-n", "k8s.io", "content", "list", "--quiet")
        return [digest for digest in digests if digest in content]

    eventually(lambda: kept() == digests[-1:], timeout=20)
