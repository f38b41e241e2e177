"""kwok, which stands in for the kubelets of simulated nodes. It is a process of the first control plane, with no port.

Its stages say what it does to a Node or a pod. Each has a condition in jq, and a Go template of the new status.
"""

import json
from collections.abc import Sequence
from pathlib import Path

from anykube import goyaml
from anykube.config.pools import KWOK_LABELS, STOPPED_LABEL
from anykube.plan import rbac, simulated
from anykube.plan.context import Context
from anykube.plan.model import KWOK_USER, Addon, Component, Kubeconfig, Manifest, Stage, as_arguments

NAME = "kwok"
SELECTOR = ",".join(map("=".join, KWOK_LABELS.items()))

_CONFIG = "/etc/kubernetes/kwok.yaml"
_SCRIPT = "/etc/kubernetes/kwok.sh"
_READ = ["get", "list", "watch"]
_RULES = (
    {"apiGroups": [""], "resources": ["nodes"], "verbs": _READ},
    {"apiGroups": [""], "resources": ["pods"], "verbs": [*_READ, "delete"]},
    {"apiGroups": [""], "resources": ["nodes/status", "pods/status"], "verbs": ["patch"]},
    {
        "apiGroups": ["coordination.k8s.io"],
        "resources": ["leases"],
        "verbs": [*_READ, "create", "update", "deletecollection"],
    },
)

_TRUE_CONDITIONS = '[.status.conditions[]? | select(.status == "True") | .type]'
_IS_READY = f'({_TRUE_CONDITIONS} | any(. == "Ready"))'
_GATES_ARE_OPEN = f"([.spec.readinessGates[]?.conditionType] - {_TRUE_CONDITIONS} == [])"
_IS_OF_A_JOB = '([.metadata.ownerReferences[]?.kind] | any(. == "Job"))'
_IS_ENDING = "(.metadata.deletionTimestamp != null)"
_IS_IN_GRACE = "(.metadata.deletionGracePeriodSeconds > 0)"
_HAS_FINALIZERS = "(.metadata.finalizers != null)"
_IS_ACTIVE = '(.status.phase == "Pending" or .status.phase == "Running")'

_TEMPLATES = Path(__file__).with_suffix(".tmpl")


def plan(first: Context, _nodes: Sequence[Context]) -> Addon | None:
    if not first.cluster.pools:
        return None
    simulated.require_room(first)
    kubeconfig = Kubeconfig("/etc/kubernetes/kwok.conf", first.api_server, KWOK_USER)
    flags = {
        "config": _CONFIG,
        "kubeconfig": kubeconfig.path,
        # It lets go of a Node that no longer matches, which is how one is stopped.
        "manage-nodes-with-label-selector": f"{SELECTOR},!{STOPPED_LABEL}",
        "node-lease-duration-seconds": str(simulated.lease_seconds(first)),
        # Or it would log each lease that it renews.
        "v": "WARN",
    }
    process = Component(
        NAME,
        _SCRIPT,
        as_arguments(flags),
        Stage.LEASES_RELEASED,
        files={_CONFIG: config(*stages()), _SCRIPT: Path(__file__).with_suffix(".sh").read_text()},
        credentials=(kubeconfig,),
    )
    user = {"apiGroup": rbac.GROUP, "kind": "User", "name": KWOK_USER}
    return Addon(
        objects=(rbac.cluster_role(KWOK_USER, *_RULES), rbac.cluster_binding(KWOK_USER, KWOK_USER, user)),
        packages=(NAME,),
        processes={first.node.name: process},
    )


def config(*documents: Manifest) -> str:
    return "---\n".join(map(goyaml.dump, documents))


def document(kind: str, name: str, spec: Manifest) -> Manifest:
    return {"apiVersion": "kwok.x-k8s.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def stage(kind: str, name: str, condition: str, step: Manifest) -> Manifest:
    selector = {"matchExpressions": [{"jq": {"key": condition, "operator": "In", "values": ["true"]}}]}
    return document(
        "Stage", name, {"resourceRef": {"apiGroup": "v1", "kind": kind}, "selector": selector, "steps": [step]}
    )


def stages() -> list[Manifest]:
    def writing(template: str) -> Manifest:
        return {"patch": {"subresource": "status", "root": "status", "type": "strategic", "template": template}}

    def of_pods(name: str, condition: str) -> Manifest:
        template = f'{_TEMPLATES.read_text()}{{{{ template "{name}" . }}}}'
        return stage("Pod", name, f"({_IS_ENDING} | not) and {condition}", writing(template))

    recovered = json.dumps({"conditions": simulated.healthy_conditions("{{ Now }}")})
    is_running = '.status.phase == "Running"'
    return [
        stage("Node", "recover", f"{_IS_READY} | not", writing(recovered)),
        of_pods("start", '.status.phase == "Pending"'),
        of_pods("complete", f"{is_running} and {_IS_OF_A_JOB}"),
        of_pods("readiness", f"{is_running} and ({_IS_OF_A_JOB} | not) and {_IS_READY} != {_GATES_ARE_OPEN}"),
        # A kubelet gives a pod its last phase before it removes it, and a Job's controller waits for that.
        stage("Pod", "stop", f"{_IS_ENDING} and {_HAS_FINALIZERS} and {_IS_ACTIVE}", writing('{"phase": "Failed"}')),
        stage("Pod", "remove", f"{_IS_IN_GRACE} and ({_HAS_FINALIZERS} and {_IS_ACTIVE} | not)", {"delete": True}),
    ]
