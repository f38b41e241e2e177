"""The pods that a scheduler is measured on: four built-in workloads, and the user's own template."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from anykube.config.documents import json_value, read_documents
from anykube.config.pools import KWOK_TAINT, POOL_LABEL, ZONE_LABEL
from anykube.errors import InputError
from anykube.plan.images import PAUSE
from anykube.plan.model import Manifest

LABEL = "anykube.io/bench"
"""Everything that a benchmark makes has it."""

_GROUP = "anykube.io/bench-group"
_HOSTNAME = "kubernetes.io/hostname"
_GROUP_SIZE = 10
# Both are below the default of 0, so that none of the user's pods is ever preempted.
_PRIORITIES = {"anykube-bench-victim": -2000, "anykube-bench-preemptor": -1000}
_TEMPLATE_PATHS = (("spec", "jobTemplate", "spec", "template"), ("spec", "template"), ("template",))


@dataclass(frozen=True)
class Node:
    name: str
    pool: str
    is_usable: bool
    """Whether it takes a pod that tolerates only kwok's taint."""
    zone: str | None
    free_millicores: int


@dataclass(frozen=True)
class Load:
    """What one run makes."""

    pods: list[Manifest]
    before: list[Manifest] = field(default_factory=list)
    """Pods that are on their nodes before the clock starts."""
    priority_classes: list[Manifest] = field(default_factory=list)


@dataclass(frozen=True)
class Workload:
    name: str
    make: Callable[[int, Sequence[Node]], Load]
    """It takes the number of pods."""
    namespace: str | None = None
    """The user's namespace that its pods belong in, if any."""


def built_in(name: str) -> Workload:
    make = {"plain": _plain, "spread": _spread, "affinity": _affinity, "preemption": _preemption}[name]

    def on_usable_nodes(count: int, nodes: Sequence[Node]) -> Load:
        if not (usable := [node for node in nodes if node.is_usable]):
            problem = f"every simulated node has a taint that the workload {name} does not tolerate"
            raise InputError(problem, remedy="Give pods that fit with --template.")
        load, pools = make(count, usable), {node.pool for node in usable}
        # Or the others would count as empty domains when pods are spread.
        others = {
            POOL_LABEL: sorted({node.pool for node in nodes} - pools),
            _HOSTNAME: [node.name for node in nodes if node.pool in pools and not node.is_usable],
        }
        rules = [{"key": key, "operator": "NotIn", "values": values} for key, values in others.items() if values]
        return replace(load, pods=[_confined(pod, *rules) for pod in load.pods])

    return Workload(name, on_usable_nodes)


def from_template(path: Path) -> Workload:
    """Copies of a Pod, or of the pod template of a Deployment, a Job or the like."""
    document, extras = read_documents(path)
    problems, place = document.reading.problems, document.root.place
    for extra in extras:
        problems.add(extra.place, "a template holds one YAML document, and this is another")
    root = json_value(document.root)
    pod = next(filter(_is_pod, (root, *(_below(root, keys) for keys in _TEMPLATE_PATHS))), None)
    if not isinstance(pod, dict):
        problems.stop(place, "this has no pod with containers. Give a Pod, a Deployment, a Job or the like.")
    kept = {key: value for key in ("labels", "annotations") if (value := _below(pod, ("metadata", key)))}
    pod = {"metadata": kept, "spec": pod["spec"]}
    if pod["spec"].get("nodeName"):
        problems.add(place, "this pod has a nodeName, so no scheduler would see it")
    try:
        finished(pod, name="", run="", scheduler=None)
    except (TypeError, AttributeError):
        problems.add(place, "this pod's labels, tolerations or affinity have the wrong form")
    namespace = _below(root, ("metadata", "namespace"))
    if namespace and not re.fullmatch("[a-z0-9-]{1,63}", str(namespace)):
        problems.add(place, "this namespace cannot be the name of one")
    problems.raise_any()
    return Workload("template", lambda count, _nodes: Load([pod] * count), str(namespace) if namespace else None)


def finished(pod: Manifest, *, name: str, run: str, scheduler: str | None) -> Manifest:
    """A workload's pod as it is sent: named, labelled, and confined to simulated nodes."""
    metadata, spec = pod["metadata"], _confined(pod, {"key": POOL_LABEL, "operator": "Exists"})["spec"]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {**metadata, "name": name, "labels": {**metadata.get("labels", {}), LABEL: run}},
        "spec": {
            **spec,
            **({"schedulerName": scheduler} if scheduler else {}),
            "tolerations": [*(spec.get("tolerations") or ()), KWOK_TAINT.manifest()],
        },
    }


def _confined(pod: Manifest, *rules: Manifest) -> Manifest:
    """A pod that also needs its node to match some expressions."""
    if not rules:
        return pod
    affinity, required = pod["spec"].get("affinity") or {}, "requiredDuringSchedulingIgnoredDuringExecution"
    of_nodes = affinity.get("nodeAffinity") or {}
    terms = (of_nodes.get(required) or {}).get("nodeSelectorTerms") or [{}]
    terms = [{**term, "matchExpressions": [*(term.get("matchExpressions") or ()), *rules]} for term in terms]
    of_nodes = {**of_nodes, required: {"nodeSelectorTerms": terms}}
    return {**pod, "spec": {**pod["spec"], "affinity": {**affinity, "nodeAffinity": of_nodes}}}


def _pod(labels: dict[str, str] | None = None, *, millicores: int = 10, **spec: object) -> Manifest:
    container = {
        "name": "pause",
        "image": PAUSE,
        "resources": {"requests": {"cpu": f"{millicores}m", "memory": "16Mi"}},
    }
    return {"metadata": {"labels": labels or {}}, "spec": {"containers": [container], **spec}}


def _plain(count: int, _nodes: Sequence[Node]) -> Load:
    return Load([_pod()] * count)


def _spread(count: int, nodes: Sequence[Node]) -> Load:
    """Pods that must be even over the zones, and should be over the nodes. Without zones, over the nodes."""
    labels, has_zones = {_GROUP: "all"}, all(node.zone for node in nodes)
    rules = {ZONE_LABEL: "DoNotSchedule", _HOSTNAME: "ScheduleAnyway"} if has_zones else {_HOSTNAME: "DoNotSchedule"}
    constraints = [
        {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": action, "labelSelector": {"matchLabels": labels}}
        for key, action in rules.items()
    ]
    return Load([_pod(labels, topologySpreadConstraints=constraints)] * count)


def _affinity(count: int, nodes: Sequence[Node]) -> Load:
    """Groups of pods that may not share a node, and would like to share a zone."""

    def member(group: int) -> Manifest:
        labels = {_GROUP: str(group)}
        apart, together = (
            {"labelSelector": {"matchLabels": labels}, "topologyKey": key} for key in (_HOSTNAME, ZONE_LABEL)
        )
        preference = {"weight": 100, "podAffinityTerm": together}
        affinity = {
            "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]},
            "podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [preference]},
        }
        return _pod(labels, affinity=affinity)

    return Load([member(index // min(_GROUP_SIZE, len(nodes))) for index in range(count)])


def _preemption(count: int, nodes: Sequence[Node]) -> Load:
    """Pods that each need the CPU of another, since pods of a lower priority fill every node."""
    if not (usable := [node for node in nodes if node.free_millicores >= 1000]):
        raise InputError("no simulated node has a CPU free, which the workload preemption needs")
    each = math.ceil(count / len(usable))
    victim, preemptor = _PRIORITIES
    fillers = [
        _pod(millicores=node.free_millicores // each, priorityClassName=victim, nodeName=node.name)
        for node in nodes
        for _ in range(each)
    ]
    size = min(node.free_millicores for node in usable) // each
    classes = [
        {"metadata": {"name": name, "labels": {LABEL: ""}}, "value": value} for name, value in _PRIORITIES.items()
    ]
    return Load([_pod(millicores=size, priorityClassName=preemptor)] * count, fillers, classes)


def _below(value: object, keys: Sequence[str]) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _is_pod(value: object) -> bool:
    return bool(_below(value, ("spec", "containers")))
