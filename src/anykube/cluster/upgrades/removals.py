"""The APIs that an upgrade drops: the objects that were written through them, and who has called them."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from http import HTTPStatus

from anykube.apis import Resource
from anykube.cluster import exec
from anykube.cluster.client import Api, qualified_name
from anykube.cluster.state import ClusterState
from anykube.plan.apiserver import AUDIT_LOGS
from anykube.plan.model import Manifest
from anykube.plan.removals import dropped, has_heir
from anykube.progress import Progress

_STOCK = (
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubelet",
    "kube-proxy",
    "anykube",
    "api-priority-and-fairness",
)
_MOST_NAMED = 10


def warn_of(cluster: ClusterState, api: Api, old: int, new: int, progress: Progress) -> None:
    if not (resources := dropped(old, new)):
        return
    callers, calls = _audited_callers(cluster, resources), _counted_calls(api)
    for resource in resources:
        key, stays = (resource.api.group, resource.api.version, resource.plural), has_heir(resource, new)
        objects = [each for each in _objects(api, resource) if not stays or _writers(each, resource)]
        writers = {writer for each in objects for writer in _writers(each, resource)}
        # The cluster's own components list and watch too, and the counts do not say who did.
        verbs = {verb: n for verb, n in calls[key].items() if verb not in ("LIST", "WATCH")}
        facts = []
        if objects:
            fate = "were written through it, and stay" if stays else "can no longer be read"
            facts.append(f"These objects {fate}: {_some(map(qualified_name, objects))}.")
        if named := callers[key] | writers:
            facts.append(f"It was called by {_some(sorted(named))}.")
        elif verbs and not cluster.record.spec.records_calls:
            facts.append(
                f"It has had {', '.join(f'{n} {verb}' for verb, n in verbs.items())} calls since the server started."
            )
        if facts:
            progress.warn(" ".join([f"1.{max(resource.served | resource.gated) + 1} drops {resource.api}.", *facts]))


def rewrite(api: Api, old: int, new: int, progress: Progress) -> None:
    """Store objects anew whose version the next minor drops. They keep the one that they were last written in."""
    for resource in dropped(old, new):
        # Events expire within an hour.
        for each in _objects(api, resource) if has_heir(resource, new) and resource.api.kind != "Event" else ():
            namespace = f"/namespaces/{each['metadata']['namespace']}" if resource.namespaced else ""
            path = f"/apis/{resource.api.api_version}{namespace}/{resource.plural}/{each['metadata']['name']}"
            answer = api.request(
                "PATCH",
                path,
                json={},
                headers={"Content-Type": "application/merge-patch+json"},
                tolerate=(*range(400, 600),),
            )
            if answer.is_error and answer.status_code != HTTPStatus.NOT_FOUND:
                progress.warn(
                    f"the {resource.api.kind} {qualified_name(each)} could not be stored anew: {answer.text[:300]}"
                )


def _objects(api: Api, resource: Resource) -> list[Manifest]:
    if "list" not in resource.verbs:
        return []
    answer = api.request("GET", f"/apis/{resource.api.api_version}/{resource.plural}", tolerate=HTTPStatus.NOT_FOUND)
    return [] if answer.is_error else answer.json().get("items") or []


def _writers(stored: Manifest, resource: Resource) -> set[str]:
    """The field managers that have written an object through an API, apart from the cluster's own."""
    entries = stored["metadata"].get("managedFields", ())
    managers = (each.get("manager", "") for each in entries if each.get("apiVersion") == resource.api.api_version)
    return {manager for manager in managers if not manager.startswith(_STOCK)}


def _audited_callers(cluster: ClusterState, resources: list[Resource]) -> dict[tuple[str, str, str], set[str]]:
    callers = defaultdict(set)
    patterns = [
        word for each in {each.api.api_version for each in resources} for word in ("-e", f'"requestURI":"/apis/{each}/')
    ]
    search = [
        "sh",
        "-c",
        f'cat /var/log/{AUDIT_LOGS}/* 2>/dev/null | grep -F "$@" | tail -n 20000',
        "callers",
        *patterns,
    ]
    for node in cluster.record.spec.with_role("control-plane"):
        for line in exec.capture(exec.in_node(cluster, node.name), search).splitlines():
            with suppress(ValueError, KeyError):  # The last line may be half written.
                event = json.loads(line)
                about, program = event["objectRef"], event.get("userAgent", "").partition("/")[0]
                if not program.startswith(_STOCK):
                    callers[about["apiGroup"], about["apiVersion"], about["resource"]].add(
                        f"{program} as {event['user']['username']}"
                    )
    return callers


def _counted_calls(api: Api) -> dict[tuple[str, str, str], dict[str, int]]:
    """How often the API server has had each verb, which it counts also where nothing is audited."""
    calls: dict[tuple[str, str, str], dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for text, count in re.findall(
        r"^apiserver_request_total\{(.*)\} (\S+)$", api.request("GET", "/metrics").text, re.MULTILINE
    ):
        labels = dict(re.findall(r'(\w+)="([^"]*)"', text))
        calls[labels["group"], labels["version"], labels["resource"]][labels["verb"]] += int(float(count))
    return calls


def _some(names: Iterable[str]) -> str:
    every = [*names]
    return ", ".join(every[:_MOST_NAMED]) + (f" and {len(every) - _MOST_NAMED} more" if every[_MOST_NAMED:] else "")
