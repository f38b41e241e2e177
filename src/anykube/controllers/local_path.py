"""The provisioner of volumes that are a directory of one node. It acts as kind's local-path-provisioner does.

That program has no binary release, and a default cluster downloads nothing for its storage, so we do its work here.
Where it starts a helper pod, we run `mkdir` or `rm` in the node, which sees whatever the user has mounted there.
"""

import os
import posixpath
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus

from anykube.config.pools import POOL_LABEL
from anykube.controllers.api import Object
from anykube.controllers.context import Context
from anykube.errors import AnykubeError, ClusterError

_VOLUMES = "/api/v1/persistentvolumes"
_WANTED_FROM = ("volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner")
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_OLD_CLASS = "volume.beta.kubernetes.io/storage-class"
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
_MADE_ON = "local.path.provisioner/selected-node"
_HOSTNAME = "kubernetes.io/hostname"
_MOST_AT_ONCE = 4
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 5.0


def run(context: Context) -> None:
    context.reconcile(Provisioner(context).sync, "/api/v1/persistentvolumeclaims", _VOLUMES)


@dataclass
class _Task:
    """The work on one claim or volume."""

    is_running: bool = False
    due: float = 0
    pause: float = _SHORTEST_PAUSE
    problem: str = ""


class Provisioner:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._api = context.api
        self._name: str = context.settings["provisioner"]
        self._directory: str = context.settings["directory"]
        self._tasks: dict[str, _Task] = {}

    def sync(self, claims: list[Object], volumes: list[Object]) -> float | None:
        """Start what is due. Each task has a thread, so that a node that hangs holds up only its own volumes."""
        made = {volume["metadata"]["name"] for volume in volumes}
        work = [
            *((each, self._provision) for each in claims if self._is_wanted(each) and _volume_name(each) not in made),
            *((each, self._delete) for each in volumes if self._is_to_go(each)),
        ]
        self._tasks = {uid: self._tasks.get(uid, _Task()) for uid in (each["metadata"]["uid"] for each, _ in work)}
        room = _MOST_AT_ONCE - sum(task.is_running for task in self._tasks.values())
        for (subject, step), task in sorted(zip(work, self._tasks.values(), strict=True), key=lambda pair: pair[1].due):
            if room > 0 and not task.is_running and task.due <= time.monotonic():
                task.is_running, room = True, room - 1
                threading.Thread(target=self._attempt, args=[task, step, subject], daemon=True).start()
        return _SHORTEST_PAUSE if work else None

    def _is_wanted(self, claim: Object) -> bool:
        is_ours = self._name in map(_annotations(claim).get, _WANTED_FROM)
        return is_ours and not claim["spec"].get("volumeName") and not claim["metadata"].get("deletionTimestamp")

    def _is_to_go(self, volume: Object) -> bool:
        return (
            _annotations(volume).get(_PROVISIONED_BY) == self._name
            and volume["status"].get("phase") == "Released"
            and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        )

    def _attempt(self, task: _Task, step: Callable[[Object], None], subject: Object) -> None:
        try:
            step(subject)
        except (AnykubeError, OSError) as error:
            problem = error.message if isinstance(error, AnykubeError) else str(error)
            if problem != task.problem:
                task.problem = problem
                reason = "ProvisioningFailed" if step == self._provision else "VolumeFailedDelete"
                self._tell(subject, "Warning", reason, problem)
        task.due, task.pause = time.monotonic() + task.pause, min(2 * task.pause, _LONGEST_PAUSE)
        task.is_running = False

    def _provision(self, claim: Object) -> None:
        metadata, name = claim["metadata"], _volume_name(claim)
        if not (class_name := _annotations(claim).get(_OLD_CLASS) or claim["spec"].get("storageClassName")):
            return
        storage_class = self._api.request("GET", f"/apis/storage.k8s.io/v1/storageclasses/{class_name}")
        if storage_class.get("provisioner") != self._name:
            return
        node_name = _annotations(claim).get(_SELECTED_NODE)
        if not node_name and storage_class["volumeBindingMode"] == "WaitForFirstConsumer":
            return
        if claim["spec"].get("volumeMode") == "Block":
            raise ClusterError(f"{self._name} does not support block volume provisioning")
        path = f"{self._directory}/{name}_{metadata['namespace']}_{metadata['name']}"
        try:
            source = _source(claim, storage_class, path)
            self._refuse_unsupported(claim, storage_class)
            if not node_name:
                raise ClusterError("configuration error, no node was specified")
            node = self._api.request("GET", f"/api/v1/nodes/{node_name}")
            self._run_in(node, "mkdir", "-m", "0777", "-p", "--", path)
        except ClusterError as error:
            raise ClusterError(f'failed to provision volume with StorageClass "{class_name}": {error}') from None

        hostname = node["metadata"].get("labels", {}).get(_HOSTNAME, node_name)
        on_node = {"matchExpressions": [{"key": _HOSTNAME, "operator": "In", "values": [hostname]}]}
        names = {key: metadata[key] for key in ("namespace", "name", "uid", "resourceVersion")}
        volume = {
            "metadata": {"name": name, "annotations": {_PROVISIONED_BY: self._name, _MADE_ON: node_name}},
            "spec": {
                **source,
                "accessModes": claim["spec"]["accessModes"],
                "capacity": {"storage": claim["spec"]["resources"]["requests"]["storage"]},
                "claimRef": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **names},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}},
                "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"],
                "storageClassName": class_name,
                "volumeMode": "Filesystem",
            },
        }
        if self._api.request("POST", _VOLUMES, volume, tolerate=HTTPStatus.CONFLICT):
            self._tell(claim, "Normal", "ProvisioningSucceeded", f"Successfully provisioned volume {name}")

    def _refuse_unsupported(self, claim: Object, storage_class: Object) -> None:
        if claim["spec"].get("selector") is not None:
            raise ClusterError("claim.Spec.Selector is not supported")
        if set(claim["spec"]["accessModes"]) - {"ReadWriteOnce", "ReadWriteOncePod"}:
            raise ClusterError(
                "NodePath only supports ReadWriteOnce and ReadWriteOncePod (1.22+) access modes."
                " For a volume that all nodes see, use the StorageClass shared."
            )
        for parameter in storage_class.get("parameters", {}).items():
            if parameter != ("nodePath", self._directory):
                raise ClusterError(f"anykube's provisioner does not support the parameter {'='.join(parameter)}")

    def _delete(self, seen: Object) -> None:
        address = f"{_VOLUMES}/{seen['metadata']['name']}"
        # Our copy may be older than a change to Retain.
        if not (volume := self._api.find(address)) or not self._is_to_go(volume):
            return
        path = (volume["spec"].get("hostPath") or volume["spec"].get("local") or {}).get("path", "")
        if not is_directly_below(self._directory, path):
            raise ClusterError(f"anykube deletes only the directories in {self._directory}, and this is {path!r}")
        if not (node := _annotations(volume).get(_MADE_ON) or _hostname_of(volume)):
            raise ClusterError("the volume names no single node")
        # A node that was removed has taken its files with it.
        if found := self._api.find(f"/api/v1/nodes/{node}"):
            self._run_in(found, "rm", "-rf", "--", posixpath.normpath(path))
        options = {"preconditions": {"uid": volume["metadata"]["uid"]}}
        self._api.request("DELETE", address, options, tolerate=HTTPStatus.NOT_FOUND)
        self._context.log(f"deleted {path} on {node}")

    def _run_in(self, its_node: Object, *command: str) -> None:
        from anykube.supervisor.protocol import RunInMachine

        node = its_node["metadata"]["name"]
        if POOL_LABEL in its_node["metadata"].get("labels", {}):
            return  # A simulated node has no files, and its pods need none.
        with open(os.devnull, "rb") as nothing, os.fdopen(os.memfd_create("output"), "w+b") as output:  # noqa: PTH123
            streams = [nothing.fileno(), output.fileno(), output.fileno()]
            if self._context.supervisor.ask(RunInMachine(node, [*command], {}, terminal=False), streams) != 0:
                output.seek(0)
                raise ClusterError(
                    f"{command[0]} failed on {node}: {output.read(500).decode(errors='replace').strip()}"
                )

    def _tell(self, subject: Object, severity: str, reason: str, message: str) -> None:
        kind = "PersistentVolumeClaim" if "namespace" in subject["metadata"] else "PersistentVolume"
        self._context.log(f"{kind} {subject['metadata']['name']}: {message}")
        self._api.record_event(self._name, kind, subject, severity, reason, message)


def is_directly_below(directory: str, path: str) -> bool:
    """Whether a path is an entry of a directory. One that lies deeper could lead through a link that a pod has made."""
    return ".." not in path.split("/") and posixpath.dirname(posixpath.normpath(path)) == directory


def _source(claim: Object, storage_class: Object, path: str) -> Object:
    kind = _annotations(claim).get("volumeType") or _annotations(storage_class).get("defaultVolumeType") or "hostPath"
    if kind.lower() == "hostpath":
        return {"hostPath": {"path": path, "type": "DirectoryOrCreate"}}
    if kind.lower() == "local":
        return {"local": {"path": path}}
    raise ClusterError(f'"{kind}" is not a recognised volume type')


def _hostname_of(volume: Object) -> str | None:
    match volume["spec"].get("nodeAffinity", {}).get("required", {}).get("nodeSelectorTerms"):
        case [{"matchExpressions": [{"key": key, "operator": "In", "values": [str(name)]}]}] if key == _HOSTNAME:
            return name
    return None


def _volume_name(claim: Object) -> str:
    return f"pvc-{claim['metadata']['uid']}"


def _annotations(subject: Object) -> dict[str, str]:
    return subject["metadata"].get("annotations") or {}
