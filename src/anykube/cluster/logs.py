"""Exporting what explains a failure, every node's logs and the state of the objects, without the secrets in them."""

import base64
import os
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

from anykube import redaction
from anykube.cluster import exec
from anykube.cluster.client import Api, NotYet
from anykube.cluster.state import ClusterState
from anykube.config.pools import POOL_LABEL
from anykube.errors import AnykubeError
from anykube.progress import Progress
from anykube.redaction import redact
from anykube.scrubbing import copy_redacted, scrub_file

_KUBECTL_TIME = 10
_OBJECTS: dict[str, tuple[str, ...]] = {
    "nodes.txt": ("describe", "nodes"),
    "pods.txt": ("describe", "pods", "--all-namespaces"),
    "events.txt": ("get", "events", "--all-namespaces", "--sort-by=.metadata.creationTimestamp"),
}
# kubectl describe makes several requests for each object, which would not end in time for thousands.
_OBJECTS_AT_SCALE = {
    "nodes.txt": ("describe", "nodes", f"--selector=!{POOL_LABEL}"),
    "simulated-nodes.txt": ("get", "nodes", f"--selector={POOL_LABEL}", "--show-labels"),
    "pods.txt": ("get", "pods", "--all-namespaces", "--output=wide"),
}
_SOURCES = {"secret": "secrets", "configMap": "configmaps"}

ReadData = Callable[[str, str, str], dict[str, str]]
"""Takes a resource, a namespace and a name."""


def export_logs(cluster: ClusterState, target: Path) -> None:
    """Copy the cluster's logs into a directory, without the secrets in them."""
    target.mkdir(parents=True, exist_ok=True)
    learn_secrets(cluster)
    # Not the whole record, which may hold a proxy's password.
    packages = "".join(
        f"{name} {used.version} from {used.source}\n" for name, used in cluster.record.all_packages.items()
    )
    (target / "versions.txt").write_text(packages)
    directory = cluster.directory
    for log in filter(Path.exists, (directory.supervisor_log, directory.bridge_log, directory.controllers_log)):
        with log.open("rb") as content:
            _copy(content, target / log.name)
    for node in cluster.record.spec.nodes:
        with tempfile.TemporaryFile() as archive:
            cluster.supervisor.archive_logs(node.name, archive)
            archive.seek(0)
            _extract_files(archive, target / node.name)
    asked = _OBJECTS | (_OBJECTS_AT_SCALE if cluster.record.spec.pools else {})
    with ThreadPoolExecutor() as pool:
        for name, answer in zip(asked, pool.map(partial(_ask_kubectl, cluster), asked.values()), strict=True):
            (target / name).write_text(redact(answer))


def export_pod_logs(cluster: ClusterState, pod: dict[str, Any], target: Path) -> None:
    """Copy the logs of one pod's containers. They are read from its node first, since the pod may be about to go."""
    metadata, node = pod["metadata"], cluster.reload().spec.node(pod["spec"].get("nodeName", "")).name
    # The kubelet knows a static pod by another UID than its mirror's.
    uid = metadata.get("annotations", {}).get("kubernetes.io/config.mirror", metadata["uid"])
    with tempfile.TemporaryFile() as archive:
        cluster.supervisor.archive_logs(node, archive, f"pods/{metadata['namespace']}_{metadata['name']}_{uid}")
        learn_secrets(cluster, pod)
        archive.seek(0)
        _extract_files(archive, target / node)


def _extract_files(archive: IO[bytes], target: Path) -> None:
    # Files only: the links in /var/log/containers would point into the host's /var/log.
    with suppress(tarfile.ReadError), tarfile.open(fileobj=archive) as tar:
        for member in filter(tarfile.TarInfo.isfile, tar):
            file = target / Path(os.path.normpath(f"/{member.name}")).relative_to("/")
            file.parent.mkdir(parents=True, exist_ok=True)
            if content := tar.extractfile(member):
                _copy(content, file)


def _copy(content: IO[bytes], file: Path) -> None:
    with file.open("wb") as copy:
        # The kubelet compresses a container's older logs.
        if file.suffix != ".gz":
            copy_redacted(content, copy.write)
            return
        shutil.copyfileobj(content, copy)
    scrub_file(file, Progress())


def _ask_kubectl(cluster: ClusterState, arguments: Sequence[str]) -> str:
    try:
        timeout = _KUBECTL_TIME * cluster.supervisor.setup.timeout_factor
        return exec.capture(
            exec.on_host(cluster), ["kubectl", "--context", cluster.context, *arguments], timeout=timeout
        )
    except AnykubeError as error:
        return f"{error}\n"


def learn_secrets(cluster: ClusterState, only: dict[str, Any] | None = None) -> None:
    """Learn the secrets of a cluster's config, and if the API answers, of all its pods or of `only` one."""
    cluster.record.spec.learn_secrets()
    with suppress(NotYet, AnykubeError, OSError), closing(Api(cluster)) as api:

        @cache
        def read(resource: str, namespace: str, name: str) -> dict[str, str]:
            answer = api.request("GET", f"/api/v1/namespaces/{namespace}/{resource}/{name}", tolerate=404)
            data: dict[str, str] = answer.json().get("data") or {}
            if resource == "secrets":
                return {key: base64.b64decode(value or "").decode(errors="replace") for key, value in data.items()}
            return data

        for pod in [only] if only else api.get("/api/v1/pods")["items"]:
            for sort in ("initContainers", "containers", "ephemeralContainers"):
                for container in pod["spec"].get(sort, ()):
                    _learn_from(container, pod["metadata"]["namespace"], read)


def _learn_from(container: dict[str, Any], namespace: str, read: ReadData) -> None:
    redaction.learn_command([*container.get("command", ()), *container.get("args", ())])
    for variable in container.get("env", ()):
        redaction.learn({variable["name"]: variable.get("value", "")})
    for field, resource in _SOURCES.items():
        for variable in container.get("env", ()):
            if source := variable.get("valueFrom", {}).get(f"{field}KeyRef"):
                value = read(resource, namespace, source["name"]).get(source["key"], "")
                redaction.learn({variable["name"]: value, source["key"]: value})
        for entry in container.get("envFrom", ()):
            if source := entry.get(f"{field}Ref"):
                data = read(resource, namespace, source["name"])
                redaction.learn({entry.get("prefix", "") + key: value for key, value in data.items()})
