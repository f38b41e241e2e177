"""The caller's side of the supervisor: launching it, asking it, and ending it."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from anykube.cluster.folder import lock
from anykube.cluster.supervisor import protocol
from anykube.cluster.supervisor.setup import Setup
from anykube.errors import ClusterError
from anykube.sandbox.spec import MachineSpec

_ANSWER_TIME = 60
_SHUTDOWN_TIME = 10


class Supervisor:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self._name = setup.folder.name

    def launch(self) -> None:
        self._run_privileged("start")

    def shut_down(self, *, remove: bool) -> None:
        """End all of the cluster's processes. To `remove` it, its lease must have been abandoned."""
        folder = self.setup.folder
        was_running = False
        with suppress(ClusterError), self.send("shut_down"):
            was_running = True
        if was_running:
            with suppress(FileNotFoundError):
                if (held := lock(folder.running_lock, patience=_SHUTDOWN_TIME * self.setup.timeout_factor)) is not None:
                    os.close(held)
        if self.setup.is_current() and (remove or not was_running or folder.is_running()):
            self._run_privileged("remove" if remove else "stop")

    def boot(self, spec: MachineSpec) -> None:
        self.ask("boot", spec=asdict(spec))

    def socket_in(self, machine: str, family: int, kind: int) -> socket.socket:
        """A new socket that belongs to a machine's network."""
        with self.send("socket", machine=machine, family=family, kind=kind) as connection:
            _, (file,) = self.receive(connection)
        return socket.socket(fileno=file)

    def ask(self, request: str, files: Sequence[int] = (), **arguments: object) -> Any:
        """Call the server's method `do_REQUEST`."""
        with self.send(request, files, **arguments) as connection:
            return self.receive(connection)[0]

    def send(self, request: str, files: Sequence[int] = (), **arguments: object) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(_ANSWER_TIME * self.setup.timeout_factor)
        try:
            with protocol.short_address(self.setup.folder.socket) as address:
                connection.connect(address)
            protocol.send(connection, {"request": request, **arguments}, files)
        except OSError as error:
            connection.close()
            raise self.not_running() from error
        return connection

    def receive(self, connection: socket.socket) -> tuple[Any, list[int]]:
        try:
            answer, files = protocol.receive(connection)
        except OSError as error:
            raise ClusterError(f"the supervisor of {self._name} did not answer: {error}") from error
        if "error" in answer:
            raise ClusterError(answer["error"])
        return answer["result"], files

    def not_running(self) -> ClusterError:
        return ClusterError(
            f"the cluster {self._name} is not running",
            remedy=f"Remove it with: anykube delete cluster -n {self._name}",
        )

    def _run_privileged(self, action: str) -> None:
        # The launcher imports what we imported, and nothing from the folder that we happen to be in.
        path = os.pathsep.join(entry for entry in sys.path if entry)
        command = ["env", f"PYTHONPATH={path}", sys.executable, "-BP", "-m", "anykube.cluster.supervisor", action]
        result = subprocess.run(
            [*command, json.dumps(asdict(self.setup))], stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if result.returncode != 0:
            raise ClusterError(f"could not {action} the cluster {self._name}: {result.stderr.strip()}")
