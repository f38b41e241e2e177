"""The same kwok on a bare etcd, API server, controller manager and scheduler, with kwokctl's flags."""

import ssl
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import msgspec

from anykube import programs, settings
from anykube.binaries.supply import provide_only
from anykube.cluster import BareServer, Bulk, Call
from anykube.cluster.client import timestamp_now
from anykube.config.spec import ClusterSpec
from anykube.plan import simulated
from anykube.plan.addons import kwok
from anykube.plan.model import as_arguments
from anykube.plan.network import Network
from anykube.progress import Progress
from anykube.versions import Version

_UNLIMITED = {
    "max-requests-inflight": "0",
    "max-mutating-requests-inflight": "0",
    "enable-priority-and-fairness": "false",
}
_CLIENT = {"kube-api-qps": "5000", "kube-api-burst": "10000", "leader-elect": "false", "secure-port": "0"}
_MONITOR = {"node-monitor-period": "25s", "node-monitor-grace-period": "200s"}
_POLL = 0.1


class _Taint(msgspec.Struct):
    key: str


class _Spec(msgspec.Struct):
    taints: list[_Taint]


class _Node(msgspec.Struct):
    spec: _Spec


@contextmanager
def cluster(version: Version, count: int) -> Iterator[tuple[BareServer, Bulk]]:
    """A cluster whose nodes are Ready, untainted and kwok's. They are made by the same client as anykube's."""
    program = provide_only([kwok.NAME], version, Progress())[kwok.NAME].root / "bin" / kwok.NAME
    spec = replace(ClusterSpec.named("bare"), kubernetes=str(version)).with_simulated(count)
    network = Network(spec.networking.node_subnets, spec.networking.pod_subnets, spec.networking.service_subnets)
    with BareServer(version, Progress(), flags=_UNLIMITED) as server, ExitStack() as stack:
        (server.directory / "kwok.yaml").write_text(kwok.config(*kwok.stages()))
        no_http = {"port": "0"} if version.minor < 23 else {}
        for path, flags in (
            (server.program("kube-controller-manager"), _CLIENT | _MONITOR | no_http),
            (server.program("kube-scheduler"), _CLIENT | no_http),
            (
                program,
                {"config": "kwok.yaml", "manage-all-nodes": "true", "node-lease-duration-seconds": "200", "v": "WARN"},
            ),
        ):
            log = stack.enter_context((server.directory / f"{path.name}.log").open("ab"))
            arguments = as_arguments({"kubeconfig": str(server.kubeconfig), **flags})
            stack.enter_context(programs.in_background(path, *arguments, cwd=server.directory, log=log.fileno()))
        tls = ssl.create_default_context(cadata=server.authority.public.decode())
        tls.load_cert_chain(server.directory / "admin.crt", server.directory / "admin.key")
        api, now, architecture = Bulk(server.url, tls), timestamp_now(), settings.architecture()
        nodes = (
            simulated.node(spec, network, pool, n, architecture=architecture, now=now)
            for n, pool in spec.simulated.items()
        )
        api.send(Call("POST", "/api/v1/nodes", node) for node in nodes)
        for only, wanted in ((f"?fieldSelector=metadata.name={spec.simulated_name(count)}", 1), ("", count)):
            while not _are_schedulable(api, only, wanted):
                time.sleep(_POLL)
        yield server, api


def _are_schedulable(api: Bulk, query: str, count: int) -> bool:
    leases = api.metadata(f"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases{query}")
    return len(leases) == count and all(
        len(node.spec.taints) == 1 for node in api.items(f"/api/v1/nodes{query}", _Node)
    )
