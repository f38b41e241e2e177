"""The supervisor's socket, and what can be asked on it."""

import os
import socket
import subprocess
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from anykube.cluster.images import registry
from anykube.cluster.images.store import ImageStore
from anykube.cluster.supervisor import commands, protocol, volumes
from anykube.cluster.supervisor.setup import Setup
from anykube.errors import AnykubeError, ClusterError
from anykube.sandbox.machine import Machine
from anykube.sandbox.network import Network
from anykube.sandbox.relay import start_tcp_relay
from anykube.sandbox.spec import MachineSpec


@dataclass
class Request:
    connection: socket.socket
    files: list[int]


class Server:
    """Each `do_` method answers the request of that name, in a thread of its own."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._machines: dict[str, Machine] = {}
        self._network = Network(setup.gateways)
        self._network.call(self._start_registry)
        volumes.keep_writable(setup.volumes)
        self._listener = self._listen()
        _in_background(self._end_with_lease)

    def serve(self) -> None:
        while True:
            _in_background(self._answer, self._listener.accept()[0])

    def do_boot(self, _: Request, spec: dict[str, Any]) -> None:
        name = spec["name"]
        folder = self._setup.data / "nodes" / name
        runc = [self._setup.runc, "--root", str(self._setup.data / "runc")]
        machine = self._machines[name] = Machine(msgspec.convert(spec, MachineSpec), folder, runc)
        machine.boot(self._network, cgroup=f"{self._setup.cgroup}/{name}")

    def do_start(self, _: Request, machine: str, services: list[str]) -> None:
        self._machine(machine).start(services)

    def do_status(self, _: Request) -> dict[str, Any]:
        machines = list(self._machines.values())
        return {machine.spec.name: {"running": machine.running, "exits": machine.exits()} for machine in machines}

    def do_log_tail(self, _: Request, machine: str, service: str) -> str:
        return self._machine(machine).log_tail(service)

    def do_archive_logs(self, request: Request, machine: str) -> None:
        # Not checked: a log that grows or goes meanwhile makes tar fail, and the rest is still wanted.
        logs = self._machine(machine).root / "var/log"
        subprocess.call([self._setup.busybox, "tar", "-cf", "-", "-C", logs, "."], stdout=request.files[0])

    def do_publish(self, _: Request, port: int, target: tuple[str, int]) -> int:
        """Relay a port of the host's loopback, and the same port of the private network's, to `target`."""
        outside = socket.create_server(("127.0.0.1", port), backlog=socket.SOMAXCONN)
        address = outside.getsockname()

        def relay() -> None:
            for listener in (outside, socket.create_server(address, backlog=socket.SOMAXCONN)):
                start_tcp_relay(listener, (target[0], target[1]))

        self._network.call(relay)
        return int(address[1])

    def do_route(self, _: Request, subnet: str, via: str) -> None:
        self._network.route_own_traffic(subnet, via)

    def do_socket(self, _: Request, machine: str, family: int, kind: int) -> socket.socket:
        return self._machine(machine).in_network(lambda: socket.socket(family, kind))

    def do_run_in_machine(self, request: Request, machine: str, **options: Any) -> int:
        return commands.run_in_machine(self._machine(machine), request.connection, request.files, **options)

    def do_run_inside(self, request: Request, **options: Any) -> int:
        return commands.run_inside(self._network, request.connection, request.files, **options)

    def do_watch_lease(self, _: Request) -> None:
        _in_background(self._end_with_lease)

    def do_shut_down(self, _: Request) -> None:
        os._exit(0)

    def _answer(self, connection: socket.socket) -> None:
        with connection, suppress(ConnectionError):
            arguments, files = protocol.receive(connection)
            try:
                result = getattr(self, f"do_{arguments.pop('request')}")(Request(connection, files), **arguments)
            except Exception as error:
                if not isinstance(error, AnykubeError):
                    traceback.print_exc()
                protocol.send(connection, {"error": str(error)})
                return
            finally:
                for file in files:
                    os.close(file)
            if isinstance(result, socket.socket):
                with result:
                    protocol.send(connection, {"result": None}, [result.fileno()])
            else:
                protocol.send(connection, {"result": result})

    def _machine(self, name: str) -> Machine:
        if name not in self._machines:
            raise ClusterError(f"{name} is not running")
        return self._machines[name]

    def _listen(self) -> socket.socket:
        path = self._setup.folder.socket
        path.unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        with protocol.short_address(path) as address:
            listener.bind(address)
        path.chmod(0o600)
        listener.listen(socket.SOMAXCONN)
        return listener

    def _start_registry(self) -> None:
        listener = socket.create_server(("", self._setup.registry_port), backlog=socket.SOMAXCONN)
        _in_background(registry.serve, listener, ImageStore(self._setup.folder.images))

    def _end_with_lease(self) -> None:
        if self._setup.folder.is_abandoned(wait=True):
            os._exit(0)


def _in_background(function: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()
