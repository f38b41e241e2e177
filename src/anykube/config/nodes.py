"""A config's `nodes` and `simulatedNodes` as specs, with all that belongs to them and the paths that they name."""

import os
import posixpath
import re
from pathlib import Path
from typing import get_args

from anykube.binaries import selectors
from anykube.config import labels, pools
from anykube.config.documents import Document, Keys
from anykube.config.formats import Mount, Node, Pool, Process, Taints
from anykube.config.networking import PublishedPorts
from anykube.config.node_images import is_foreign_image, version_of_image
from anykube.config.patches import read_kubeadm_patches
from anykube.config.problems import quote
from anykube.config.spec import (
    MOST_NODES,
    ClusterSpec,
    ComponentName,
    DeviceSpec,
    MountSpec,
    NodeSpec,
    ProcessSpec,
    check_size,
)
from anykube.config.units import parse_bytes, parse_millicores
from anykube.errors import InputError

_TAKEN_NAMES = (*get_args(ComponentName), "init")
_LONGEST_SOCKET_PATH = 107
_NEEDED_TO_BOOT = ("/etc/anykube", "/opt/anykube", "/var/lib/anykube")


def read_nodes(document: Document, entries: list[Node], ports: PublishedPorts) -> list[NodeSpec]:
    """A spec for each node, in the config's order, but with the first control plane in front."""
    nodes: list[NodeSpec] = []
    for index, entry in enumerate(entries or [Node()]):
        nodes += [_read_node(document, ("nodes", index), entry, ports)] * entry.replicas
        if entry.role == "external-load-balancer" and sum(node.role == entry.role for node in nodes) > 1:
            document.refuse(("nodes", index), "a cluster can have only one external-load-balancer")
        if len(nodes) > MOST_NODES:
            document.refuse(("nodes", index), f"a cluster can have at most {MOST_NODES} nodes")
            return []
    roles = [node.role for node in nodes]
    if "control-plane" in roles:
        nodes.insert(0, nodes.pop(roles.index("control-plane")))
    else:
        document.refuse(("nodes",), "a cluster needs at least one control-plane")
    return nodes


def with_pools(document: Document, spec: ClusterSpec, entries: list[Pool]) -> ClusterSpec:
    for index, entry in enumerate(entries):
        keys, marks = ("simulatedNodes", index), {key: value or "" for key, value in entry.labels.items()}
        for name, amount in entry.resources.items():
            with document.checking((*keys, "resources", name)):
                pools.check_resource(name, amount)
        for key, value in marks.items():
            with document.checking((*keys, "labels", key)):
                pools.check_label(key, value)
        with document.checking((*keys, "taints")):
            pools.parse_taints(_as_texts(entry.taints))
        with document.checking((*keys, "zones")):
            pools.parse_zones(entry.zones)
        if document.is_sound(keys):
            with document.checking(keys):
                pool = pools.new_pool(
                    entry.name,
                    resources=entry.resources,
                    labels=marks,
                    taints=_as_texts(entry.taints),
                    zones=entry.zones,
                )
                spec = spec.with_simulated(entry.replicas, pool)
    return spec


def read_selector(document: Document, keys: Keys, selector: str) -> str:
    with document.checking(keys):
        selectors.parse(selector)
    selector = selector.strip()
    return str(Path(document.path(selector)).absolute()) if selectors.is_path(selector) else selector


def read_files(document: Document, keys: Keys, files: dict[str, str]) -> dict[str, str]:
    return {
        _read_node_path(document, (*keys, target), target): _existing_path(document, (*keys, target), path)
        for target, path in files.items()
    }


def read_binary(document: Document, keys: Keys, written: str) -> str:
    path = _existing_path(document, keys, written)
    if document.is_sound(keys) and not (Path(path).is_file() and os.access(path, os.X_OK)):
        document.refuse(keys, f"{path} is not an executable file")
    return path


def _read_node(document: Document, keys: Keys, entry: Node, ports: PublishedPorts) -> NodeSpec:
    millicores = memory = None
    with document.checking((*keys, "resources", "cpu")):
        millicores = None if entry.resources.cpu is None else parse_millicores(entry.resources.cpu)
        check_size(NodeSpec(entry.role, millicores=millicores))
    with document.checking((*keys, "resources", "memory")):
        memory = None if entry.resources.memory is None else parse_bytes(entry.resources.memory)
        check_size(NodeSpec(entry.role, memory=memory))
    taints: tuple[labels.Taint, ...] = ()
    with document.checking((*keys, "taints")):
        taints = labels.parse_taints(_as_texts(entry.taints))
    node = NodeSpec(
        entry.role,
        kubernetes=_read_version(document, keys, entry),
        millicores=millicores,
        memory=memory,
        labels=_read_labels(document, (*keys, "labels"), entry.labels),
        mounts=_read_mounts(document, (*keys, "extraMounts"), entry.extra_mounts),
        ports=ports.read(keys, entry),
        kubeadm_patches=read_kubeadm_patches(document, keys, entry),
        processes=_read_processes(document, keys, entry),
        substitutes=_read_substitutes(document, keys, entry),
        devices=_read_devices(document, keys, entry),
        taints=taints,
    )
    for name, given in (("labels", node.labels), ("taints", node.taints)):
        if given and not node.runs_pods:
            document.warn((*keys, name), f"these have no effect, since an {node.role} has no Node object")
    return node


def _read_version(document: Document, keys: Keys, entry: Node) -> str | None:
    if entry.kubernetes is not None:
        if entry.image:
            document.refuse((*keys, "image"), "`image` and `kubernetes` both set the node's version. Keep one.")
        return read_selector(document, (*keys, "kubernetes"), entry.kubernetes)
    if entry.image:
        with document.checking((*keys, "image")):
            version = version_of_image(entry.image)
            if is_foreign_image(entry.image):
                document.warn((*keys, "image"), f"the node runs stock Kubernetes {version}, and nothing of this image")
            try:
                selectors.parse(version)
            except InputError as error:
                # No error, since the command line can still pick another version.
                document.warn((*keys, "image"), error.message)
            return version
    return None


def _read_labels(document: Document, keys: Keys, given: dict[str, str | None]) -> dict[str, str]:
    for key, value in given.items():
        with document.checking((*keys, key)):
            labels.check_labels({key: value or ""})
    return {key: value or "" for key, value in given.items()}


def _as_texts(taints: Taints) -> list[str]:
    return [str(labels.Taint(taint.key, taint.value, taint.effect)) for taint in taints]


def _read_mounts(document: Document, list_keys: Keys, mounts: list[Mount]) -> tuple[MountSpec, ...]:
    by_target: dict[str, MountSpec] = {}
    for index, mount in enumerate(mounts):
        keys = (*list_keys, index)
        target = _read_node_path(document, (*keys, "containerPath"), mount.container_path)
        if target in by_target:
            document.refuse((*keys, "containerPath"), f"the node already has a mount at {target}")
        for needed in _NEEDED_TO_BOOT:
            if f"{needed}/".startswith(f"{target}/"):
                problem = (
                    f"a mount at {target} would hide {needed}, which the node needs. Mount single entries instead."
                )
                document.refuse((*keys, "containerPath"), problem)
        if not mount.host_path:
            document.refuse((*keys, "hostPath"), "this cannot be empty")
        if mount.propagation == "Bidirectional":
            document.warn((*keys, "propagation"), "mounts made in the node do not reach the host")
        if mount.selinux_relabel:
            document.warn((*keys, "selinuxRelabel"), "this has no effect")
        follows_host = mount.propagation != "None"
        by_target[target] = MountSpec(document.path(mount.host_path), target, mount.read_only, follows_host)
    return tuple(by_target.values())


def _read_devices(document: Document, node_keys: Keys, node: Node) -> tuple[DeviceSpec, ...]:
    by_target: dict[str, DeviceSpec] = {}
    for index, device in enumerate(node.devices):
        keys = (*node_keys, "devices", index)
        source = _existing_path(document, keys, device.host_path)
        if document.is_sound(keys) and not _has_a_device(Path(source)):
            remedy = "Give files and directories with extraMounts."
            document.refuse(keys, f"{source} is neither a device nor a directory below /dev that has one. {remedy}")
        target = posixpath.normpath(device.container_path or source)
        if document.is_sound(keys) and not target.startswith("/dev/"):
            document.refuse(keys, f"in the node, a device must be below /dev, unlike {target}. Set containerPath.")
        if target in by_target:
            document.refuse(keys, f"the node already has a device at {target}")
        by_target[target] = DeviceSpec(source, target)
    return tuple(by_target.values())


def _has_a_device(path: Path) -> bool:
    files = path.rglob("*") if path.is_dir() and Path("/dev") in path.resolve().parents else [path]
    return any(file.is_block_device() or file.is_char_device() for file in files)


def _read_processes(document: Document, keys: Keys, node: Node) -> tuple[ProcessSpec, ...]:
    keys = (*keys, "processes")
    if node.processes and node.role not in ("control-plane", "worker"):
        document.refuse(keys, f"an {node.role} runs no pods, and so no agents")
    for index, process in enumerate(node.processes):
        earlier = node.processes[:index]
        if process.name in (*_TAKEN_NAMES, *(each.name for each in earlier)):
            document.refuse((*keys, index, "name"), f"the node already has a service named {process.name}")
        if process.cri_proxy and any(each.cri_proxy for each in earlier):
            document.refuse((*keys, index, "criProxy"), "a node can have only one CRI proxy")
    return tuple(_read_process(document, (*keys, index), each) for index, each in enumerate(node.processes))


def _read_substitutes(document: Document, keys: Keys, node: Node) -> dict[str, str | None]:
    found = {}
    for written, content in node.substitutes.items():
        path = _read_node_path(document, at := (*keys, "substitutes", written), written)
        if not re.fullmatch(r"/(proc/(?!self/|thread-self/|net/|mounts$|[0-9])|sys/(?!fs/cgroup/))[\w./:@+-]+", path):
            document.refuse(at, "only a file below /proc or /sys can be substituted, and none of a process or a cgroup")
        found[path] = content
    return found


def _read_process(document: Document, keys: Keys, process: Process) -> ProcessSpec:
    if not re.fullmatch("[a-z0-9][a-z0-9-]{0,62}", process.name):
        document.refuse((*keys, "name"), "use at most 63 lower-case letters, digits and '-'")
    for name in process.env:
        if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
            document.refuse((*keys, "env", name), "this cannot name a variable")
    if process.runtime_modes == []:
        document.refuse((*keys, "runtimeModes"), "this list is empty, so the process would never run")
    socket = None
    if process.cri_proxy is not None:
        socket = _read_node_path(document, (*keys, "criProxy"), process.cri_proxy.removeprefix("unix://"))
        if len(socket.encode()) > _LONGEST_SOCKET_PATH:
            document.refuse((*keys, "criProxy"), f"a socket's path can have at most {_LONGEST_SOCKET_PATH} bytes")
        if "proxy" not in (process.runtime_modes or ["proxy"]):
            document.refuse((*keys, "criProxy"), "this takes effect in proxy mode, which `runtimeModes` leaves out")
    return ProcessSpec(
        process.name,
        read_binary(document, (*keys, "binary"), process.binary),
        tuple(process.args),
        dict(process.env),
        read_files(document, (*keys, "files"), process.files),
        socket,
        tuple(process.runtime_modes or ()),
    )


def _read_node_path(document: Document, keys: Keys, path: str) -> str:
    normal = posixpath.normpath(f"/{path.lstrip('/')}")
    if not path.startswith("/") or normal == "/":
        document.refuse(keys, f"a path in the node must be absolute and below /, and {quote(path)} is not")
    return normal


def _existing_path(document: Document, keys: Keys, written: str) -> str:
    path = document.path(written)
    if not written:
        document.refuse(keys, "this cannot be empty")
    elif not os.access(path, os.F_OK):
        document.refuse(keys, f"{path} does not exist")
    return path
