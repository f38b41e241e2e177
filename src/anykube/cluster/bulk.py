"""A client of the API server for thousands of requests.

It shares its cores with the server, so it uses http.client, which takes a fifth of httpx's time for each.
"""

import json
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPException, HTTPSConnection
from typing import Any, Generic, NamedTuple, Self, TypeVar

import msgspec

from anykube import settings
from anykube.cluster.credentials import Keys
from anykube.cluster.state import ClusterState
from anykube.errors import ClusterError
from anykube.plan.model import BULK_USER, MASTERS

T = TypeVar("T")

METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

_CONNECTIONS = 8
_PATIENCE = 120
_RETRY_PAUSE, _REWATCH_PAUSE = 0.25, 0.01
_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
_PASSING = (HTTPStatus.TOO_MANY_REQUESTS, *range(HTTPStatus.BAD_GATEWAY, 600))
# An etcd that elects its leader, a race for a ResourceQuota, and an admission plugin that has not seen a new class yet.
_PASSING_SIGNS = (b"etcdserver:", b"the object has been modified", b"no PriorityClass with name anykube-")
# What a repeated request gets, if the first has had its effect.
_DONE_ALREADY = {"POST": b'"reason":"AlreadyExists"', **dict.fromkeys(("DELETE", "PATCH"), b'"reason":"NotFound"')}


class Call(NamedTuple):
    """A request that changes something. A PATCH is a strategic merge patch."""

    method: str
    path: str
    body: object = None


class Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""


class _Named(msgspec.Struct):
    metadata: Metadata


class _Change(msgspec.Struct):
    object: _Named


class _List(msgspec.Struct, Generic[T]):
    items: list[T] | None = None


class Bulk:
    """A client with every right, whose requests are not audited. It waits out a server that is busy or restarts."""

    def __init__(self, url: str, tls: ssl.SSLContext) -> None:
        self._address, self._tls = url.removeprefix("https://"), tls
        self._patience = _PATIENCE * settings.timeout_factor()

    @classmethod
    def of(cls, cluster: ClusterState) -> Self:
        return cls(cluster.api_url, Keys(cluster.directory.keys).client_tls(BULK_USER, MASTERS))

    def send(self, calls: Iterable[Call]) -> None:
        """Make some calls side by side, roughly in their order. The first that the server refuses ends the rest."""
        waiting, turn, over = iter(calls), threading.Lock(), threading.Event()

        def work() -> None:
            try:
                with closing(self._connection()) as connection:
                    while not over.is_set():
                        with turn:
                            if not (call := next(waiting, None)):
                                return
                        self._exchange(connection, call, _METADATA)
            except BaseException:
                over.set()
                raise

        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            try:
                for worker in [pool.submit(work) for _ in range(_CONNECTIONS)]:
                    worker.result()
            finally:
                over.set()

    def get(self, path: str, accept: str = "application/json") -> bytes:
        with closing(self._connection()) as connection:
            return self._exchange(connection, Call("GET", path), accept)

    def items(self, path: str, kind: type[T]) -> list[T]:
        """A collection. Only the fields that `kind` has are decoded."""
        listing: _List[T] = msgspec.json.decode(self.get(path), type=_List[kind])  # type: ignore[valid-type]
        return listing.items or []

    def metadata(self, path: str) -> list[Metadata]:
        listing = msgspec.json.decode(self.get(path, METADATA_LIST), type=_List[_Named])
        return [each.metadata for each in listing.items or ()]

    @contextmanager
    def following(self, path: str, see: Callable[[Metadata], None]) -> Iterator[None]:
        """Call `see` from another thread, for each object of a selection and each change, while the block lasts."""
        over, sockets = threading.Event(), list[socket.socket]()

        def follow() -> None:
            version = "0"
            # A busy server ends a watch that it cannot keep up with.
            while not over.is_set():
                with suppress(OSError, HTTPException, msgspec.DecodeError), closing(self._connection()) as connection:
                    query = f"{path}&watch=true&resourceVersion={version}"
                    connection.request("GET", query, headers=_headers("GET", _METADATA))
                    sockets[:] = [connection.sock]
                    with connection.getresponse() as answer:
                        for line in answer if answer.status == HTTPStatus.OK and not over.is_set() else ():
                            # An error has no name and no version, and so the next watch begins afresh.
                            metadata = msgspec.json.decode(line, type=_Change).object.metadata
                            version = metadata.resource_version or "0"
                            if metadata.name:
                                see(metadata)
                over.wait(_REWATCH_PAUSE)

        (follower := threading.Thread(target=follow, daemon=True)).start()
        try:
            yield
        finally:
            over.set()
            for each in sockets[:]:
                with suppress(OSError):
                    # Below TLS, which belongs to the thread that reads.
                    socket.socket.shutdown(each, socket.SHUT_RDWR)
            follower.join()

    def _connection(self) -> HTTPSConnection:
        return HTTPSConnection(self._address, timeout=self._patience, context=self._tls)

    def _exchange(self, connection: HTTPSConnection, call: Call, accept: str) -> bytes:
        body = None if call.body is None else msgspec.json.encode(call.body)
        deadline = time.monotonic() + self._patience
        while True:
            try:
                connection.request(call.method, call.path, body, _headers(call.method, accept))
                with connection.getresponse() as answer:
                    status, content = answer.status, answer.read()
                if status < HTTPStatus.MULTIPLE_CHOICES or _DONE_ALREADY.get(call.method, b"\0") in content:
                    return content
                failure = _refusal(call, status, content)
                if status not in _PASSING and not any(sign in content for sign in _PASSING_SIGNS):
                    raise failure
            except (OSError, HTTPException) as error:
                connection.close()
                failure = ClusterError(f"the API server did not answer: {error}")
            if time.monotonic() > deadline:
                raise failure
            time.sleep(_RETRY_PAUSE)


class Refused(ClusterError):
    """The API server has answered with an error."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def _headers(method: str, accept: str) -> dict[str, str]:
    content_type = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
    return {"User-Agent": "anykube", "Accept": accept, "Content-Type": content_type}


def _refusal(call: Call, status: int, content: bytes) -> ClusterError:
    message: Any = content[:500].decode(errors="replace")
    with suppress(ValueError, LookupError, TypeError):
        message = json.loads(content)["message"]
    return Refused(f"the API server refuses {call.method} {call.path.partition('?')[0]}: {message}", status)
