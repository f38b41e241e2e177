"""The CPU time and memory of a scheduler that runs on a real node, as a process or in a pod."""

import json
import os
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from anykube.cluster import Bulk, ManagedCluster
from anykube.errors import InputError
from anykube.plan.model import Manifest

_STOCK = "kube-scheduler"
_PROCESSES_OF_SERVICE = 'systemctl status -n0 "$1" | sed -n "s|^ *Main PID: \\([0-9]*\\).*|/proc/\\1|p"'
_PROCESSES_OF_CONTAINERS = 'grep -lsE "$1" /proc/[0-9]*/cgroup | sed "s|/cgroup$||"'
_READ = 'for process in $({}); do cat "$process/stat" 2>/dev/null || true; done'
_FIRST_FIELD, _USER_TIME, _SYSTEM_TIME, _START_TIME, _RESIDENT = 3, 14, 15, 22, 24


@dataclass(frozen=True)
class Usage:
    cpu_seconds: float
    resident_bytes: int
    processes: frozenset[tuple[str, str]]
    """Each one's node and start time, which change if the scheduler restarts."""


@dataclass(frozen=True)
class Scheduler:
    """A scheduler's replicas."""

    title: str
    places: tuple[tuple[str, str, str], ...]
    """Each is a node, a script that lists processes there, and the script's argument."""

    def usage(self, cluster: ManagedCluster) -> Usage:
        ticks = pages = 0
        processes = set()
        for node, script, argument in self.places:
            for line in cluster.node(node).exec("sh", "-c", _READ.format(script), "usage", argument).splitlines():
                fields = dict(enumerate(line.rpartition(")")[2].split(), _FIRST_FIELD))
                ticks += int(fields[_USER_TIME]) + int(fields[_SYSTEM_TIME])
                pages += int(fields[_RESIDENT])
                processes.add((node, fields[_START_TIME]))
        return Usage(ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE"), frozenset(processes))


def selected(cluster: ManagedCluster, api: Bulk, selector: str) -> Scheduler:
    """The scheduler whose pods a label selector matches."""
    pods = api.items(f"/api/v1/pods?labelSelector={quote(selector)}", dict[str, Any])
    if not (found := _in_pods(cluster, pods)):
        raise InputError(f"--scheduler-pods {selector} matches no pod that runs on a real node")
    return found


def behind(cluster: ManagedCluster, api: Bulk, name: str, namespace: str, pod: str) -> Scheduler | None:
    """The scheduler of a name that has bound a pod, if it can be told.

    One that is built on kube-scheduler signs its events with its name and its host's, which for a pod is the pod's.
    """
    events = f"/api/v1/namespaces/{namespace}/events?fieldSelector=reason=Scheduled,involvedObject.name={pod}"
    hosts = {each.get("reportingInstance", "").removeprefix(f"{name}-") for each in api.items(events, dict[str, Any])}
    for host in filter(None, hosts):
        if found := _in_pods(
            cluster, api.items(f"/api/v1/pods?fieldSelector=metadata.name={quote(host)}", dict[str, Any])
        ):
            return found
    running = [node for node in cluster.spec.nodes if node.name in cluster.pod_nodes()]
    if name == "default-scheduler" or name in _profiles(cluster):
        if cluster.spec.control_plane == "pods":
            return selected(cluster, api, f"component={_STOCK},tier=control-plane")
        name, nodes = _STOCK, [node for node in running if node.role == "control-plane"]
    else:
        nodes = [node for node in running if any(process.name == name for process in node.processes)]
    places = tuple((node.name, _PROCESSES_OF_SERVICE, name) for node in nodes)
    return Scheduler(f"{name} on {', '.join(node.name for node in nodes)}", places) if nodes else None


def _profiles(cluster: ManagedCluster) -> list[object]:
    own = cluster.spec.components.get("kube-scheduler")
    profiles = json.loads(own.config.body).get("profiles") if own and own.config else None
    return [profile.get("schedulerName") for profile in profiles or ()]


def _in_pods(cluster: ManagedCluster, pods: list[Manifest]) -> Scheduler | None:
    places, names, real = [], [], cluster.pod_nodes()
    for pod in (pod for pod in pods if pod["spec"].get("nodeName") in real):
        running = (each for each in pod["status"].get("containerStatuses", ()) if "running" in each["state"])
        if ids := [each["containerID"].rpartition("/")[2] for each in running]:
            places.append((pod["spec"]["nodeName"], _PROCESSES_OF_CONTAINERS, "|".join(ids)))
            names.append(f"{pod['metadata']['namespace']}/{pod['metadata']['name']}")
    return Scheduler(f"the pod {' and '.join(names)}", tuple(places)) if places else None
