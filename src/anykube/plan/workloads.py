"""The parts that the objects of add-ons have in common."""

from anykube.plan import rbac, roles
from anykube.plan.context import Context
from anykube.plan.model import Manifest

NAMESPACE = "kube-system"


def account(name: str, role: str, rules: list[Manifest]) -> list[Manifest]:
    """A ServiceAccount in kube-system, and a ClusterRole that is bound to it."""
    return [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": NAMESPACE}},
        rbac.cluster_role(role, *rules),
        rbac.cluster_binding(role, role, rbac.account(name)),
    ]


def on_control_plane(context: Context) -> Manifest:
    """The fields that keep a pod on the control plane, where it outlasts whatever a test does to workers."""
    # It tolerates whatever a config puts there. Without a CNI, it would only pile up failures.
    own = [{"key": taint["key"], "operator": "Exists"} for taint in roles.taints(context)]
    evicting = [each for each, taint in zip(own, roles.taints(context), strict=True) if taint["effect"] == "NoExecute"]
    any_taint = [{"operator": "Exists", "effect": "NoSchedule"}, *evicting]
    tolerations = any_taint if context.cluster.networking.default_cni else own
    return {"nodeSelector": {roles.control_plane_labels(context.minor)[-1]: ""}, "tolerations": tolerations}
