"""The course of a benchmark: a warm-up and the runs of each workload, each on empty nodes, in Go's format."""

import json
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from anykube import settings
from anykube.bench.schedule import binding, usage
from anykube.bench.schedule.workloads import LABEL, Load, Node, Workload, finished
from anykube.cluster import Bulk, Call, ManagedCluster, Refused, new_id
from anykube.config.pools import KWOK_TAINT, POOL_LABEL, ZONE_LABEL
from anykube.config.units import parse_millicores
from anykube.errors import AnykubeError, ClusterError, InputError
from anykube.locks import try_lock
from anykube.plan.model import Manifest
from anykube.progress import Progress

_MOST_TO_WARM_UP = 1000
_PERCENTILES = (50, 90, 99)
_PRIORITY_CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"
_EVENT_PATIENCE, _POLL = 2, 0.05


@dataclass(frozen=True)
class Request:
    workloads: Sequence[Workload]
    pods: int
    count: int
    scheduler_name: str | None
    scheduler_pods: str | None
    patience: float


def run(cluster: ManagedCluster, request: Request, progress: Progress, write: Callable[[str], None]) -> None:
    """Measure, and `write` each line of the results as it comes."""
    cluster.require_usable(progress)
    if not cluster.spec.simulated:
        raise InputError(
            f"the cluster {cluster.name} has no simulated nodes for the pods",
            remedy=f"Add some: anykube add node --simulated --count 1000 -n {cluster.name}",
        )
    with _alone(cluster), ExitStack() as stack:
        benchmark = _Benchmark(cluster, request, progress)
        stack.callback(benchmark.clean_up)
        # The version is no configuration line, which would keep `bench compare` from comparing two versions.
        progress.note(f"Measuring on Kubernetes {cluster.kubernetes}")
        for line in ("goos: linux", f"goarch: {settings.architecture()}", "pkg: anykube/schedule"):
            write(line)
        for workload in request.workloads:
            benchmark.measure(workload, write)
    write("PASS")


@contextmanager
def _alone(cluster: ManagedCluster) -> Iterator[None]:
    with (cluster.directory / "benchmark.lock").open("ab") as lock:
        if not try_lock(lock.fileno()):
            raise InputError(f"another benchmark is running on {cluster.name}", remedy="Wait for it to end.")
        yield


class _Benchmark:
    def __init__(self, cluster: ManagedCluster, request: Request, progress: Progress) -> None:
        self._cluster, self._request, self._progress = cluster, request, progress
        self._api = cluster.bulk_api()
        self._scheduler = usage.selected(cluster, self._api, request.scheduler_pods) if request.scheduler_pods else None
        self._namespace = f"anykube-bench-{new_id()}"
        # Those of a benchmark that was killed.
        self.clean_up()
        self._nodes = _look_at_nodes(self._api)
        self._api.send(
            [Call("POST", "/api/v1/namespaces", {"metadata": {"name": self._namespace, "labels": {LABEL: ""}}})]
        )
        cluster.wait_until_pods_are_admitted(self._namespace)

    def measure(self, workload: Workload, write: Callable[[str], None]) -> None:
        request, namespace = self._request, workload.namespace or self._namespace
        name = f"BenchmarkSchedule/workload={workload.name}/nodes={len(self._nodes)}/pods={request.pods}"
        try:
            with self._progress.step(f"Warming up for {workload.name}"):
                load = workload.make(min(request.pods, _MOST_TO_WARM_UP), self._nodes)
                with self._prepared(load, namespace) as pods:
                    binding.bind(self._api, namespace, pods, patience=request.patience)
                    scheduler = self._scheduler or self._find_scheduler(namespace, pods[0])
            for number in range(1, request.count + 1):
                with self._progress.step(f"Run {number} of {request.count} of {workload.name}"):
                    values = self._run(workload.make(request.pods, self._nodes), namespace, scheduler)
                write(
                    "\t".join(
                        [
                            name,
                            "1",
                            *(f"{value:.{1 if unit == 'pods/s' else 0}f} {unit}" for unit, value in values.items()),
                        ]
                    )
                )
        except AnykubeError:
            # So that a gate which reads only the results fails too.
            write(f"--- FAIL: {name}\nFAIL")
            raise

    def clean_up(self) -> None:
        self._delete_pods()
        for collection in (_PRIORITY_CLASSES, "/api/v1/namespaces"):
            with suppress(Refused):  # Old servers refuse to delete a namespace twice.
                ours = self._api.metadata(f"{collection}?labelSelector={LABEL}")
                self._api.send(Call("DELETE", f"{collection}/{each.name}") for each in ours)

    def _run(self, load: Load, namespace: str, scheduler: usage.Scheduler | None) -> dict[str, float]:
        with self._prepared(load, namespace) as pods:
            before = scheduler.usage(self._cluster) if scheduler else None
            timing = binding.bind(self._api, namespace, pods, patience=self._request.patience)
            after = scheduler.usage(self._cluster) if scheduler else None
        values = {
            "pods/s": len(pods) / timing.seconds,
            **{f"p{p}-ns": timing.percentile(p) * 1e9 for p in _PERCENTILES},
        }
        if not (scheduler and before and after):
            return values
        if not before.processes or not before.processes <= after.processes:
            raise ClusterError(f"the scheduler, {scheduler.title}, has ended or restarted during the benchmark")
        cpu = (after.cpu_seconds - before.cpu_seconds) * 1e9 / len(pods)
        return values | {"cpu-ns/pod": cpu, "rss-B": after.resident_bytes}

    @contextmanager
    def _prepared(self, load: Load, namespace: str) -> Iterator[list[Manifest]]:
        """The pods to time, for the length of a block. Afterwards the nodes are empty again."""
        run, scheduler = new_id(), self._request.scheduler_name

        def named(pods: list[Manifest], run: str) -> list[Manifest]:
            return [finished(pod, name=f"bench-{run}-{n}", run=run, scheduler=scheduler) for n, pod in enumerate(pods)]

        self._api.send(Call("POST", _PRIORITY_CLASSES, each) for each in load.priority_classes)
        binding.create(self._api, namespace, named(load.before, f"{run}-before"))
        self._wait_until_started(f"{run}-before", namespace)
        yield named(load.pods, run)
        self._delete_pods()
        # They would stay for an hour, and each run would meet a larger etcd than the last.
        events = f"/api/v1/namespaces/{namespace}/events"
        ours = (each for each in self._api.metadata(events) if each.name.startswith(f"bench-{run}-"))
        self._api.send(Call("DELETE", f"{events}/{each.name}") for each in ours)

    def _wait_until_started(self, run: str, namespace: str) -> None:
        """Wait until kwok has caught up, so that its work is not timed."""
        pending = f"/api/v1/namespaces/{namespace}/pods?labelSelector={LABEL}={run}&fieldSelector=status.phase=Pending"
        fewest, since = math.inf, time.monotonic()
        while left := len(self._api.metadata(pending)):
            if left < fewest:
                fewest, since = left, time.monotonic()
            elif time.monotonic() > since + self._request.patience:
                raise ClusterError(f"kwok has not started {left:,} of the pods that fill the nodes")
            time.sleep(_POLL * 10)

    def _delete_pods(self) -> None:
        pods = self._api.metadata(f"/api/v1/pods?labelSelector={LABEL}")
        paths = (f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}?gracePeriodSeconds=0" for pod in pods)
        self._api.send(Call("DELETE", path) for path in paths)

    def _find_scheduler(self, namespace: str, pod: Manifest) -> usage.Scheduler | None:
        path = f"/api/v1/namespaces/{namespace}/pods/{pod['metadata']['name']}"
        # An admission webhook may have picked it.
        name = json.loads(self._api.get(path))["spec"]["schedulerName"]
        deadline = time.monotonic() + _EVENT_PATIENCE
        while not (found := usage.behind(self._cluster, self._api, name, namespace, pod["metadata"]["name"])):
            if time.monotonic() > deadline:
                self._progress.warn(
                    f"the process of {name} was not found, so the results lack its CPU and memory."
                    " If it runs in a pod, give its labels with --scheduler-pods."
                )
                return None
            time.sleep(_POLL)
        self._progress.note(f"The scheduler {name} is {found.title}")
        return found


def _look_at_nodes(api: Bulk) -> list[Node]:
    requested = Counter[str]()
    for pod in api.items("/api/v1/pods?fieldSelector=status.phase!=Succeeded,status.phase!=Failed", dict[str, Any]):
        requests = (container.get("resources", {}).get("requests", {}) for container in pod["spec"]["containers"])
        requested[pod["spec"].get("nodeName", "")] += sum(parse_millicores(each.get("cpu", 0)) for each in requests)

    def described(node: Manifest) -> Node:
        name, labels = node["metadata"]["name"], node["metadata"]["labels"]
        taints = (each for each in node["spec"].get("taints", ()) if each["effect"] != "PreferNoSchedule")
        free = max(0, parse_millicores(node["status"]["allocatable"].get("cpu", 0)) - requested[name])
        return Node(
            name,
            labels[POOL_LABEL],
            all(each["key"] == KWOK_TAINT.key for each in taints),
            labels.get(ZONE_LABEL),
            free,
        )

    return [*map(described, api.items(f"/api/v1/nodes?labelSelector={POOL_LABEL}", dict[str, Any]))]
