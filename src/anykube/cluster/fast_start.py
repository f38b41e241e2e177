"""The fast start: using the seconds in which a new cluster's API server is not yet ready.

It takes these shortcuts, as far as the plan allows them. `ANYKUBE_FAST_START=off` makes a plan that allows none.

- etcd is filled with the default roles, which the server would spend a second on writing. They are what the same
  server, with the same flags, wrote in an earlier cluster. The server still goes through them and adds whatever is
  missing, so a failure here only costs that second.
- The controller manager loads early, and is paused until the server is ready. It asks the server only once a second,
  so left alone it would begin up to a second late.
- Add-ons' pods are made, scheduled and started early, and their controllers adopt them later.
- Where kube-proxy is a pod, an iptables rule does its work until the start ends. CoreDNS may start first, and its
  connection to the API would then hang for seconds, since a connection is translated only by its first packet.
- Kubelets may read the add-ons' ConfigMaps by a Role until the start ends, since the node authorizer may lag.

Whatever is not done by the time that the server is ready is left to the usual course of the start.
"""

import base64
import json
import socket
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import TYPE_CHECKING

from anykube.cluster import exec, machines
from anykube.cluster.client import Api, NotYet, name_of, timestamp_now
from anykube.cluster.credentials import Keys
from anykube.cluster.state import ClusterState
from anykube.cluster.wait import Waiter
from anykube.errors import AnykubeError
from anykube.files import read_record, write_record
from anykube.plan.model import Manifest, NodePlan, Stage
from anykube.supervisor import protocol

if TYPE_CHECKING:
    from anykube.cluster.start import Startup

_CONTROLLER_MANAGER = "kube-controller-manager"
_LOADING_TIME = 1.5
_POLL = 0.05
_HAS_LOADED = "Serving securely"
_PAUSE_POD = f"""
for _ in $(seq 50); do
  if grep -qs "{_HAS_LOADED}" /var/log/pods/*/{_CONTROLLER_MANAGER}/0.log; then
    pid=$(pidof {_CONTROLLER_MANAGER}) && kill -STOP $pid && echo $pid
    exit
  fi
  sleep 0.1
done
"""
_SCHEMA = 1
_RBAC = "rbac.authorization.k8s.io/v1"
_KINDS = {
    "ClusterRole": (_RBAC, "clusterroles"),
    "ClusterRoleBinding": (_RBAC, "clusterrolebindings"),
    "Role": (_RBAC, "roles"),
    "RoleBinding": (_RBAC, "rolebindings"),
    # These come with the roles, and an early pod may need one.
    "PriorityClass": ("scheduling.k8s.io/v1", "priorityclasses"),
}
_ETCD = ("127.0.0.1", 2379)


class FastStart:
    """The shortcuts of one start. Close it when the start ends, however it ends."""

    def __init__(self, run: "Startup") -> None:
        self._run = run
        self._plan = run.plan.fast_start
        self._roles = DefaultRoles(run.cluster, self._plan.roles_key) if self._plan.roles_key else None
        self._filling: Future[bool] | None = None
        self._is_paused = False
        self._routing: Future[None] | None = None
        self._pausing: Future[str] | None = None

    def at(self, stage: Stage, node: NodePlan | None) -> None:
        """Called when a stage is reached, before the components that wait for it are started."""
        if stage is Stage.BOOTED and self._roles and node and node.spec.role == "control-plane":
            self._filling = self._run.background.submit(self._fill_etcd, self._roles, node)
        elif stage is Stage.RUNTIME_READY and self._plan.early_objects:
            self._load_controller_manager()
            # The kubelets' connections wait for the server, and so does all else that they do.
            self._run.wait_for_images()
            self._run.start_components(Stage.API_LISTENING)
        elif stage is Stage.RUNTIME_READY:
            if self._plan.api_route:
                self._routing = self._run.background.submit(self._change_route, "-A")
            if self._plan.pauses_static_pod:
                self._pausing = self._run.background.submit(self._in_node, "sh", "-c", _PAUSE_POD)
        elif stage is Stage.API_LISTENING:
            for manifest in self._plan.kubelet_rights:
                self._run.waiter.until(f"the {name_of(manifest)}", partial(self._run.api.apply, manifest))
            if self._plan.early_objects:
                self._start_pods()
        elif stage is Stage.API_READY:
            if self._roles and not self._has_roles() and not self._may_have_controllers():
                self._roles.remember(self._run.api)
            self._wake_controller_manager()

    def finish(self) -> None:
        """Called when the cluster is ready."""
        api = self._run.api
        for manifest in reversed(self._plan.kubelet_rights):
            self._run.waiter.until(f"the {name_of(manifest)} to go", partial(api.delete, api.path_of(manifest)))

    def close(self) -> None:
        self._wake_controller_manager()
        if self._routing:
            with suppress(AnykubeError, CancelledError):
                self._routing.result()
                self._change_route("-D")

    def _wake_controller_manager(self) -> None:
        is_paused, pausing, self._is_paused, self._pausing = self._is_paused, self._pausing, False, None
        with suppress(AnykubeError, CancelledError):  # The node has died, which the start tells better.
            if is_paused:
                self._signal_controller_manager("CONT")
            if pausing and (processes := pausing.result().split()):
                self._in_node("sh", "-c", 'kill -CONT "$@"', "wake", *processes)

    def _change_route(self, how: str) -> None:
        program, *rule = self._plan.api_route
        self._in_node(program, "--wait", "-t", "nat", how, *rule)

    def _in_node(self, *command: str) -> str:
        return exec.capture(exec.in_node(self._run.cluster, self._control_plane.name), command)

    @property
    def _control_plane(self) -> NodePlan:
        return self._run.pod_nodes[0]

    def _fill_etcd(self, roles: "DefaultRoles", node: NodePlan) -> bool:
        if filled := roles.fill_in(node):
            self._run.progress.milestone("etcd has the default roles")
        return filled

    def _may_have_controllers(self) -> bool:
        with suppress(AnykubeError):
            return self._run.has_static_pods() and not (self._pausing and self._pausing.result())
        return True

    def _has_roles(self) -> bool:
        return bool(self._filling and self._filling.result())

    def _load_controller_manager(self) -> None:
        """Start it, and pause it once it has loaded. It then gets the server's first answer on waking."""
        cluster, node = self._run.cluster, self._control_plane
        machines.start(cluster, node, _CONTROLLER_MANAGER)
        log = partial(cluster.supervisor.ask, protocol.LogTail(node.name, _CONTROLLER_MANAGER))
        deadline = time.monotonic() + _LOADING_TIME
        while _HAS_LOADED not in log() and time.monotonic() < deadline:
            time.sleep(_POLL)
        self._is_paused = True
        self._signal_controller_manager("STOP")

    def _signal_controller_manager(self, name: str) -> None:
        self._run.cluster.supervisor.ask(protocol.SignalService(self._control_plane.name, _CONTROLLER_MANAGER, name))

    def _start_pods(self) -> None:
        run, has_roles = self._run, self._has_roles()

        def join(node: NodePlan) -> None:
            run.api.mark_node(node)
            if has_roles:
                run.start_components(Stage.REGISTERED, node)

        # Without their roles, components would only back off.
        if has_roles:
            machines.start(run.cluster, self._control_plane, "kube-scheduler")
        pods = [manifest for manifest in self._plan.early_objects if manifest["kind"] == "Pod"]
        needs = [manifest for manifest in self._plan.early_objects if manifest not in pods]
        for manifest in (*needs, self._root_certificate()):
            run.waiter.until(f"the {name_of(manifest)}", partial(run.api.apply, manifest))
        run.waiter.until(f"{self._control_plane.name} to register", partial(join, self._control_plane))
        for pod in pods:
            self._unless_late("the first pod to be admitted", partial(run.api.apply, pod))
        for node in run.pod_nodes[1:]:
            self._unless_late(f"{node.name} to register", partial(join, node))
        run.progress.milestone("the first pod is made")

    def _unless_late(self, what: str, step: Callable[[], None]) -> None:
        def attempt() -> None:
            try:
                step()
            except NotYet:
                self._run.api.request("GET", "/readyz")

        self._run.waiter.until(what, attempt)

    def _root_certificate(self) -> Manifest:
        """The ConfigMap that every pod mounts. The controller manager takes it over."""
        metadata = {"name": "kube-root-ca.crt", "namespace": "kube-system"}
        data = {"ca.crt": (self._run.cluster.directory.keys / "ca.crt").read_text()}
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


class DefaultRoles:
    """The roles that one API server writes when it first starts, as they are kept in the cache."""

    def __init__(self, cluster: ClusterState, key: str) -> None:
        self._cluster = cluster
        # Beside the server's binary, so that they leave the cache with it.
        self._file = Path(cluster.record.own_packages["kubernetes"].root, f"default-roles-{key}.json")

    def fill_in(self, node: NodePlan) -> bool:
        """Write them into the node's etcd, each with a new UID and today's date, and say whether that worked."""
        waiter = Waiter(self._cluster.supervisor)
        waiter.watch(node)
        try:
            roles = read_record(self._file, schema=_SCHEMA)["roles"]
            waiter.until("etcd to listen", lambda: self._connect(node).close())
            with self._etcd(node) as etcd:
                return all(_put_if_absent(etcd, _as_new(role)) for role in roles)
        except (OSError, HTTPException, AnykubeError, NotYet, KeyError):
            return False

    def remember(self, api: Api) -> None:
        """Store the server's roles. Call this once it is ready, and before any controller has changed them."""
        with suppress(NotYet, OSError):
            defaults = {"labelSelector": "kubernetes.io/bootstrapping=rbac-defaults"}
            roles = [
                {**role, "apiVersion": version, "kind": kind}
                for kind, (version, plural) in _KINDS.items()
                for role in api.request(
                    "GET", f"/apis/{version}/{plural}", params=defaults if version == _RBAC else {}
                ).json()["items"]
            ]
            write_record(self._file, {"roles": roles}, schema=_SCHEMA)

    def _connect(self, node: NodePlan) -> socket.socket:
        supervisor = self._cluster.supervisor
        connection = supervisor.socket_in(node.name, socket.AF_INET, socket.SOCK_STREAM)
        connection.settimeout(10 * supervisor.setup.timeout_factor)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if connection.connect_ex(_ETCD):
            connection.close()
            raise NotYet("it refuses connections")
        return connection

    @contextmanager
    def _etcd(self, node: NodePlan) -> Iterator[HTTPConnection]:
        tls = Keys(self._cluster.directory.keys).client_tls("anykube", authority="etcd/ca")
        with closing(HTTPConnection(*_ETCD)) as etcd:
            # Opened again, it would lead to the host's own port.
            etcd.auto_open = False
            etcd.sock = tls.wrap_socket(self._connect(node), server_hostname=_ETCD[0])
            yield etcd


def _as_new(role: Manifest) -> Manifest:
    now = timestamp_now()
    metadata = {name: value for name, value in role["metadata"].items() if name not in ("resourceVersion", "selfLink")}
    managers = [{**manager, "time": now} for manager in metadata.get("managedFields", [])]
    fresh = {"uid": str(uuid.uuid4()), "creationTimestamp": now, "managedFields": managers}
    return {**role, "metadata": metadata | fresh}


def _put_if_absent(etcd: HTTPConnection, role: Manifest) -> bool:
    """Write one role, so that each has a resourceVersion of its own. The server reads JSON from etcd as well."""
    parts = ("/registry", _KINDS[role["kind"]][1], role["metadata"].get("namespace"), role["metadata"]["name"])
    key, value = (
        base64.b64encode(text.encode()).decode() for text in ("/".join(filter(None, parts)), json.dumps(role))
    )
    absent = {"key": key, "target": "CREATE", "create_revision": 0}
    change = {"compare": [absent], "success": [{"request_put": {"key": key, "value": value}}]}
    etcd.request("POST", "/v3/kv/txn", json.dumps(change).encode())
    with etcd.getresponse() as answer:
        answer.read()
        return answer.status == 200
