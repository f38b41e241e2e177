"""Turns a cluster config in any format into a spec, or into one error that lists all its problems."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any, Literal

from anykube.config.documents import Document, Embedded, Tree, document_of, json_value, read_bytes, read_documents
from anykube.config.formats import ANYKUBE_V1, FORMATS, Cluster, Component, Config, read_config
from anykube.config.migration import in_todays_form, refuse_extra_documents
from anykube.config.networking import PublishedPorts, read_networking
from anykube.config.nodes import read_binary, read_files, read_nodes, read_selector, with_pools
from anykube.config.patches import read_containerd_patches, read_kubeadm_patches
from anykube.config.problems import Place
from anykube.config.spec import ClusterSpec, ComponentName, ComponentSpec, NodeSpec, Patch, check_name
from anykube.progress import Progress

_CONFIGURABLE = ("kube-scheduler", "kubelet", "kube-proxy", "containerd")

Source = str | os.PathLike[str] | Mapping[str, Any] | tuple[Document, list[Tree]]
"""A file, "-" for standard input, values (which need no `apiVersion` or `kind` for anykube/v1), or what was read."""


def load_cluster(
    source: Source,
    progress: Progress,
    *,
    name: str | None = None,
    default_name: str,
    default_control_plane: Literal["processes", "pods"] = "processes",
) -> ClusterSpec:
    config = _read(source)
    spec = _to_spec(config, name, default_name, default_control_plane)
    for warning in config.document.warnings:
        progress.warn(warning)
    return spec


def migrate_cluster(source: Source) -> str:
    """The config in today's form. One with a problem is refused, since a part of it would be lost."""
    config = _read(source)
    _to_spec(config, None, "anykube", "processes")
    return in_todays_form(config)


def _read(source: Source) -> Config:
    if isinstance(source, Mapping):
        format = FORMATS.get(str(source.get("apiVersion")), FORMATS[ANYKUBE_V1])
        return read_config(document_of({"apiVersion": ANYKUBE_V1, "kind": format.kind, **source}, "config"))
    document, extras = source if isinstance(source, tuple) else read_documents(source)
    refuse_extra_documents(document, extras)
    return read_config(document)


def _to_spec(
    config: Config, name: str | None, default_name: str, default_control_plane: Literal["processes", "pods"]
) -> ClusterSpec:
    document, cluster = config.document, config.cluster
    networking = read_networking(document, cluster.networking)
    nodes = read_nodes(document, cluster.nodes, PublishedPorts(document, networking, cluster.networking.ip_family))
    _check_flag_entries(document, cluster)
    has_proxy = any(process.cri_proxy for node in nodes for process in node.processes)
    spec = ClusterSpec(
        name=name or cluster.name or default_name,
        kubernetes=read_selector(document, ("kubernetes",), cluster.kubernetes),
        runtime_mode=cluster.runtime_mode or ("proxy" if has_proxy else "standalone"),
        control_plane=cluster.control_plane or default_control_plane,
        networking=networking,
        bridge=cluster.bridge,
        feature_gates={gate: on for gate, on in cluster.feature_gates.items() if on is not None},
        runtime_config={api: value or "" for api, value in cluster.runtime_config.items()},
        kubeadm_patches=read_kubeadm_patches(document, (), cluster),
        containerd_patches=read_containerd_patches(document, cluster),
        components={key: _read_component(document, key, each) for key, each in cluster.components.items() if each},
    )
    if document.is_sound(("addons",)):
        spec = spec.with_addons(cluster.addons)
    spec = with_pools(document, spec, cluster.simulated_nodes)
    with document.checking(("networking", "sharedNetwork")):
        spec = spec.with_network(cluster.networking.shared_network)
    if cluster.containerd is not None:
        with document.checking(("containerd",)):
            spec = spec.with_containerd(cluster.containerd)
    for index, port in enumerate(cluster.host_ports):
        with document.checking(("hostPorts", index)):
            spec = spec.with_host_ports([port])
    if cluster.name and not name:
        with document.checking(("name",)):
            # The longest name among its nodes decides whether the cluster's fits.
            ClusterSpec.named(cluster.name).with_nodes(NodeSpec(node.role) for node in nodes)
    document.reading.problems.raise_any()
    check_name(spec.name)
    return spec.with_nodes(nodes)


def _check_flag_entries(document: Document, cluster: Cluster) -> None:
    """Checks that feature gates and runtime config entries fit into flags of the form `a=b,c=d`."""
    for gate in cluster.feature_gates:
        if not re.fullmatch(r"[A-Za-z0-9_./-]+", gate):
            document.refuse(("featureGates", gate), "this cannot name a feature gate")
    for api, value in cluster.runtime_config.items():
        if not re.fullmatch(r"[A-Za-z0-9_./-]+", api) or re.search(r"[\s,=]", value or ""):
            document.refuse(("runtimeConfig", api), "write one API for each entry, like `api/alpha: true`")


def _read_component(document: Document, name: ComponentName, component: Component) -> ComponentSpec:
    keys = ("components", name)
    return ComponentSpec(
        binary=None if component.binary is None else read_binary(document, (*keys, "binary"), component.binary),
        config=None if component.config is None else _read_component_config(document, name, component.config),
        args=tuple(component.args),
        files=read_files(document, (*keys, "files"), component.files),
    )


def _read_component_config(document: Document, name: ComponentName, written: str) -> Patch | None:
    keys, path = ("components", name, "config"), document.path(written)
    if name not in _CONFIGURABLE:
        document.refuse(keys, f"only {', '.join(_CONFIGURABLE)} take a config. Give {name} `args` and `files`.")
        return None
    with document.checking(keys):
        file = Embedded(read_bytes(path), Place(path, 1), document.reading)
    if not document.is_sound(keys):
        return None
    if name == "containerd":
        return Patch(str(file.start), file.toml_as_json())
    if (trees := file.yaml()) is None:
        return None
    if len(trees) != 1 or not isinstance(body := json_value(trees[0]), dict):
        document.refuse(keys, f"{path} must hold one YAML document, a mapping")
        return None
    return Patch(str(trees[0].place), json.dumps(body), str(body.get("kind") or ""), str(body.get("apiVersion") or ""))
