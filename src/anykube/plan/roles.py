"""How kubeadm marks a control-plane node in each version."""

from anykube.plan.context import Context
from anykube.plan.model import Manifest

_MASTER = "node-role.kubernetes.io/master"
_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


def control_plane_labels(minor: int) -> list[str]:
    return [*([_MASTER] if minor < 24 else []), *([_CONTROL_PLANE] if minor >= 20 else [])]


def labels(context: Context) -> dict[str, str]:
    marks = control_plane_labels(context.minor) if context.node.role == "control-plane" else []
    if _only_controls(context) and context.minor >= 21:
        marks.append("node.kubernetes.io/exclude-from-external-load-balancers")
    return dict.fromkeys(marks, "") | context.node_settings.labels


def taints(context: Context) -> list[Manifest]:
    own = {(taint.key, taint.effect): taint.manifest() for taint in context.node.taints}
    return [*(each for each in _kubeadms_taints(context) if (each["key"], each["effect"]) not in own), *own.values()]


def _kubeadms_taints(context: Context) -> list[Manifest]:
    if context.node_settings.taints is not None:
        return context.node_settings.taints
    keys = [*([_MASTER] if context.minor < 25 else []), *([_CONTROL_PLANE] if context.minor >= 24 else [])]
    return [{"key": key, "effect": "NoSchedule"} for key in keys if _only_controls(context)]


def _only_controls(context: Context) -> bool:
    """Whether this is a control plane that takes no ordinary pods. Without workers, it has to take them."""
    return context.node.role == "control-plane" and bool(context.cluster.with_role("worker"))
