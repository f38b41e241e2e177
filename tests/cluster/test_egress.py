"""The way out, with all of anykube in a network namespace beside a registry, a resolver and a web server."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

import support
from anykube import Cluster, CommandError, binaries
from anykube.images.program import build_program_image
from anykube.images.store import ImageStore
from anykube.pki import KeyPair
from anykube.progress import Progress
from anykube.sandbox import linux
from anykube.settings import architecture
from support import real_upstream
from support.clusters import NEWEST, apply, eventually, get, pod, read_until, run_pod, running, wait_ready
from support.upstream_server import UpstreamServer

# Each image as a pod names it, and as the registry stores it.
IMAGES = {
    "direct": ("registry.example.test/library/direct:1", "direct:1"),
    "proxied": ("proxied.example.test/library/proxied:1", "proxied:1"),
    "mirrored": ("unknown.example.test/mirrored:1", "unknown.example.test/mirrored:1"),
    "local": ("localhost:5001/library/local:1", "local:1"),
}


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    version = binaries.resolve(NEWEST, Progress())
    busybox = binaries.provide(version, Progress(), extras=["slirp4netns"])["busybox"].root / "bin/busybox"
    for name, (_, tag) in IMAGES.items():
        (folder / name).write_text(f"#!/bin/sh\necho {name}\n")
        (folder / name).chmod(0o755)
        build_program_image(ImageStore(folder / "images"), folder / name, tag=tag, to=None, files=[], busybox=busybox)
    authority = KeyPair.authority("company")
    pair = authority.issue("registry", hosts=["registry.example.test", "proxied.example.test"])
    (folder / "pair").write_bytes(pair.public + pair.private)
    (folder / "ca").write_bytes(authority.public)
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")} | {
        "SSL_CERT_FILE": str(folder / "ca"),
        "https_proxy": "http://proxy.example.test:80",
        "no_proxy": "registry.example.test",
        "ANYKUBE_REGISTRY_MIRROR": "unknown.example.test=http://registry.example.test:5000",
    }
    del environment["ANYKUBE_EGRESS"]

    with running("unshare", "--net", "--mount", sys.executable, Path(*support.__path__, "outside.py"), folder) as world:
        read_until(world.stdout, "ready")

        @contextmanager
        def create(name, *options, anykube=("anykube",), **settings):
            command = ["nsenter", f"--target={world.pid}", "--net", "--mount", *anykube, "create", "cluster", *options]
            options = ["-n", name, "-k", str(version), "--host-port=5001", "--host-port=81", "--kubeconfig=/dev/null"]
            subprocess.run([*command, *options], env=environment | settings, check=True)
            with Cluster.get(name) as cluster:
                # Its published port is in the other network, so kubectl runs in the node.
                (node,) = cluster.nodes
                near = SimpleNamespace(kubectl=lambda *words, **options: node.exec("kubectl", *words, **options))
                apply(near, pod("client"))
                wait_ready(near, "client")
                near.fetch = lambda url: near.kubectl("exec", "client", "--", "wget", "-T", "5", "-qO-", url)
                yield near

        with Path(f"/proc/{world.pid}/ns/net").open("rb") as network:
            yield SimpleNamespace(create=create, version=version, call=partial(linux.in_network, network.fileno()))


@pytest.fixture(scope="module")
def create(outside):
    return outside.create


class TestOn:
    @pytest.fixture(scope="class", params=["1", pytest.param("2", marks=pytest.mark.slow)], ids="containerd-{}".format)
    @staticmethod
    def cluster(create, request):
        with create("open", ANYKUBE_CONTAINERD=request.param) as cluster:
            yield cluster

    @pytest.mark.parametrize("name", IMAGES)
    def test_a_node_pulls(self, cluster, name):
        assert run_pod(cluster, pod(name, container={"image": IMAGES[name][0]})) == f"{name}\n"

    @pytest.mark.parametrize("host", ["web.example.test", "web", "203.0.113.1"])
    def test_a_pod_fetches_a_page(self, cluster, host):
        assert cluster.fetch(f"http://{host}") == "a page from port 80\n"

    def test_a_pod_resolves_its_nodes_name(self, cluster):
        assert "172.18.0.2" in cluster.kubectl("exec", "client", "--", "nslookup", "-type=A", "open-control-plane.")

    def test_only_named_ports_of_the_hosts_loopback_are_reachable(self, cluster):
        assert cluster.fetch("http://host.anykube.internal:81") == "a page from port 81\n"
        for address in ("host.anykube.internal", "172.19.255.253", "172.19.255.254", "203.0.113.1"):
            with pytest.raises(CommandError, match="wget: "):
                cluster.fetch(f"http://{address}:82")


@pytest.mark.cluster
def test_upstream_alone_gives_a_cluster_whose_pods_reach_the_outside(outside, tmp_path):
    (tmp_path / "config").write_text(real_upstream.config())
    with outside.call(lambda: UpstreamServer(architecture())).serving() as server:
        anykube = real_upstream.publish(server, outside.version)
        settings = server.variables | {"ANYKUBE_CACHE": str(tmp_path / "cache")}
        with outside.create("upstream", f"--config={tmp_path}/config", anykube=anykube, **settings) as cluster:
            assert {root.name.split("@")[2] for root in tmp_path.glob("cache/packages/*/*")} == {"upstream"}
            assert cluster.fetch("http://web.example.test") == "a page from port 80\n"
    shutil.rmtree(tmp_path / "cache")


@pytest.mark.slow
def test_with_egress_off_only_named_ports_are_left(create):
    with create("closed", ANYKUBE_EGRESS="off") as cluster:
        apply(cluster, pod("direct", container={"image": IMAGES["direct"][0]}))
        eventually(lambda: "ErrImagePull" in str(get(cluster, "pod", "direct")["status"]))
        with pytest.raises(CommandError, match="bad address"):
            cluster.fetch("http://web.example.test")
        with pytest.raises(CommandError, match="wget: "):
            cluster.fetch("http://203.0.113.1")
        assert run_pod(cluster, pod("local", container={"image": IMAGES["local"][0]})) == "local\n"
