"""Getting images from the cluster's store into its nodes' containerd."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from anykube.cluster import jobs
from anykube.cluster.handle import Handle
from anykube.errors import ClusterError, CommandError
from anykube.plan import containerd, registries

_CONNECT_TIME = 60


def pull_images(cluster: Handle, wanted: Mapping[str, Iterable[str]]) -> None:
    """Pull into all nodes at once. `wanted` maps a node to its images."""
    timeout = f"--connect-timeout={_CONNECT_TIME * cluster.supervisor.setup.timeout_factor:g}s"
    ctr = ["ctr", "--namespace=k8s.io", timeout, "images", "pull", f"--hosts-dir={registries.OWN_HOSTS}"]
    ctr.append(f"--snapshotter={containerd.snapshotter(cluster.record.host)}")

    def pull(node: str) -> None:
        for image in wanted[node]:
            try:
                jobs.capture(jobs.in_node(cluster, node), [*ctr, image])
            except CommandError as error:
                raise ClusterError(f"containerd on {node} did not take {image}: {error.stderr.strip()}") from None

    with ThreadPoolExecutor() as pool:
        list(pool.map(pull, wanted))
