"""One run: making pods as quickly as the API takes them, and timing each until it is bound."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException
from typing import Any

import msgspec

from anykube.bench.schedule.workloads import LABEL
from anykube.cluster import Bulk, Call, Refused
from anykube.errors import AnykubeError, ClusterError, InputError
from anykube.plan.model import Manifest
from anykube.text import one_line

_LONGEST_REASON = 1000


class NeverBound(AnykubeError):
    """The scheduler has left pods pending."""

    exit_status = 1


@dataclass(frozen=True)
class Timing:
    seconds: float
    """From the first pod's creation to the last one's binding."""
    latencies: list[float]
    """From each pod's creation to its binding, shortest first."""


class _Metadata(msgspec.Struct):
    name: str = ""


class _Object(msgspec.Struct):
    metadata: _Metadata


class _Event(msgspec.Struct):
    object: _Object


def create(api: Bulk, namespace: str, pods: Sequence[Manifest], began: dict[str, float] | None = None) -> None:
    def calls() -> Iterator[Call]:
        for pod in pods:
            if began is not None:
                began[pod["metadata"]["name"]] = time.monotonic()
            yield Call("POST", f"/api/v1/namespaces/{namespace}/pods", pod)

    try:
        api.send(calls())
    except Refused as error:
        if error.status < HTTPStatus.INTERNAL_SERVER_ERROR:
            raise InputError(error.message) from None
        raise


def bind(api: Bulk, namespace: str, pods: Sequence[Manifest], *, patience: float) -> Timing:
    """Make pods that share one value of `LABEL`. It fails if none is bound for `patience` seconds while some wait."""
    ours = f"/api/v1/namespaces/{namespace}/pods?labelSelector={LABEL}={pods[0]['metadata']['labels'][LABEL]}"
    began: dict[str, float] = {}
    bound: dict[str, float] = {}
    with api.watch(f"{ours}&fieldSelector=spec.nodeName!=&resourceVersion=0") as (lines, hang_up):

        def follow() -> None:
            with suppress(OSError, HTTPException, msgspec.DecodeError):
                for line in lines:
                    if name := msgspec.json.decode(line, type=_Event).object.metadata.name:
                        bound.setdefault(name, time.monotonic())
                    if len(bound) == len(pods):
                        return

        (watcher := threading.Thread(target=follow, daemon=True)).start()
        try:
            create(api, namespace, pods, began)
            last = time.monotonic()
            while watcher.is_alive():
                last = max([last, *bound.copy().values()])
                if (left := last + patience - time.monotonic()) <= 0:
                    raise _never_bound(
                        api, f"{ours}&fieldSelector=spec.nodeName=", len(pods) - len(bound), len(pods), patience
                    )
                watcher.join(left)
        finally:
            with suppress(OSError):
                hang_up()
            watcher.join()
    if len(bound) < len(pods):
        raise ClusterError("the API server ended the watch of the pods, so their times are unknown")
    return Timing(max(bound.values()) - min(began.values()), sorted(bound[name] - began[name] for name in began))


def _never_bound(api: Bulk, pending: str, missing: int, total: int, patience: float) -> NeverBound:
    reasons = Counter(map(_reason, api.items(pending, dict[str, Any]))) or Counter(["something has deleted them"])
    lines = "".join(f"\n    {count:,}: {reason}" for reason, count in reasons.most_common(3))
    return NeverBound(f"{missing:,} of {total:,} pods were not bound, and none has been for {patience:g} s{lines}")


def _reason(pod: Manifest) -> str:
    for condition in pod["status"].get("conditions", ()):
        if condition["type"] == "PodScheduled":
            return one_line(f"{condition.get('reason')}: {condition.get('message')}", _LONGEST_REASON)
    return f"no scheduler named {pod['spec']['schedulerName']} has said anything of them"
