"""Copying out what explains a failure: every node's logs, and the state of the cluster's objects."""

import shutil
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

from anykube.cluster import jobs
from anykube.cluster.handle import Handle
from anykube.errors import AnykubeError

_KUBECTL_TIME = 10
_OBJECTS = {
    "nodes.txt": ("describe", "nodes"),
    "pods.txt": ("describe", "pods", "--all-namespaces"),
    "events.txt": ("get", "events", "--all-namespaces", "--sort-by=.metadata.creationTimestamp"),
}


def export_logs(cluster: Handle, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for file in (cluster.folder.record, cluster.folder.supervisor_log):
        shutil.copyfile(file, target / file.name)
    for node in cluster.supervisor.ask("status"):
        with tempfile.TemporaryFile() as archive:
            cluster.supervisor.ask("archive_logs", [archive.fileno()], machine=node)
            archive.seek(0)
            with tarfile.open(fileobj=archive) as tar:
                tar.extractall(target / node, filter=_only_files)
    for name, arguments in _OBJECTS.items():
        (target / name).write_text(_ask_kubectl(cluster, arguments))


def _only_files(member: tarfile.TarInfo, target: str) -> tarfile.TarInfo | None:
    # The links in /var/log/containers would point into the host's /var/log.
    return tarfile.data_filter(member, target) if member.isfile() else None


def _ask_kubectl(cluster: Handle, arguments: Sequence[str]) -> str:
    try:
        timeout = _KUBECTL_TIME * cluster.supervisor.setup.timeout_factor
        return jobs.capture(jobs.on_host(cluster), ["kubectl", *arguments], timeout=timeout)
    except AnykubeError as error:
        return f"{error}\n"
