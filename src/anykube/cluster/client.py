"""A small client of a cluster's API server."""

from collections.abc import Iterator
from datetime import UTC, datetime
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from anykube import settings
from anykube.cluster.credentials import Keys
from anykube.cluster.state import ClusterState
from anykube.errors import ClusterError
from anykube.plan.model import ADMIN, MASTERS, Manifest, NodePlan

if TYPE_CHECKING:
    import httpx

_REQUEST_TIME = 10
# Server-side apply may be gated off, and it refuses a field that the version lacks, which a plain create drops.
_CANNOT_APPLY = (HTTPStatus.UNSUPPORTED_MEDIA_TYPE, HTTPStatus.BAD_REQUEST, HTTPStatus.INTERNAL_SERVER_ERROR)


class NotYet(Exception):
    """What is being waited for has not happened. The message says how things stand."""


class Api:
    """A client with the administrator's rights. Nearly every failure is `NotYet`, since a starting server has many."""

    def __init__(self, cluster: ClusterState) -> None:
        # Slow to import, so not before the API server has been started.
        import httpx

        self._unanswered = httpx.TransportError
        self._resources: dict[tuple[str, str], Any] = {}
        timeout_factor = settings.timeout_factor()
        self._keys = Keys(cluster.directory.keys)
        self.tls = self._keys.client_tls(ADMIN, MASTERS)
        self._client = httpx.Client(
            base_url=cluster.api_url,
            verify=self.tls,
            trust_env=False,
            # A server that waits for etcd takes connections and leaves them hanging.
            timeout=httpx.Timeout(_REQUEST_TIME * timeout_factor, connect=timeout_factor),
            headers={"User-Agent": "anykube"},
        )

    def close(self) -> None:
        self._client.close()

    def get(self, path: str) -> Any:
        return self.request("GET", path).json()

    def watch(self, path: str) -> Iterator[bytes]:
        """The lines of a watch, each an event as JSON. They begin with the objects that exist."""
        try:
            with self._client.stream("GET", f"{path}{'&' if '?' in path else '?'}watch=true", timeout=None) as answer:
                if answer.is_error:
                    raise NotYet(f"the watch of {path} gave {answer.status_code}")
                # Not iter_lines, which also splits at the line separators of Unicode.
                rest = b""
                for chunk in answer.iter_bytes():
                    *lines, rest = (rest + chunk).split(b"\n")
                    yield from lines
        except self._unanswered as error:
            raise NotYet(f"the API server did not answer: {error}") from error

    def find(self, manifest: Manifest) -> Manifest | None:
        """The stored object of a manifest's kind and name."""
        answer = self.request("GET", self.path_of(manifest), tolerate=HTTPStatus.NOT_FOUND)
        return answer.json() if answer.is_success else None

    def path_of(self, manifest: Manifest) -> str:
        return f"{self._collection_of(manifest)}/{manifest['metadata']['name']}"

    def apply(self, manifest: Manifest, *, if_present: bool = False) -> None:
        """Make or update an object by server-side apply. One whose fields somebody else has changed stays as it is."""
        manifest = self._keys.with_authority(manifest)
        collection, path = self._collection_of(manifest), self.path_of(manifest)
        if if_present and not self.find(manifest):
            return
        if manifest["kind"] == "APIService":
            # Old servers have no schema for it, and then panic: https://github.com/kubernetes/kubernetes/issues/107727
            self.request("POST", collection, json=manifest, tolerate=HTTPStatus.CONFLICT)
            return
        try:
            answer = self.request(
                "PATCH",
                f"{path}?fieldManager=anykube",
                json=manifest,
                headers={"Content-Type": "application/apply-patch+yaml"},
                tolerate=(HTTPStatus.CONFLICT, *_CANNOT_APPLY),
            )
            if answer.status_code in _CANNOT_APPLY:
                self.request("POST", collection, json=manifest, tolerate=HTTPStatus.CONFLICT)
        except ClusterError:
            # Some fields of an object that exists cannot be changed.
            if not self.find(manifest):
                raise

    def mark_node(self, node: NodePlan) -> None:
        """Give a Node its labels and annotations. A kubelet may not give itself a role."""
        marks = {"labels": node.labels, "annotations": node.annotations}
        self.patch(f"/api/v1/nodes/{node.name}", {"metadata": {kind: some for kind, some in marks.items() if some}})

    def give_pod_cidr(self, node: NodePlan) -> None:
        self.patch(
            f"/api/v1/nodes/{node.name}", {"spec": {"podCIDR": node.pod_subnets[0], "podCIDRs": node.pod_subnets}}
        )

    def delete(self, path: str) -> None:
        self.request("DELETE", path, tolerate=HTTPStatus.NOT_FOUND)

    def patch(self, path: str, changes: Manifest) -> None:
        self.request("PATCH", path, json=changes, headers={"Content-Type": "application/merge-patch+json"})

    def request(
        self, method: str, path: str, *, tolerate: int | tuple[int, ...] = (), **options: Any
    ) -> "httpx.Response":
        try:
            response = self._client.request(method, path, **options)
        except self._unanswered as error:
            raise NotYet(f"the API server did not answer: {error}") from error
        if response.status_code == HTTPStatus.UNPROCESSABLE_ENTITY:
            raise ClusterError(f"the API server refuses {path}: {response.json().get('message')}")
        if response.is_error and response.status_code not in (tolerate if isinstance(tolerate, tuple) else [tolerate]):
            lines = [line for line in response.text.splitlines() if not line.startswith("[+]")]
            raise NotYet(f"{method} {path} gave {response.status_code}: {' '.join(lines)[:500]}")
        return response

    def _collection_of(self, manifest: Manifest) -> str:
        version, kind = manifest["apiVersion"], manifest["kind"]
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        if (version, kind) not in self._resources:
            served = (each for each in self.get(root)["resources"] if "/" not in each["name"])
            self._resources |= {(version, each["kind"]): each for each in served}
        if not (resource := self._resources.get((version, kind))):
            raise NotYet(f"the API server does not serve {kind} in {version}")
        namespace = f"/namespaces/{manifest['metadata'].get('namespace', 'default')}" if resource["namespaced"] else ""
        return f"{root}{namespace}/{resource['name']}"


def name_of(manifest: Manifest) -> str:
    """An object's kind and name, such as `Service kube-system/kube-dns`."""
    return f"{manifest['kind']} {qualified_name(manifest)}"


def qualified_name(manifest: Manifest) -> str:
    """An object's name, after its namespace if it has one."""
    metadata = manifest["metadata"]
    return "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))


def timestamp_now() -> str:
    """The time as the API writes it, so that it can be compared with the API's timestamps as text."""
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
