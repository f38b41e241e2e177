"""Getting images from the cluster's store into its nodes' containerd."""

import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from anykube import settings
from anykube.cluster import jobs
from anykube.cluster.handle import Handle
from anykube.errors import ClusterError, CommandError
from anykube.plan import containerd, registries

_START_TIME = 60
_RETRY_TIME = 0.1


def pull_images(cluster: Handle, wanted: Mapping[str, Iterable[str]]) -> None:
    """Pull into all nodes at once. `wanted` maps a node to its images."""
    snapshotter = containerd.snapshotter(cluster.record.host)
    ctr = [
        "ctr",
        "-n",
        "k8s.io",
        "images",
        "pull",
        f"--hosts-dir={registries.OWN_HOSTS}",
        f"--snapshotter={snapshotter}",
    ]

    def pull(node: str) -> None:
        deadline = time.monotonic() + _START_TIME * settings.timeout_factor()
        for image in wanted[node]:
            while complaint := _complaint(cluster, node, [*ctr, image]):
                # containerd may still be starting, and ctr gives up at once on a socket that refuses it.
                if containerd.SOCKET not in complaint or time.monotonic() > deadline:
                    raise ClusterError(f"containerd on {node} did not take {image}: {complaint}")
                time.sleep(_RETRY_TIME * settings.timeout_factor())

    with ThreadPoolExecutor() as pool:
        list(pool.map(pull, wanted))


def _complaint(cluster: Handle, node: str, command: list[str]) -> str | None:
    try:
        jobs.capture(jobs.in_node(cluster, node), command)
    except CommandError as error:
        return error.stderr.strip() or error.message
    return None
