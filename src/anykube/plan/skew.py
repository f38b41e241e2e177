"""Kubernetes' version skew policy, and what else a cluster's settings must meet to move to another version."""

import json
from collections.abc import Iterator

from anykube.binaries.packages import ETCD_UPGRADES_FROM, numbers
from anykube.config.spec import ClusterSpec
from anykube.errors import InputError
from anykube.versions import Version

_SCHEDULER_CONFIGS_END = {"v1alpha1": 19, "v1alpha2": 19, "v1beta1": 23, "v1beta2": 28, "v1beta3": 29}
"""The first minor that no longer reads each."""


def is_supported(kubelet: Version, server: Version) -> bool:
    return 0 <= server.minor - kubelet.minor <= (3 if kubelet.minor >= 25 else 2)


def require_supported(node: str, kubelet: Version, server: Version, *, remedy: str) -> None:
    if not is_supported(kubelet, server):
        how = "newer than" if kubelet.minor > server.minor else "too far behind"
        problem = f"{node} would run {kubelet}, which is {how} a control plane on {server} for the version skew policy"
        raise InputError(problem, remedy=remedy)


def etcd_can_move(now: str, to: str) -> bool:
    """Whether a release of etcd is newer than another, and can take over its data."""
    old, new = numbers(now), numbers(to)
    return new > old and (new[:2] == old[:2] or old >= ETCD_UPGRADES_FROM.get(new[:2], new))


def eviction_api(server: Version) -> str:
    return "policy/v1" if server.minor >= 22 else "policy/v1beta1"


def dropped_settings(spec: ClusterSpec, old: int, new: int) -> Iterator[str]:
    """The settings that one minor reads and a later one would not start with."""
    from anykube.apis import Catalogue

    own = spec.components.get("kube-scheduler")
    if own and own.config and not own.binary:
        version = str(json.loads(own.config.body).get("apiVersion"))
        if new >= _SCHEDULER_CONFIGS_END.get(version.rpartition("/")[2], new + 1):
            yield f"kube-scheduler 1.{new} does not read its config's {version}"
    resources = Catalogue.load().through(new).resources.values() if spec.runtime_config else []
    for api, value in spec.runtime_config.items():
        minors = {
            m
            for each in resources
            if f"{api}/".startswith(f"{each.api.api_version}/")
            for m in each.served | each.gated
        }
        if old in minors and new not in minors and value != "false":
            yield f"Kubernetes 1.{new} has no {api}, which runtimeConfig turns on"
