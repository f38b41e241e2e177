"""How kubeadm marks a control-plane node in each version."""

from anykube.plan.context import Context

MASTER = "node-role.kubernetes.io/master"
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


def control_plane_labels(minor: int) -> list[str]:
    return [*([MASTER] if minor < 24 else []), *([CONTROL_PLANE] if minor >= 20 else [])]


def labels(context: Context) -> dict[str, str]:
    return dict.fromkeys(control_plane_labels(context.minor) if context.node.role == "control-plane" else [], "")


def taints(context: Context) -> list[str]:
    """The keys of its NoSchedule taints. Without workers, the control plane has to take the pods."""
    if context.node.role != "control-plane" or not context.cluster.with_role("worker"):
        return []
    return [*([MASTER] if context.minor < 25 else []), *([CONTROL_PLANE] if context.minor >= 24 else [])]
