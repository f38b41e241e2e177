"""The supervisor's server: it listens on the cluster's socket, and does what each request says."""

import fcntl
import os
import signal
import socket
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from ipaddress import ip_address, ip_interface
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from anykube.errors import AnykubeError, ClusterError
from anykube.images import registry
from anykube.images.store import ImageStore
from anykube.sandbox import cgroups, rootfs
from anykube.sandbox.link import Link
from anykube.sandbox.machine import Machine
from anykube.sandbox.mounts import remove_tree
from anykube.sandbox.network import Network
from anykube.sandbox.relay import listen, start_relay, stop_relay
from anykube.sandbox.resolver import Names, Resolver, resolver_of_host
from anykube.sandbox.spec import MachineSpec
from anykube.supervisor import commands, janitor, protocol
from anykube.supervisor.bridge import start_bridge
from anykube.supervisor.controllers import Controllers
from anykube.supervisor.freezer import Freezer
from anykube.supervisor.setup import Setup
from anykube.supervisor.supplier import Supplier

if TYPE_CHECKING:
    from anykube.sandbox.balancer import Balancer

_REQUESTS = {
    (each.__struct_config__.tag, protocol.version_of(each)): each for each in protocol.Request.__subclasses__()
}
_ANSWERED_ON_STANDBY = (protocol.Wake, protocol.Status, protocol.WatchLease, protocol.ShutDown, protocol.Link)
_DIRECTORY_POLL = 2


class Server:
    """The owner of a cluster's machines and network. Each request is answered in a thread of its own."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._machines: dict[str, Machine] = {}
        # A boot or a halt goes on after its caller was killed, and the next caller's must not overtake it.
        self._power = threading.Lock()
        self._published: dict[str, tuple[protocol.Publish, list[socket.socket]]] = {}
        self._links: dict[str, tuple[protocol.Link, Link]] = {}
        self._balancers: dict[str, Balancer] = {}
        self._freezer: Freezer | None = None
        self._supplier = Supplier(setup)
        self._network = Network(setup.gateways)
        self._network.call(self._start_registry)
        self._controllers = Controllers(setup, self._network)
        _keep_writable(setup.shared)
        self._listener = self._listen()
        _in_background(self._end_with_lease)
        _in_background(self._end_with_directory)

    def serve(self) -> None:
        while True:
            _in_background(self._answer, self._listener.accept()[0])

    def _answer(self, connection: socket.socket) -> None:
        with connection, suppress(ConnectionError):
            message, files = protocol.receive(connection)
            envelope = msgspec.convert(message, protocol.Envelope)
            kind = _REQUESTS.get((envelope.request, envelope.version))
            answer = protocol.Answer(understood=kind is not None)
            try:
                if kind:
                    answer.result = self._do(msgspec.convert(message, kind), connection, files)
            except Exception as error:
                if not isinstance(error, AnykubeError):
                    traceback.print_exc()
                answer.error = str(error)
            finally:
                for file in files:
                    os.close(file)
            if isinstance(made := answer.result, socket.socket):
                with made:
                    protocol.send(connection, protocol.Answer(understood=True), [made.fileno()])
            else:
                protocol.send(connection, answer)

    def _do(self, request: protocol.Request[Any], connection: socket.socket, files: list[int]) -> object:
        if self._freezer and not isinstance(request, _ANSWERED_ON_STANDBY):
            raise ClusterError(f"the cluster {self._setup.directory.name} is on standby")
        match request:
            case protocol.Status():
                machines = list(self._machines.items())
                return {
                    name: protocol.MachineStatus(each.running, each.exits(), each.spec.addresses, each.frozen)
                    for name, each in machines
                }
            case protocol.Boot(spec):
                self._boot(spec)
            case protocol.Follow(spec, later):
                with self._power:
                    edited = self._machine(spec.name).follow(spec, later=later)
                    return protocol.Followed(self._machine(spec.name).outdated_services(), edited)
            case protocol.Restart(machine, service, grace):
                with self._power:
                    self._machine(machine).restart(service, grace=grace)
            case protocol.CopyFiles(target):
                from anykube.supervisor import copies

                with self._power:
                    copies.save(self._setup.data, Path(target), [*self._machines.values()])
            case protocol.Halt(machine, discard):
                self._halt(machine, discard=discard)
            case protocol.Pause(machine, paused):
                with self._power:
                    (Machine.freeze if paused else Machine.thaw)(self._machine(machine))
            case protocol.WriteHosts(machine, content):
                rootfs.write_hosts(self._machine(machine).root, content)
            case protocol.Start(machine, services):
                self._machine(machine).start(services)
            case protocol.SignalService(machine, service, name):
                self._machine(machine).signal(service, name)
            case protocol.LogNames(machine, pattern):
                return self._machine(machine).log_names(pattern)
            case protocol.LogTail(machine, name):
                return self._machine(machine).log_tail(name)
            case protocol.ArchiveLogs(machine, below):
                janitor.archive_logs(self._setup, machine, below, files[0])
            case protocol.Publish():
                return self._publish(request)
            case protocol.Withdraw(name):
                self._withdraw(name)
            case protocol.Balance():
                self._balance(request)
            case protocol.Withhold(machine, server):
                if machine in self._balancers:
                    self._balancers[machine].withheld = server
            case protocol.StartBridge(address, port):
                start_bridge(self._setup, self._network, (address, port))
            case protocol.ListenFor(controller, address, port):
                self._controllers.listen(controller, address, port)
            case protocol.RunControllers():
                self._controllers.run(self._supplier.environment)
            case protocol.DescribeControllers():
                return self._controllers.status
            case protocol.AllowFetching(environment):
                self._supplier.environment = environment
            case protocol.ShareHostPort(address, port):
                start_relay(self._network.call(lambda: listen(address, port)), ("localhost", port))
            case protocol.OpenEgress():
                self._network.open_egress(self._setup.program("slirp4netns", "slirp4netns"))
            case protocol.KeepInside(subnets):
                for subnet in subnets:
                    self._network.keep_inside(subnet)
            case protocol.ServeNames(address):
                upstream = resolver_of_host if request.asks_host else None
                self._network.serve_names(Resolver(partial(self._names, request), upstream), address)
            case protocol.Link(peer):
                if peer in self._links:
                    self._links.pop(peer)[1].close()
                self._links[peer] = request, self._network.link(socket.socket(fileno=os.dup(files[0])))
            case protocol.Unroute(subnet):
                self._network.unroute_own_traffic(subnet)
            case protocol.Route(subnet, via):
                self._network.route_own_traffic(subnet, via)
            case protocol.OpenSocket(machine, family, kind):
                return self._machine(machine).in_network(lambda: socket.socket(family, kind))
            case protocol.RunInMachine(machine):
                return commands.run_in_machine(self._machine(machine), request, connection, files)
            case protocol.RunInside():
                return commands.run_inside(self._network, request, connection, files)
            case protocol.WatchLease():
                _in_background(self._end_with_lease)
            case protocol.ShutDown(identity) if identity in ("", self._setup.id):
                self._end()
            case protocol.StandBy(idle, agents):
                self._freezer = Freezer(list(self._machines.values()), idle=idle, agents=agents)
                _in_background(self._freezer.run, self._end_for_good)
            case protocol.Wake():
                if not (freezer := self._freezer):
                    raise ClusterError("it is not on standby")
                freezer.wake()
                self._freezer = None
        return None

    def _boot(self, spec: MachineSpec) -> None:
        name = spec.name
        runc = [self._setup.program("runc", "runc"), "--root", str(self._setup.data / "runc")]
        machine = Machine(spec, self._setup.machine_directory(name), runc)
        with self._power:
            if name in self._machines:
                self._machines[name].halt()
            self._machines[name] = machine
            # On v2, we see the cluster's cgroup as the root. On v1, it is below our own.
            machine.boot(self._network, cgroup=f"/{name}" if cgroups.is_v2() else f"{self._setup.cgroup}/{name}")
            self._supplier.serve(machine)

    def _halt(self, name: str, *, discard: bool) -> None:
        with self._power:
            if name in self._machines:
                self._machines[name].halt()
            if discard:
                self._machines.pop(name, None)
                remove_tree(self._setup.machine_directory(name))

    def _publish(self, request: protocol.Publish) -> int:
        if request.name in self._published:
            before, (listener, *_) = self._published[request.name]
            port = int(listener.getsockname()[1])
            if {port, 0} & {*request.ports[:1]} and msgspec.structs.replace(before, ports=request.ports) == request:
                return port
        self._withdraw(request.name)
        listeners = [_listen_on_first(request.address, request.ports, request.protocol)]
        port = int(listeners[0].getsockname()[1])
        if request.also_inside:
            self._network.adopt(request.address)
            listeners.append(self._network.call(lambda: listen(request.address, port, request.protocol)))
        self._published[request.name] = request, listeners
        for listener in listeners:
            self._network.call(partial(start_relay, listener, request.target, patience=request.patience))
        return port

    def _withdraw(self, name: str) -> None:
        if name in self._published:
            for listener in self._published.pop(name)[1]:
                stop_relay(listener)

    def _balance(self, request: protocol.Balance) -> None:
        from anykube.sandbox.balancer import Balancer

        host, targets = self._machine(request.machine), [(server, request.port) for server in request.servers]
        balancer = partial(Balancer, servers=targets, path=request.health_path, timeout=self._setup.timeout_factor)
        self._balancers[request.machine] = host.in_network(lambda: balancer(listen("", request.port)))
        host.close_at_halt(self._balancers[request.machine].close)

    def _names(self, request: protocol.ServeNames) -> Names:
        names = {name: [ip_address(address)] for name, address in request.names.items()}
        peers = [peer.machines for peer, link in list(self._links.values()) if link.is_open]
        own = {name: machine.spec.addresses for name, machine in list(self._machines.items())}
        for name, interfaces in (item for machines in (*peers, own) for item in machines.items()):
            addresses = (ip_interface(address).ip for address in interfaces)
            names[name] = [address for address in addresses if address.version in request.families]
        return names

    def _machine(self, name: str) -> Machine:
        if name not in self._machines:
            raise ClusterError(f"{name} is not running")
        return self._machines[name]

    def _listen(self) -> socket.socket:
        path = self._setup.directory.socket
        path.unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        with protocol.short_address(path) as address:
            listener.bind(address)
        path.chmod(0o600)
        owner = path.parent.stat()
        os.chown(path, owner.st_uid, owner.st_gid)
        listener.listen(socket.SOMAXCONN)
        return listener

    def _start_registry(self) -> None:
        listener = listen("", self._setup.registry_port)
        _in_background(registry.serve, listener, ImageStore(self._setup.directory.images))

    def _end_with_lease(self) -> None:
        if self._setup.directory.is_abandoned(wait=True):
            self._end()

    def _end_with_directory(self) -> None:
        """End the cluster if its directory is removed, since no command could ever find it again."""
        with self._setup.directory.running_lock.open("rb") as file:
            while os.fstat(file.fileno()).st_nlink:
                time.sleep(_DIRECTORY_POLL)
        self._end()

    def _end(self) -> None:
        if freezer := self._freezer:
            freezer.stop()
        os._exit(0)

    def _end_for_good(self) -> None:
        # A lease that nobody holds has the janitor remove the files too.
        with suppress(OSError):
            self._setup.directory.lease.touch()
        os._exit(0)


def _listen_on_first(address: str, ports: list[int], protocol: str) -> socket.socket:
    for port in ports[:-1]:
        with suppress(OSError):
            return listen(address, port, protocol)
    try:
        return listen(address, ports[-1], protocol)
    except OSError as error:
        low = "Rootless, ports below 1024 need the sysctl net.ipv4.ip_unprivileged_port_start. Or pick another."
        raise ClusterError(
            f"{protocol} port {ports[-1]} of {address} cannot be published: {os.strerror(error.errno or 0)}",
            remedy=low if isinstance(error, PermissionError) else "Pick another port or address in the config.",
        ) from None


def _keep_writable(shared: Path) -> None:
    """Let every user write to each directory that appears in `shared`. Call this from the main thread.

    Kubernetes' host-path provisioner makes volumes that only root may write, and other pods need them too. minikube
    met the same: https://github.com/kubernetes/minikube/issues/1990
    """
    known = set(shared.iterdir())

    def open_up_new_directories(*_: object) -> None:
        for directory in set(shared.iterdir()) - known:
            known.add(directory)
            with suppress(OSError):
                descriptor = os.open(directory, os.O_DIRECTORY | os.O_NOFOLLOW)
                os.fchmod(descriptor, 0o777)
                os.close(descriptor)

    signal.signal(signal.SIGIO, open_up_new_directories)
    fcntl.fcntl(os.open(shared, os.O_DIRECTORY), fcntl.F_NOTIFY, fcntl.DN_CREATE | fcntl.DN_MULTISHOT)


def _in_background(function: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()
