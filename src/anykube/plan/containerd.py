"""containerd, its image mirror, and the pod network that it sets up."""

import json
from typing import Any

import tomli_w

from anykube.plan import addresses, images, registries
from anykube.plan.context import Context, Host, program
from anykube.plan.model import Component

SOCKET = "/run/containerd/containerd.sock"

_CONFIG = "/etc/containerd/config.toml"
_CNI_PLUGINS = ("bandwidth", "bridge", "host-local", "loopback", "portmap", "ptp")


def plan(context: Context) -> Component:
    files = {
        _CONFIG: tomli_w.dumps(_config(context)),
        **registries.hosts_files(context),
        "/etc/cni/net.d/10-anykube.conflist": json.dumps(_pod_network(context), indent=2) + "\n",
        # Scripts and not links, so that a CNI installer can copy its own plugins over them.
        **{f"/opt/cni/bin/{name}": f'#!/bin/sh\nexec {program("cni", name)} "$@"\n' for name in _CNI_PLUGINS},
    }
    proxies = registries.proxy_environment(context)
    return Component("containerd", program("containerd", "containerd"), {"config": _CONFIG}, files, environment=proxies)


def _config(context: Context) -> dict[str, Any]:
    runc = {"runtime_type": "io.containerd.runc.v2"}
    cri = {
        "sandbox_image": images.PAUSE,
        # Lowering the score takes a capability that neither a user namespace nor most containers have.
        "restrict_oom_score_adj": True,
        "disable_hugetlb_controller": True,
        # Profiles would be loaded into the host's kernel.
        "disable_apparmor": True,
        "cni": {"bin_dir": "/opt/cni/bin", "conf_dir": "/etc/cni/net.d"},
        "registry": {"config_path": registries.HOSTS},
        "containerd": {
            "snapshotter": snapshotter(context.host),
            "default_runtime_name": "runc",
            # Kubernetes' own RuntimeClass tests ask for the second.
            "runtimes": {"runc": runc, "test-handler": runc},
        },
    }
    # Version 2 is read by containerd 1 and 2 alike.
    return {"version": 2, "plugins": {"io.containerd.grpc.v1.cri": cri}}


def snapshotter(host: Host) -> str:
    return "overlayfs" if host.overlay else "native"


def _pod_network(context: Context) -> dict[str, Any]:
    ipam = {
        "type": "host-local",
        # Under /run, so that leases end with the boot, as their pods do.
        "dataDir": "/run/cni-ipam-state",
        "ranges": [[{"subnet": addresses.pod_subnet(context.node)}]],
        "routes": [{"dst": "0.0.0.0/0"}],
    }
    plugins = [{"type": "ptp", "ipam": ipam}, {"type": "portmap", "capabilities": {"portMappings": True}}]
    return {"cniVersion": "0.3.1", "name": "anykube", "plugins": plugins}
