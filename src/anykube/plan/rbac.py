"""The rights of the administrator and of anykube's controllers, and the shapes of RBAC objects."""

from collections.abc import Iterable

from anykube.config.spec import ClusterSpec
from anykube.plan.model import CONTROLLERS_USER, MASTERS, Addon, Manifest
from anykube.versions import Version

BOOTSTRAPPERS = {"kind": "Group", "name": "system:bootstrappers:kubeadm:default-node-token"}
NODES = {"kind": "Group", "name": "system:nodes"}

GROUP = "rbac.authorization.k8s.io"
_ADMINS = "kubeadm:cluster-admins"


def admin_groups(spec: ClusterSpec) -> tuple[str, ...]:
    """From 1.29, the administrator has its rights from RBAC: https://github.com/kubernetes/kubeadm/issues/2414"""
    return (_ADMINS,) if Version.parse(spec.kubernetes).minor >= 29 else MASTERS


def admin_binding(spec: ClusterSpec) -> Manifest | None:
    admins = {"kind": "Group", "name": _ADMINS}
    return cluster_binding(_ADMINS, "cluster-admin", admins) if _ADMINS in admin_groups(spec) else None


def controllers_rights(addons: Iterable[Addon]) -> tuple[Manifest, ...]:
    rules = [rule for addon in addons for controller in addon.controllers for rule in controller.rules]
    name, user = CONTROLLERS_USER, {"apiGroup": GROUP, "kind": "User", "name": CONTROLLERS_USER}
    return (cluster_role(name, *rules), cluster_binding(name, name, user)) if rules else ()


def account(name: str) -> Manifest:
    """A ServiceAccount of kube-system, as the subject of a binding."""
    return {"kind": "ServiceAccount", "name": name, "namespace": "kube-system"}


def cluster_role(name: str, *rules: Manifest, labels: Manifest | None = None) -> Manifest:
    return _object("ClusterRole", {"name": name, **({"labels": labels} if labels else {})}, rules=list(rules))


def cluster_binding(name: str, role: str, subject: Manifest) -> Manifest:
    reference = {"apiGroup": GROUP, "kind": "ClusterRole", "name": role}
    return _object("ClusterRoleBinding", {"name": name}, roleRef=reference, subjects=[subject])


def role(name: str, namespace: str, *rules: Manifest) -> Manifest:
    return _object("Role", {"name": name, "namespace": namespace}, rules=list(rules))


def binding(name: str, namespace: str, role: str, *subjects: Manifest) -> Manifest:
    reference = {"apiGroup": GROUP, "kind": "Role", "name": role}
    return _object("RoleBinding", {"name": name, "namespace": namespace}, roleRef=reference, subjects=list(subjects))


def readers(config_map: Manifest, name: str, *subjects: Manifest) -> tuple[Manifest, Manifest]:
    """A Role and its binding, both called `name`, that let the subjects get one ConfigMap."""
    target = config_map["metadata"]
    rule = {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [target["name"]], "verbs": ["get"]}
    return role(name, target["namespace"], rule), binding(name, target["namespace"], name, *subjects)


def _object(kind: str, metadata: Manifest, **fields: object) -> Manifest:
    return {"apiVersion": f"{GROUP}/v1", "kind": kind, "metadata": metadata, **fields}
