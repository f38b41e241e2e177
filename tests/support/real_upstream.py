"""Upstream's layout on a local server, with the real programs that the other sources and this host have.

`python -m support.real_upstream VERSION` serves it until its input ends, after a line of JSON on how to use it.
"""

import json
import shutil
import sys
from pathlib import Path

from anykube.binaries.packages import pins_for
from anykube.binaries.supply import provide_only
from anykube.progress import Progress
from anykube.settings import architecture, cache_dir
from anykube.versions import Version
from support.upstream_server import UpstreamServer

# The digest of upstream's busybox is pinned, and this one is Debian's.
_WITH_ANOTHER_BUSYBOX = """
import runpy, sys
from anykube.binaries.packages import RECIPES
RECIPES["busybox"].upstream.digests.update(dict.fromkeys(("amd64", "arm64"), sys.argv.pop(1)))
runpy.run_module("anykube", run_name="__main__")
"""


def publish(server, version):
    """Returns the command that stands for `anykube`."""
    names = ("kubernetes", "etcd", "containerd", "runc", "cni", "coredns", "busybox", "iptables", "slirp4netns")
    roots = {name: package.root for name, package in provide_only(names, version, Progress()).items()}
    real = {path.name: path.read_bytes() for root in roots.values() for path in (root / "bin").iterdir()}
    for name, package in {
        "xtables-nft-multi": "iptables",
        "conntrack": "iptables",
        "slirp4netns": "slirp4netns",
    }.items():
        real[name] = f'#!/bin/sh\nexec "{roots[package]}/bin/${{0##*/}}" "$@"\n'.encode()
    hosts = {name: Path(shutil.which(name)).read_bytes() for name in ("find", "nsenter", "losetup", "blkid", "ip")}
    server.real = real | hosts | {"coreutils": real["busybox"]}
    server.publish(str(version))
    server.publish_helpers({name: pin.version for name, pin in pins_for(version).items()})
    return [sys.executable, "-c", _WITH_ANOTHER_BUSYBOX, server.publish_busybox(real["busybox"])]


def config():
    """Some of the programs need libraries in the user's cache."""
    mount = {"hostPath": str(cache_dir()), "containerPath": str(cache_dir()), "readOnly": True}
    return json.dumps({"apiVersion": "kind.x-k8s.io/v1alpha4", "kind": "Cluster", "nodes": [{"extraMounts": [mount]}]})


if __name__ == "__main__":
    with UpstreamServer(architecture()).serving() as served:
        command = publish(served, Version.parse(sys.argv[1]))
        print(json.dumps({"anykube": command, "variables": served.variables, "config": config()}), flush=True)
        sys.stdin.read()
