"""Draining a node through the eviction API, which honours PodDisruptionBudgets, with DNS moved out of the way."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from http import HTTPStatus

from anykube.cluster import load, wait
from anykube.cluster.client import Api, NotYet, name_of, qualified_name
from anykube.cluster.state import ClusterState
from anykube.errors import AnykubeError, ClusterError
from anykube.plan import skew
from anykube.plan.model import Addon, Manifest
from anykube.progress import Progress
from anykube.versions import Version

_OURS = "anykube.io/cordoned-for-upgrade"
"""It tells our cordon from the user's, which stays."""
_POLL = 0.25
_QUIET_TIME = 10


@contextmanager
def drained(cluster: ClusterState, api: Api, node: str, *, timeout: float | None, progress: Progress) -> Iterator[None]:
    """Keep a node cordoned while the block lasts. Without a `timeout`, its pods stay."""
    waiter, path = wait.Waiter(cluster.supervisor), f"/api/v1/nodes/{node}"

    def cordon() -> None:
        if not api.get(path)["spec"].get("unschedulable"):
            api.patch(path, {"metadata": {"annotations": {_OURS: "true"}}, "spec": {"unschedulable": True}})

    def uncordon() -> None:
        if _OURS in api.get(path)["metadata"].get("annotations", {}):
            api.patch(path, {"metadata": {"annotations": {_OURS: None}}, "spec": {"unschedulable": None}})

    with ExitStack() as moved:
        for addon in cluster.plan().addons.values() if cluster.plan().runs_pods else ():
            moved.enter_context(_elsewhere(cluster, api, waiter, addon, node))
        waiter.until(f"the cordon of {node}", cordon)
        try:
            if timeout is not None:
                with progress.step(f"Draining {node}"):
                    _evict(cluster, api, node, timeout, progress)
            yield
        except AnykubeError:
            with suppress(NotYet):
                uncordon()
            raise
        waiter.until(f"the cordon of {node} to go", uncordon)


@contextmanager
def _elsewhere(cluster: ClusterState, api: Api, waiter: wait.Waiter, addon: Addon, node: str) -> Iterator[None]:
    """Move an add-on that is tied to a node, since a new kubelet may restart every container."""
    others = [each for each in cluster.pod_nodes() if each != node]
    if not (addon.away_from and addon.readiness and others and cluster.record.spec.node(node).role in addon.roles):
        yield
        return
    title, usual = addon.readiness.title, addon.readiness.workload

    def roll_out(workload: Manifest) -> None:
        waiter.until(f"the {name_of(workload)}", partial(api.apply, workload, if_present=True))
        evidence = partial(wait.log_of_workload, api, workload)
        waiter.until(f"{title} to move", partial(wait.rolled_out, api, workload), evidence=evidence)

    load.pull_images(cluster, {each: [image.name for image in addon.images] for each in others})
    try:
        roll_out(addon.away_from(usual, node))
        yield
    except AnykubeError:
        with suppress(NotYet):
            api.apply(usual, if_present=True)
        raise
    roll_out(usual)


def _evict(cluster: ClusterState, api: Api, node: str, timeout: float, progress: Progress) -> None:
    own = [each for each in cluster.plan().objects if each["kind"] == "Deployment"]
    began, has_told, at_first = time.monotonic(), False, None
    while True:
        try:
            pods = api.get(
                f"/api/v1/pods?fieldSelector=spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed"
            )["items"]
            if at_first is None and (bare := [qualified_name(pod) for pod in pods if _owner(pod) is None]):
                progress.warn(
                    f"these pods stay on {node}, since no controller would replace them: {', '.join(bare[:10])}"
                )
            # A successor that tolerates the cordon may come back here, and then stays.
            at_first = at_first or {pod["metadata"]["uid"] for pod in pods}
            pods = [pod for pod in pods if pod["metadata"]["uid"] in at_first]
            going = [pod for pod in pods if _owner(pod) not in (None, "DaemonSet", "Node") and not _is_of(pod, own)]
            if not (obstacles := [_ask_to_go(cluster, api, pod) for pod in going]):
                return
        except NotYet as state:
            obstacles = [str(state)]
        waited = time.monotonic() - began
        if waited > timeout:
            raise ClusterError(
                "\n  - ".join([f"{node} was not drained in {timeout:g} s:", *obstacles[:10]]),
                remedy="Give its pods room elsewhere or loosen the budget, and run this again. Or add --no-drain.",
            )
        if waited > _QUIET_TIME and not has_told:
            has_told = True
            progress.note(f"Still waiting: {obstacles[0]}")
        time.sleep(_POLL)


def _ask_to_go(cluster: ClusterState, api: Api, pod: Manifest) -> str:
    """Ask for a pod's eviction, and say why it is still there."""
    metadata = pod["metadata"]
    if "deletionTimestamp" not in metadata:
        # A StatefulSet's next pod has the same name.
        options = {"preconditions": {"uid": metadata["uid"]}}
        eviction = {
            "apiVersion": skew.eviction_api(Version.parse(cluster.record.spec.kubernetes)),
            "kind": "Eviction",
            "metadata": {"name": metadata["name"]},
            "deleteOptions": options,
        }
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}/eviction"
        refusals = (
            HTTPStatus.TOO_MANY_REQUESTS,
            HTTPStatus.INTERNAL_SERVER_ERROR,
            HTTPStatus.FORBIDDEN,
            HTTPStatus.BAD_REQUEST,
        )
        answer = api.request(
            "POST", path, json=eviction, tolerate=(HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT, *refusals)
        )
        if answer.status_code in refusals:
            status: Manifest = (
                answer.json() if "json" in answer.headers.get("Content-Type", "") else {"message": answer.text}
            )
            causes = [each["message"] for each in status.get("details", {}).get("causes", ())]
            return f"the pod {qualified_name(pod)} may not go: {' '.join(causes) or status.get('message')}"
    return f"the pod {qualified_name(pod)} has not ended"


def _owner(pod: Manifest) -> str | None:
    return next((each["kind"] for each in pod["metadata"].get("ownerReferences", ()) if each.get("controller")), None)


def _is_of(pod: Manifest, deployments: list[Manifest]) -> bool:
    """Whether a pod is one of our add-ons'. It tolerates the cordon, and would only come back."""
    metadata = pod["metadata"]
    return any(
        each["metadata"]["namespace"] == metadata["namespace"]
        and each["spec"]["selector"]["matchLabels"].items() <= metadata.get("labels", {}).items()
        for each in deployments
    )
