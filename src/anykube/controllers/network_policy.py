"""Installs the enforcer of NetworkPolicy at a cluster's first policy, and notes each policy that stands without it.

An admission webhook holds that first policy back until the enforcer is ready. A watch sees the policies that got past
the webhook, and an enforcer that has crashed. `cluster.network_policy` does the installing, and reads the notes.
"""

import json
import select
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from anykube.controllers.api import ApiError, Object
from anykube.controllers.context import Context

_WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
_LOG_LINES = 5
_CLIENT_TIME = 10


def run(context: Context) -> None:
    enforcement = _Enforcement(context)
    threading.Thread(target=_serve, args=[context, enforcement.admit], daemon=True).start()
    namespace, name = context.settings["namespace"], context.settings["enforcer"]
    context.reconcile(
        enforcement.sync,
        "/apis/networking.k8s.io/v1/networkpolicies",
        f"/apis/apps/v1/namespaces/{namespace}/daemonsets?fieldSelector=metadata.name={name}",
        f"/api/v1/namespaces/{namespace}/pods?labelSelector=k8s-app={name}",
    )


class _Installation(threading.Thread):
    """One try at installing the enforcer. It has a process of its own, which takes its imports away with it."""

    def __init__(self, context: Context) -> None:
        super().__init__(daemon=True)
        self.failure: str | None = None
        self._controller = context
        self.start()

    def run(self) -> None:
        self._controller.log("installing the enforcer")
        # The installer is a layer above this one, so it is run as a program and never imported.
        command = [sys.executable, "-P", "-m", "anykube.cluster.network_policy", str(self._controller.directory)]
        ended = subprocess.run(command, stdout=subprocess.PIPE, text=True, errors="replace", check=False)
        if ended.returncode:
            self.failure = ended.stdout.strip() or f"its installation ended with status {ended.returncode}"
        self._controller.log(self.failure or "the enforcer is ready")


class _Enforcement:
    """What the webhook and the watch know of the enforcer."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._lock = threading.Lock()
        self._installation: _Installation | None = None
        self._is_ready = False
        self._has_webhook = True
        # Each policy's UID, with the ID of the enforcer's container that crashed, or "" for a missing enforcer.
        self._noted: set[tuple[str, str]] = set()

    def admit(self, request: Object) -> list[str]:
        """Wait for the enforcer on behalf of a new policy, and return the warnings for its author."""
        if request.get("dryRun") or self._is_ready:
            return []
        installation, hold = self._install(), self._context.settings["holdSeconds"]
        installation.join(hold)
        is_slow = installation.is_alive()
        if not (cause := f"its enforcer was not ready within {hold} s" if is_slow else installation.failure):
            return []
        self._note(request["object"], cause, is_pending=is_slow)
        # The API server drops a warning that has a line break.
        return [f"this NetworkPolicy is not enforced{' yet' if is_slow else ''}: {' '.join(cause.split())}"]

    def sync(self, policies: list[Object], daemon_sets: list[Object], pods: list[Object]) -> None:
        status = daemon_sets[0].get("status", {}) if daemon_sets else {}
        self._is_ready = 0 < status.get("desiredNumberScheduled", 0) <= status.get("numberReady", 0)
        for policy in policies:
            for container, cause in _crashes(pods):
                self._note(policy, cause, crashed=container)
        if not daemon_sets or self._is_installing_its_first_pods(pods):
            cause = "it was there before its enforcer, and anykube's admission webhook had not held it back"
            if sum(self._note(policy, cause, is_pending=True) for policy in policies):
                self._install()
        if self._is_ready and self._has_webhook:
            with suppress(ApiError):  # It does no harm meanwhile, and the next change brings another try.
                path = f"{_WEBHOOKS}/{self._context.settings['webhook']}"
                self._context.api.request("DELETE", path, tolerate=HTTPStatus.NOT_FOUND)
                self._has_webhook = False

    def _is_installing_its_first_pods(self, pods: list[Object]) -> bool:
        is_installing = self._installation is not None and self._installation.is_alive()
        return is_installing and not any(container["ready"] for _, container in _containers(pods))

    def _install(self) -> _Installation:
        with self._lock:
            if not (self._installation and self._installation.is_alive()):
                self._installation = _Installation(self._context)
            return self._installation

    def _note(self, policy: Object, cause: str, *, crashed: str = "", is_pending: bool = False) -> bool:
        """Note that a policy stands unenforced, and say whether that is news."""
        metadata = policy["metadata"]
        name, key = f"{metadata.get('namespace')}/{metadata.get('name')}", (metadata.get("uid", ""), crashed)
        with self._lock:
            if key in self._noted:
                return False
            with self._context.supervisor.setup.directory.unenforced_policies.open("a") as file:
                file.write(json.dumps({"policy": name, "cause": cause, "is_pending": is_pending}) + "\n")
            self._noted.add(key)
        self._context.log(f"{name} is not enforced: {cause}")
        return True


def _containers(pods: list[Object]) -> Iterator[tuple[Object, Object]]:
    return ((pod, container) for pod in pods for container in pod["status"].get("containerStatuses", []))


def _crashes(pods: list[Object]) -> Iterator[tuple[str, str]]:
    """The ID and the last words of each container that has failed and is not back. One that its node took is none."""
    for pod, container in _containers(pods):
        end = container["state"].get("terminated") or container["lastState"].get("terminated") or {}
        if not container["ready"] and (end.get("exitCode") == 1 or end.get("reason") in ("OOMKilled", "StartError")):
            log = end.get("message", "").strip().splitlines()[-_LOG_LINES:] or [end.get("reason", "")]
            cause = "\n    ".join([f"{container['name']} crashed on {pod['spec']['nodeName']}:", *log])
            yield end.get("containerID") or pod["metadata"]["uid"], cause


def _serve(context: Context, admit: Callable[[Object], list[str]]) -> None:
    """Answer admission reviews. Most clusters never get one, so nothing is loaded before the first."""
    assert context.listener
    select.select([context.listener], [], [])
    import ssl
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Webhook(BaseHTTPRequestHandler):
        timeout = _CLIENT_TIME

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
            response = {"uid": request["uid"], "allowed": True, "warnings": admit(request)}
            review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body := json.dumps(review).encode())))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any, **__: Any) -> None:
            pass

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(context.certificate)
    server = ThreadingHTTPServer(context.listener.getsockname(), Webhook, bind_and_activate=False)
    server.socket.close()
    # Each handshake is left to the connection's own thread.
    server.socket = tls.wrap_socket(context.listener, server_side=True, do_handshake_on_connect=False)
    server.serve_forever()
