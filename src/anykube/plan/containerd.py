"""containerd: its config, the pod network that it sets up, and how it reaches images.

A pull asks the cluster's own images first, then any mirrors, and goes through the host's proxy.

The config has version 2, as on a kind node, which containerd 1 and 2 both read. It becomes version 3 only if the user
patches it in that version, which splits the CRI plugin into three.
"""

import json
import re
from copy import deepcopy
from typing import Any
from urllib.parse import urlsplit

import tomli_w

from anykube.binaries.packages import CNI_PLUGINS, CONTAINERD_2_FROM
from anykube.config.spec import Patch
from anykube.errors import InputError
from anykube.plan import images, replacements, substitutes
from anykube.plan.context import Context, installed, program
from anykube.plan.host import Host
from anykube.plan.model import Component, NodePlan, Stage
from anykube.plan.network import HOST_NAME, REGISTRY_PORT
from anykube.plan.patching.patcher import Document, merge

SOCKET = "/run/containerd/containerd.sock"
CONFIG = "/etc/containerd/config.toml"
NRI = "io.containerd.nri.v1.nri"
CRI = "io.containerd.grpc.v1.cri"

_SPLIT_CRI = "io.containerd.cri.v1."
_IMAGES, _RUNTIME = f"{_SPLIT_CRI}images", f"{_SPLIT_CRI}runtime"
_TRANSFER = "io.containerd.transfer.v1.local"
# Where version 3 has the settings of version 2's CRI plugin. All others belong to the runtime plugin.
_OF_SERVER = (
    *("disable_tcp_service", "enable_tls_streaming", "x509_key_pair_streaming"),
    *("stream_server_address", "stream_server_port", "stream_idle_timeout"),
)
_OF_IMAGES = (
    *("registry", "image_decryption", "max_concurrent_downloads"),
    *("image_pull_progress_timeout", "image_pull_with_sync_fs", "stats_collect_period"),
)
_OF_SNAPSHOTS = ("snapshotter", "disable_snapshot_annotations", "discard_unpacked_layers")
_CNI_DIRECTORY = "/opt/cni/bin"
HOSTS = "/etc/containerd/certs.d"
OWN_HOSTS = "/etc/anykube/certs.d"
"""The registry settings of anykube's own pulls, which a config cannot change."""

_PULL = {"capabilities": ["pull", "resolve"]}


def plan(context: Context) -> Component:
    _require_fits(context)
    config = _patched(_config(context), context)
    hosts = hosts_files(context, config["plugins"][_IMAGES if config["version"] == 3 else CRI])
    pod_network = {"/etc/cni/net.d/10-anykube.conflist": json.dumps(_pod_network(context), indent=2) + "\n"}
    files = {
        CONFIG: _as_toml(config),
        **hosts,
        **(pod_network if context.cluster.networking.default_cni else {}),
        # Scripts and not links, so that a CNI installer can copy its own plugins over them.
        **{f"{_CNI_DIRECTORY}/{name}": f'#!/bin/sh\nexec {program("cni", name)} "$@"\n' for name in CNI_PLUGINS},
    }
    proxies = proxy_environment(context)
    return Component(
        "containerd",
        installed("containerd", "containerd"),
        (f"--config={CONFIG}",),
        Stage.BOOTED,
        files,
        environment=proxies,
    )


def _is_containerd_2(context: Context) -> bool:
    chosen = context.cluster.containerd
    return chosen.startswith("2") if chosen else context.minor >= CONTAINERD_2_FROM


def _require_fits(context: Context) -> None:
    refusal = f"containerd {context.cluster.containerd} cannot run under Kubernetes {context.version}"
    choice = "with `containerd` in the config or ANYKUBE_CONTAINERD"
    if _is_containerd_2(context) and context.minor < 23:
        raise InputError(
            f"{refusal}: before 1.23, kubelet speaks only CRI v1alpha2, which containerd 2 has dropped",
            remedy=f"Choose containerd 1.7 {choice}, or a newer Kubernetes.",
        )
    if not _is_containerd_2(context) and context.minor >= 38:
        raise InputError(
            f"{refusal}: from 1.38, kubelet asks the runtime for its cgroup driver, which only containerd 2 tells",
            remedy=f"Choose containerd 2 {choice}, or an older Kubernetes.",
        )


def _config(context: Context) -> dict[str, Any]:
    runc = {"runtime_type": "io.containerd.runc.v2"}
    if context.node.substitutes:
        runc["base_runtime_spec"] = substitutes.BASE_SPEC
    cri = {
        "sandbox_image": images.PAUSE,
        # Lowering the score takes a capability that neither a user namespace nor most containers have.
        "restrict_oom_score_adj": True,
        "disable_hugetlb_controller": True,
        # Profiles would be loaded into the host's kernel.
        "disable_apparmor": True,
        "cni": {"bin_dir": _CNI_DIRECTORY, "conf_dir": "/etc/cni/net.d"},
        "registry": {"config_path": HOSTS},
        "containerd": {
            "snapshotter": snapshotter(context.host),
            "default_runtime_name": "runc",
            # Kubernetes' own RuntimeClass tests ask for the second.
            "runtimes": {"runc": dict(runc), "test-handler": dict(runc)},
        },
    }
    # Said either way, since containerd 2 has it on by default.
    nri = {"disable": context.cluster.runtime_mode != "nri"}
    return {"version": 2, "plugins": {CRI: cri, NRI: nri}}


def _patched(config: Document, context: Context) -> Document:
    """The config after the patches for version 2, and then, on containerd 2, those for version 3."""
    patcher, own = context.patcher, replacements.wanted(context.cluster, "containerd").config
    known = (2, 3) if _is_containerd_2(context) else (2,)
    patches = {patch: _version_of(patch) for patch in (*context.cluster.containerd_patches, *([own] if own else []))}
    for patch, version in patches.items():
        if version not in known:
            why = "version 3 needs containerd 2" if version == 3 else "the config has version 2 or 3"
            patcher.warn_of_unmatched(patch, "containerd", why)
    later = [patch for patch, version in patches.items() if version == 3 and version in known]
    try:
        config = patcher.apply(config, [patch for patch, version in patches.items() if version == 2]) | {"version": 2}
        if later or (3 in known and any(name.startswith(_SPLIT_CRI) for name in config["plugins"])):
            config = patcher.apply(_as_version_3(config), later) | {"version": 3}
        _fit_to_nodes(config, context)
    except (KeyError, TypeError, AttributeError):
        raise InputError(
            "the containerd patches leave its config without runtimes, or with a value for a table"
        ) from None
    return config


def _version_of(patch: Patch) -> object:
    """The version of the config that a patch is for. As in kind, a merge patch that names none is applied to 2."""
    body = json.loads(patch.body)
    if isinstance(body, dict):
        return body.get("version", 2)
    return 3 if any(str(step.get("path")).startswith(f"/plugins/{_SPLIT_CRI}") for step in body) else 2


def _as_version_3(config: Document) -> Document:
    """The config as containerd 2 would migrate it. What it already says in the terms of version 3 wins."""
    plugins = dict(config["plugins"])
    runtime = deepcopy(plugins.pop(CRI))
    server = _taken(runtime, _OF_SERVER)
    pulling = _taken(runtime, _OF_IMAGES) | _taken(runtime["containerd"], _OF_SNAPSHOTS)
    if "sandbox_image" in runtime:
        pulling["pinned_images"] = {"sandbox": runtime.pop("sandbox_image")}
    # containerd 2.0 knows only bin_dir, and later ones refuse it beside bin_dirs. Both default to our directory.
    if runtime.get("cni", {}).get("bin_dir") == _CNI_DIRECTORY:
        del runtime["cni"]["bin_dir"]
    for handler in runtime["containerd"]["runtimes"].values():
        if "sandbox_mode" in handler:
            handler.setdefault("sandboxer", handler.pop("sandbox_mode"))
    return config | {"version": 3, "plugins": merge({CRI: server, _IMAGES: pulling, _RUNTIME: runtime}, plugins)}


def _taken(table: Document, keys: tuple[str, ...]) -> Document:
    return {key: table.pop(key) for key in keys if key in table}


def _fit_to_nodes(config: Document, context: Context) -> None:
    """Undo what a node could not live with in a patched config, and add what its snapshotter needs."""
    plugins, is_split = config["plugins"], config["version"] == 3
    for name in list(plugins):
        if "." not in name or (name.startswith(_SPLIT_CRI) and not is_split):
            ours = _RUNTIME if is_split else CRI
            why = f"version {config['version']} calls it {ours}"
            context.patcher.warn(f"containerd's plugins.{name} has no effect here: {why}")
            del plugins[name]
    for runtime in plugins[_RUNTIME if is_split else CRI]["containerd"]["runtimes"].values():
        options, why = runtime.get("options", {}), "nodes have no systemd"
        context.patcher.insist(options, "SystemdCgroup", False, what="containerd's SystemdCgroup", why=why)
    chosen = (plugins[_IMAGES] if is_split else plugins[CRI]["containerd"]).get("snapshotter") or "overlayfs"
    if chosen != "overlayfs":
        # From containerd 2.1, kubelet's pulls go through the transfer service, which unpacks only for overlayfs.
        # A platform without an architecture stands for the node's own.
        plugins.setdefault(_TRANSFER, {}).setdefault("unpack_config", [{"platform": "linux", "snapshotter": chosen}])


def as_written(plugin: str, config_version: int) -> str:
    """The name in our config of a plugin that containerd 2 speaks of after migrating it."""
    return CRI if config_version == 2 and plugin.startswith(_SPLIT_CRI) else plugin


def _as_toml(config: dict[str, Any]) -> str:
    try:
        return tomli_w.dumps(config)
    except TypeError as error:
        raise InputError(f"the containerd patches give a value that TOML lacks: {error}") from None


def snapshotter(host: Host) -> str:
    return "overlayfs" if host.overlay else "native"


def uses_only_overlayfs(node: NodePlan) -> bool:
    """False also if a patch has chosen another snapshotter for some runtime."""
    (config,) = (each.files[CONFIG] for each in node.components if each.name == "containerd")
    return set(re.findall(r'\bsnapshotter = "(.+?)"', config)) == {"overlayfs"}


def _pod_network(context: Context) -> dict[str, Any]:
    ipam = {
        "type": "host-local",
        # Under /run, so that leases end with the boot, as their pods do.
        "dataDir": "/run/cni-ipam-state",
        "ranges": [[{"subnet": subnet}] for subnet in context.network.pod_subnets_of(context.node)],
        "routes": [{"dst": "0.0.0.0/0" if family == 4 else "::/0"} for family in context.network.families],
    }
    plugins = [{"type": "ptp", "ipam": ipam}, {"type": "portmap", "capabilities": {"portMappings": True}}]
    return {"cniVersion": "0.3.1", "name": "anykube", "plugins": plugins}


def hosts_files(context: Context, cri: dict[str, Any]) -> dict[str, str]:
    """Every pull asks the cluster's own images first, so a loaded one also works under `imagePullPolicy: Always`.

    containerd refuses mirrors and TLS settings in its config beside such files, so those move out of `cri` into them.
    """
    mirrors = {Host.EVERY_REGISTRY: [], **{name: [url] for name, url in context.host.registry_mirrors.items()}}
    # A registry on the host's loopback speaks plain HTTP, and no mirror has its images.
    for port in context.cluster.host_ports:
        mirrors |= {f"{name}:{port}": [f"http://localhost:{port}"] for name in ("localhost", HOST_NAME)}
    try:
        registry = cri.setdefault("registry", {})
        for name, mirror in registry.pop("mirrors", {}).items():
            mirrors[Host.EVERY_REGISTRY if name == "*" else name] = [*mirror.get("endpoint", [])]
        trust = {
            name: _trust(config.pop("tls")) for name, config in registry.get("configs", {}).items() if "tls" in config
        }
        # `containerd config default` prints an empty one, with which no hosts.toml would be read.
        registry["config_path"] = registry.get("config_path") or HOSTS
        directory = registry["config_path"].split(":")[0] or HOSTS
    except (AttributeError, TypeError):
        raise InputError("the containerd patches give `registry` a form that containerd does not know") from None

    own = f"http://{context.network.gateway()}:{REGISTRY_PORT}"
    files = {f"{OWN_HOSTS}/{Host.EVERY_REGISTRY}/hosts.toml": tomli_w.dumps(_hosts([own], {}))}
    for name in mirrors | trust:
        hosts = trust.get(name, {}) | _hosts([own, *mirrors.get(name, [])], trust)
        files[f"{directory}/{name}/hosts.toml"] = tomli_w.dumps(hosts)
    return files


def proxy_environment(context: Context) -> dict[str, str]:
    proxies = context.host.proxies
    if not proxies.keys() - {"NO_PROXY"}:
        return {}
    network = context.network
    private = [
        network.node_subnet(),
        *network.pod_subnets,
        *network.service_subnets,
        "localhost",
        ".svc",
        f".{network.domain}",
    ]
    direct = [proxies.get("NO_PROXY"), *map(str, private), HOST_NAME]
    return proxies | {"NO_PROXY": ",".join(filter(None, direct))}


def _hosts(mirrors: list[str], trust: dict[str, dict[str, Any]]) -> dict[str, Any]:
    def options(url: str) -> dict[str, Any]:
        parts = urlsplit(url)
        # containerd would add a second /v2 to a path that has its own.
        whole_path = {"override_path": True} if "v2" in parts.path.split("/") else {}
        return _PULL | whole_path | trust.get(parts.netloc, {})

    return {"host": {url: options(url) for url in mirrors}}


def _trust(tls: dict[str, Any]) -> dict[str, Any]:
    client = [[tls["cert_file"], tls.get("key_file", "")]] if tls.get("cert_file") else None
    fields = {"skip_verify": tls.get("insecure_skip_verify"), "ca": tls.get("ca_file"), "client": client}
    return {name: value for name, value in fields.items() if value}
