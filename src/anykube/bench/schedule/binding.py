"""One run: making pods as quickly as the API takes them, and timing their bindings."""

import math
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from anykube.bench.schedule.workloads import LABEL
from anykube.cluster import Bulk, Call, Metadata, Refused
from anykube.errors import AnykubeError, InputError
from anykube.plan.model import Manifest
from anykube.text import one_line

_LONGEST_REASON = 1000


class NeverBound(AnykubeError):
    """The scheduler has left pods pending."""

    exit_status = 1


@dataclass(frozen=True)
class Timing:
    latencies: list[float]
    """The seconds from the start of the run until each pod was bound, shortest first.

    They are not counted from each pod's creation. A busy machine delays that too, which would hide the slowness, and
    the small rest varies three times as much from run to run.
    """

    @property
    def seconds(self) -> float:
        return self.latencies[-1]

    def percentile(self, percent: int) -> float:
        return self.latencies[math.ceil(len(self.latencies) * percent / 100) - 1]


def create(api: Bulk, namespace: str, pods: Sequence[Manifest]) -> None:
    try:
        api.send(Call("POST", f"/api/v1/namespaces/{namespace}/pods", pod) for pod in pods)
    except Refused as error:
        if error.status < HTTPStatus.INTERNAL_SERVER_ERROR:
            raise InputError(error.message) from None
        raise


def bind(api: Bulk, namespace: str, pods: Sequence[Manifest], *, patience: float) -> Timing:
    """Make pods that share one value of `LABEL`. It fails if none is bound for `patience` seconds while some wait."""
    ours = f"/api/v1/namespaces/{namespace}/pods?labelSelector={LABEL}={pods[0]['metadata']['labels'][LABEL]}"
    bound: dict[str, float] = {}
    done = threading.Event()

    def see(pod: Metadata) -> None:
        bound.setdefault(pod.name, time.monotonic())
        if len(bound) == len(pods):
            done.set()

    with api.following(f"{ours}&fieldSelector=spec.nodeName!=", see):
        began = time.monotonic()
        create(api, namespace, pods)
        last = time.monotonic()
        while not done.wait(last + patience - time.monotonic()):
            if (last := max([last, *bound.copy().values()])) + patience <= time.monotonic():
                pending = f"{ours}&fieldSelector=spec.nodeName="
                raise _never_bound(api, pending, len(pods) - len(bound), len(pods), patience)
    return Timing(sorted(moment - began for moment in bound.values()))


def _never_bound(api: Bulk, pending: str, missing: int, total: int, patience: float) -> NeverBound:
    reasons = Counter(map(_reason, api.items(pending, dict[str, Any]))) or Counter(["something has deleted them"])
    lines = "".join(f"\n    {count:,}: {reason}" for reason, count in reasons.most_common(3))
    return NeverBound(f"{missing:,} of {total:,} pods were not bound, and none has been for {patience:g} s{lines}")


def _reason(pod: Manifest) -> str:
    for condition in pod["status"].get("conditions", ()):
        if condition["type"] == "PodScheduled":
            return one_line(f"{condition.get('reason')}: {condition.get('message')}", _LONGEST_REASON)
    return f"no scheduler named {pod['spec']['schedulerName']} has said anything of them"
