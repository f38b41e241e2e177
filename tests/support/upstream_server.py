"""A loopback server laid out like dl.k8s.io and GitHub's releases and Docker Hub.

Its programs are shell scripts, but for those in `real`.
"""

import hashlib
import io
import json
import tarfile
import threading
from collections import defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KUBERNETES = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy", "kubectl")
CNI = ("ptp", "host-local", "loopback", "portmap", "bridge", "bandwidth")


def program(says: str) -> bytes:
    return f"#!/bin/sh\necho {says}\n".encode()


def tarball(files: dict[str, bytes], *, links: dict[str, str] | None = None, mode: str = "w:gz") -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode, **({"compresslevel": 1} if mode == "w:gz" else {})) as tar:
        for name, target in (links or {}).items():
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            tar.addfile(link)
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o755 if content.startswith(b"#!") else 0o644
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def server_tarball(version: str) -> bytes:
    files = {f"kubernetes/server/bin/{name}": program(f"{name} {version}") for name in (*KUBERNETES, "kubeadm")}
    return tarball(files)


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class UpstreamServer(ThreadingHTTPServer):
    """`faults[path]` lists what the next requests meet: an HTTP status, "cut" or "stall"."""

    request_queue_size = 128

    def __init__(self, arch: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.arch = arch
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files: dict[str, bytes] = {}
        self.faults: dict[str, list[int | str]] = defaultdict(list)
        self.requests: list[str] = []
        self.real: dict[str, bytes] = {}
        self.down = False
        self.stalled = threading.Event()
        self.resume = threading.Event()

    @contextmanager
    def serving(self):
        with self:
            threading.Thread(target=self.serve_forever, args=[0.01]).start()
            try:
                yield self
            finally:
                self.resume.set()
                self.shutdown()

    @property
    def variables(self) -> dict[str, str]:
        """The settings that make this the only source."""
        names = ("KUBERNETES", "KUBERNETES_IMAGES", "GITHUB", "DOCKER_HUB", "GO")
        mirrors = {f"ANYKUBE_MIRROR_{name}": self.url for name in names}
        return {"ANYKUBE_SOURCES": "upstream", "no_proxy": "127.0.0.1", **mirrors}

    def publish_busybox(self, content: bytes) -> str:
        """Returns the layer's SHA-256, which must take the place of the one that is pinned."""
        layer = tarball({"bin/busybox": content})
        self.files[f"/v2/library/busybox/blobs/sha256:{sha256(layer)}"] = layer
        self.files["/token?service=hub&scope=repository%3Alibrary%2Fbusybox%3Apull"] = b'{"token": "anybody"}'
        return sha256(layer)

    def publish_gateway_api(self, version: str, content: bytes) -> str:
        """Returns the file's SHA-256, which must take the place of the one that is pinned."""
        self.files[f"/kubernetes-sigs/gateway-api/releases/download/v{version}/standard-install.yaml"] = content
        return sha256(content)

    def publish_image(self, repository: str, name: str) -> str:
        """Returns the SHA-256 of an index of two images, in each of which a program prints its architecture."""

        def add(collection: str, content: bytes) -> dict[str, str]:
            self.files[f"/v2/{repository}/{collection}/sha256:{sha256(content)}"] = content
            return {"digest": f"sha256:{sha256(content)}"}

        def image(arch: str) -> dict[str, object]:
            layers = [{"digest": "sha256:base"}, add("blobs", tarball({name: program(arch)}))]
            return {**add("manifests", json.dumps({"layers": layers}).encode()), "platform": {"architecture": arch}}

        self.files["/token?service=hub&scope=repository%3Alibrary%2Fbusybox%3Apull"] = b'{"token": "anybody"}'
        index = json.dumps({"manifests": [image("arm64"), image("amd64")]}).encode()
        return add("manifests", index)["digest"].removeprefix("sha256:")

    def path_of(self, version: str, name: str) -> str:
        return f"/release/{version}/bin/linux/{self.arch}/{name}"

    def publish(self, *versions: str) -> None:
        """Releases Kubernetes versions, oldest first."""
        for version in versions:
            for name in (*KUBERNETES, "kubeadm"):
                self.publish_program(version, name, self.real.get(name) or program(f"{name} {version}"))
            self.files["/release/latest.txt"] = version.encode()
            if "-" not in version:
                series = version[1:].rpartition(".")[0]
                self.files["/release/stable.txt"] = self.files[f"/release/stable-{series}.txt"] = version.encode()

    def publish_ci(self, version: str) -> None:
        self.publish_file(f"/ci/{version}/kubernetes-server-linux-{self.arch}.tar.gz", server_tarball(version))
        series = ".".join(version[1:].split(".")[:2])
        self.files["/ci/latest.txt"] = self.files[f"/ci/latest-{series}.txt"] = version.encode()

    def publish_file(self, path: str, content: bytes) -> None:
        self.files[path] = content
        self.files[f"{path}.sha256"] = sha256(content).encode()

    def publish_program(self, version: str, name: str, content: bytes) -> None:
        self.publish_file(self.path_of(version, name), content)

    def publish_helpers(self, versions: dict[str, str]) -> None:
        arch = self.arch
        etcd, containerd, runc, cni, coredns, k3s_root = (
            versions[name] for name in ("etcd", "containerd", "runc", "cni", "coredns", "iptables")
        )

        def programs(*paths: str) -> dict[str, bytes]:
            return {path: self.real.get(path.rpartition("/")[2]) or program(path) for path in paths}

        folder = f"etcd-v{etcd}-linux-{arch}"
        content = tarball(programs(f"{folder}/etcd", f"{folder}/etcdctl", f"{folder}/etcdutl"))
        self._release("etcd-io/etcd", etcd, f"{folder}.tar.gz", content, "SHA256SUMS")
        file = f"containerd-static-{containerd}-linux-{arch}.tar.gz"
        content = tarball(programs("bin/containerd", "bin/containerd-shim-runc-v2", "bin/ctr", "bin/containerd-stress"))
        self._release("containerd/containerd", containerd, file, content, f"{file}.sha256sum")
        self._release("opencontainers/runc", runc, f"runc.{arch}", programs("runc")["runc"], "runc.sha256sum")
        file = f"cni-plugins-linux-{arch}-v{cni}.tgz"
        content = tarball(programs("./LICENSE", "./README.md", *(f"./{name}" for name in CNI)))
        self._release("containernetworking/plugins", cni, file, content, f"{file}.sha256")
        file = f"coredns_{coredns}_linux_{arch}.tgz"
        self._release("coredns/coredns", coredns, file, tarball(programs("coredns")), f"{file}.sha256")
        file = f"crictl-v{versions['crictl']}-linux-{arch}.tar.gz"
        content = tarball(programs("crictl"))
        self._release("kubernetes-sigs/cri-tools", versions["crictl"], file, content, f"{file}.sha256")
        traefik = versions["traefik"]
        file, checksums = f"traefik_v{traefik}_linux_{arch}.tar.gz", f"traefik_v{traefik}_checksums.txt"
        self._release("traefik/traefik", traefik, file, tarball(programs("LICENSE.md", "traefik")), checksums)
        if version := versions.get("kube-router"):
            file, content = f"kube-router_{version}_linux_{arch}.tar.gz", tarball(programs("kube-router", "LICENSE"))
            self._release("cloudnativelabs/kube-router", version, file, content, "checksums.txt")
        tools = (
            "aux/xtables-nft-multi",
            "aux/nft",
            "conntrack",
            "ipset",
            "ip",
            "coreutils",
            "find",
            "losetup",
            "nsenter",
        )
        content = tarball(programs(*(f"./bin/{tool}" for tool in (*tools, "blkid", "slirp4netns"))), mode="w")
        self._release("k3s-io/k3s-root", k3s_root, f"k3s-root-{arch}.tar", content, f"sha256sum-{arch}.txt")

    def _release(self, repository: str, version: str, file: str, content: bytes, checksums: str) -> None:
        folder = f"/{repository}/releases/download/v{version}"
        self.files[f"{folder}/{file}"] = content
        # One list may serve both architectures.
        lines = self.files.get(f"{folder}/{checksums}", b"%064d  another-file" % 0).decode().splitlines()
        lines = [*(line for line in lines if not line.endswith(file)), f"{sha256(content)}  {file}"]
        self.files[f"{folder}/{checksums}"] = "".join(f"{line}\n" for line in lines).encode()


class _Handler(BaseHTTPRequestHandler):
    server: UpstreamServer

    def handle(self) -> None:
        with suppress(ConnectionError):  # One download's failure cancels the others.
            super().handle()

    def do_GET(self) -> None:
        server = self.server
        server.requests.append(self.path)
        if server.down:
            return
        if self.path.startswith("/v2/") and self.headers["Authorization"] != "Bearer anybody":
            self.send_response(401)
            challenge = f'realm="{server.url}/token",service="hub",scope="repository:library/busybox:pull"'
            self.send_header("WWW-Authenticate", f"Bearer {challenge}")
            self.end_headers()
            return
        fault = server.faults[self.path].pop(0) if server.faults[self.path] else None
        content = server.files.get(self.path)
        if isinstance(fault, int) or content is None:
            self.send_error(fault or 404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[:5])
        if fault == "stall":
            server.stalled.set()
            server.resume.wait()
        if fault != "cut":
            self.wfile.write(content[5:])

    def do_HEAD(self) -> None:
        self.send_response(200 if self.path in self.server.files else 404)
        self.end_headers()

    def log_message(self, *_arguments: object) -> None:
        pass
