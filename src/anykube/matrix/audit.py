"""What a cell's clients asked of the API server, and which of it that server does not serve."""

import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from typing import IO
from urllib.parse import quote

from msgspec.structs import replace

from anykube.cluster import ManagedCluster, NotYet
from anykube.compat.calls import Call, Calls, read_audit_logs
from anykube.plan import apiserver, replacements

_STOCK = ("kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy")
_BY_LOOKUP = {"get", "list", "watch", "delete", "deletecollection"}
_MOST_NAMED = 10


@dataclass(frozen=True)
class Audit:
    """What one cluster's audit logs say."""

    calls: Calls
    unserved: list[str]
    """A sentence about each API that a client asked for in vain."""
    is_untouched: bool
    """Whether it is certain that nothing but the cluster itself called the API."""


def audit(cluster: ManagedCluster) -> Audit:
    found: list[str] = []
    others: set[str] = set()
    everything = read_audit_logs(_logs(cluster, found), other_clients=others)
    incomplete = everything.incomplete
    if not found:
        incomplete = "no calls were recorded: the cluster config has its own audit flags, or the API server never ran"
    elif cluster.spec.bridge:
        incomplete = "the cluster had the bridge, so its server saw the calls after their translation"
    calls = [call for call in everything.calls if not _is_the_clusters_own(call, cluster)]
    _mark_unserved(calls, cluster)
    # kubectl looks up whichever version the server has. Only what it is given to write has a version of its own.
    kept = [call for call in calls if call.program != "kubectl" or call.unserved or set(call.verbs) - _BY_LOOKUP]
    is_untouched = not (calls or others - {"anykube"} or everything.incomplete) and bool(found)
    return Audit(Calls(calls=kept, incomplete=incomplete), _explain_unserved(kept, cluster), is_untouched)


def combined(audits: Sequence[Audit]) -> Calls:
    """The calls of several clusters, as if one cluster's had come after the other's."""
    calls: list[Call] = []
    for each in audits:
        before = max((call.last for call in calls), default=0)
        calls += (replace(call, first=call.first + before, last=call.last + before) for call in each.calls.calls)
    return Calls(calls=calls, incomplete=next(filter(None, (each.calls.incomplete for each in audits)), None))


def _explain_unserved(calls: list[Call], cluster: ManagedCluster) -> list[str]:
    sentences = (
        f"{call.program or call.user} got {call.refusal} for {call.api_version} {call.resource},"
        f" which this {cluster.version.series} cluster does not serve"
        for call in calls
        if call.unserved
    )
    return list(dict.fromkeys(sentences))[:_MOST_NAMED]


def _mark_unserved(calls: list[Call], cluster: ManagedCluster) -> None:
    # A test may have installed a CustomResourceDefinition, and removed it again.
    answered = {(call.api_version, call.resource) for call in calls if not call.refusal}
    if not (refused := [call for call in calls if (call.api_version, call.resource) not in answered]):
        return
    # The test may have left the API down.
    with closing(cluster.api()) as api, suppress(NotYet):

        @cache
        def served_in(group: str, version: str) -> set[str]:
            path = f"/apis/{quote(group)}/{quote(version)}" if group else f"/api/{quote(version)}"
            answer = api.request("GET", path, tolerate=404)
            return {each["name"] for each in answer.json().get("resources", [])} if answer.is_success else set()

        for call in refused:
            call.unserved = call.resource not in served_in(call.group, call.version)


def _logs(cluster: ManagedCluster, found: list[str]) -> Iterator[IO[bytes]]:
    for node in cluster.spec.with_role("control-plane"):
        with tempfile.TemporaryFile() as archive:
            cluster.archive_logs(node.name, archive, apiserver.AUDIT_LOGS)
            archive.seek(0)
            with suppress(tarfile.ReadError), tarfile.open(fileobj=archive) as tar:
                for log in filter(None, map(tar.extractfile, filter(tarfile.TarInfo.isfile, tar))):
                    found.append(node.name)
                    yield log


def _is_the_clusters_own(call: Call, cluster: ManagedCluster) -> bool:
    spec = cluster.spec
    if call.program not in _STOCK or replacements.wanted(spec, call.program).binary:
        return call.client == "anykube" or call.user in cluster.addon_users
    # A second scheduler of another version is the user's.
    return _release(call.client.partition("/")[2]) in {
        *map(_release, (*(node.kubernetes or "" for node in spec.nodes), *cluster.upgraded_from))
    }


def _release(version: str) -> str:
    return version.partition("-")[0].partition("+")[0]
