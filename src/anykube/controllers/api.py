"""The controllers' client of the API server, and a copy of a collection that follows it by list and watch.

It uses http.client, which takes a fifth of httpx's time to import.
"""

import json
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path
from typing import Any

from anykube.config.pools import POOL_LABEL
from anykube.errors import ClusterError

Object = dict[str, Any]

UNSIMULATED_NODES = f"/api/v1/nodes?labelSelector=!{POOL_LABEL}"

_REQUEST_TIME = 15
# A server that has lost its power closes no connection. This is how long that can go unnoticed.
_WATCH_TIME = 30
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0


class ApiError(ClusterError):
    """A request has failed. `code` is its HTTP status, or None if there was no answer."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


class Api:
    """A client that any thread may use, since each request has a connection of its own."""

    def __init__(self, server: str, authority: str, certificate: Path, timeout_factor: float) -> None:
        self._address = server.removeprefix("https://")
        self._timeout = _REQUEST_TIME * timeout_factor
        self._tls = ssl.create_default_context(cafile=authority)
        self._tls.load_cert_chain(certificate)

    def request(self, method: str, path: str, body: Object | None = None, *, tolerate: int | None = None) -> Any:
        """The server's answer, or None if its status is `tolerate`. A PATCH is a JSON merge patch."""
        try:
            with self._open(method, path, body, self._timeout) as answer:
                return json.load(answer)
        except ApiError as error:
            if tolerate is None or error.code != tolerate:
                raise
            return None

    def find(self, path: str) -> Object | None:
        found: Object | None = self.request("GET", path, tolerate=HTTPStatus.NOT_FOUND)
        return found

    def watch(self, path: str, version: str) -> Iterator[Object]:
        """The events after a resource version, until the server ends the watch."""
        query = f"watch=true&allowWatchBookmarks=true&timeoutSeconds={_WATCH_TIME}&resourceVersion={version}"
        with self._open("GET", f"{path}{'&' if '?' in path else '?'}{query}", None, _WATCH_TIME + self._timeout) as f:
            for event in map(json.loads, f):
                if event["type"] == "ERROR":
                    raise ApiError(f"the watch of {path} has ended: {event['object'].get('message')}")
                yield event

    def record_event(self, source: str, kind: str, about: Object, severity: str, reason: str, message: str) -> None:
        """Write an Event about an object of the core group. As in client-go, one that cannot be written is lost."""
        metadata, now = about["metadata"], time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        names = {key: metadata[key] for key in ("namespace", "name", "uid") if key in metadata}
        event = {
            "metadata": {"name": f"{metadata['name'][:230].rstrip('.-')}.{time.time_ns():x}"},
            "involvedObject": {"apiVersion": "v1", "kind": kind, **names},
            "source": {"component": source},
            "type": severity,
            "reason": reason,
            "message": message,
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        with suppress(ApiError):
            self.request("POST", f"/api/v1/namespaces/{metadata.get('namespace', 'default')}/events", event)

    @contextmanager
    def _open(self, method: str, path: str, body: Object | None, timeout: float) -> Iterator[HTTPResponse]:
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        # Reports and `compat` leave out the calls of this user agent.
        headers = {"User-Agent": "anykube", "Content-Type": content_type}
        try:
            with closing(HTTPSConnection(self._address, timeout=timeout, context=self._tls)) as connection:
                connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
                with connection.getresponse() as answer:
                    if answer.status >= HTTPStatus.MULTIPLE_CHOICES:
                        problem = f"{method} {path.partition('?')[0]} gave {answer.status}: {_message(answer.read())}"
                        raise ApiError(problem, answer.status)
                    yield answer
        except (OSError, HTTPException, ValueError) as error:
            raise ApiError(f"the API server did not answer: {error}") from error


class Mirror:
    """The objects of one collection, which a thread keeps up to date.

    After any failure it lists them anew. That covers a server that has restarted, a resource version that has expired,
    and an etcd that was put back to an earlier state.
    """

    def __init__(self, api: Api, path: str, on_change: Callable[[], None], on_problem: Callable[[str], None]) -> None:
        self.is_filled = False
        self._api = api
        self._path = path
        self._on_change = on_change
        self._objects: dict[str, Object] = {}
        self._pause = _SHORTEST_PAUSE
        threading.Thread(target=self._keep_following, args=[on_problem], daemon=True).start()

    def objects(self) -> list[Object]:
        return list(self._objects.copy().values())

    def _keep_following(self, on_problem: Callable[[str], None]) -> None:
        while True:
            try:
                self._follow()
            except ApiError as error:
                on_problem(str(error))
            time.sleep(self._pause)
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    def _follow(self) -> None:
        listing = self._api.request("GET", self._path)
        self._objects = {each["metadata"]["uid"]: each for each in listing["items"] or ()}
        self.is_filled = True
        self._on_change()
        version = listing["metadata"]["resourceVersion"]
        while True:
            began = time.monotonic()
            for event in self._api.watch(self._path, version):
                metadata = event["object"]["metadata"]
                version = metadata["resourceVersion"]
                if event["type"] == "BOOKMARK":
                    continue
                if event["type"] == "DELETED":
                    self._objects.pop(metadata["uid"], None)
                else:
                    self._objects[metadata["uid"]] = event["object"]
                self._on_change()
            if time.monotonic() - began < _WATCH_TIME - 1:
                return  # The server is going down, and the next one may have another history.
            self._pause = _SHORTEST_PAUSE


def _message(body: bytes) -> str:
    try:
        return str(json.loads(body)["message"])
    except (ValueError, LookupError, TypeError):
        return body[:500].decode(errors="replace")
