"""The caller's side of the supervisor: launching it with the privilege that it needs, asking it, and ending it."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from importlib.util import cache_from_source
from pathlib import Path
from typing import IO, Literal, TypeVar, cast, get_args

import msgspec

from anykube.errors import ClusterError
from anykube.host import control_groups
from anykube.programs import python_path
from anykube.supervisor import protocol
from anykube.supervisor.directory import lock
from anykube.supervisor.protocol import Request
from anykube.supervisor.setup import Setup

T = TypeVar("T")

_ANSWER_TIME = 60
_SHUTDOWN_TIME = 10
_PROMPT = "\n[sudo] password for %p, to run the cluster's supervisor: "


class LauncherError(ClusterError):
    def __init__(self, what: str, cause: str) -> None:
        super().__init__(f"{what}: {cause}")
        self.cause = cause


class Supervisor:
    """A client of one cluster's supervisor, which may or may not be running."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self._name = setup.directory.name

    def ask_for_password(self) -> None:
        """Have sudo ask now, before progress is drawn over its prompt. It then remembers."""
        if self._needs_sudo and subprocess.call(["sudo", "--prompt", _PROMPT.lstrip(), "true"]) != 0:
            raise ClusterError(
                "sudo refused to run the cluster's supervisor", remedy="To do without, see: anykube doctor"
            )

    def launch(self, *, holding: int) -> None:
        """Start the supervisor. `holding` is a lock, which lasts until the launch has ended even if we are killed."""
        self._run_launcher("start", holding=holding)

    def shut_down(self, *, remove: bool) -> None:
        """End all of the cluster's processes. `remove` also removes its nodes' files."""
        directory = self.setup.directory
        with suppress(ClusterError, FileNotFoundError), self.send(protocol.ShutDown(self.setup.id)):
            if (held := lock(directory.running_lock, patience=_SHUTDOWN_TIME * self.setup.timeout_factor)) is not None:
                os.close(held)
        leftovers = [*self.setup.noted_cgroups(), *([self.setup.data] if remove else [])]
        if self.setup.is_current() and (directory.is_running() or any(path.exists() for path in leftovers)):
            self._run_launcher("remove" if remove else "stop")

    def running_machines(self) -> set[str]:
        return {name for name, status in self.ask(protocol.Status()).items() if status.running}

    def archive_logs(self, machine: str, output: IO[bytes], below: str = ".") -> None:
        """Write a directory of the machine's /var/log as a tar archive. The cluster may be stopped."""
        if self.setup.directory.is_running():
            self.ask(protocol.ArchiveLogs(machine, below), [output.fileno()])
        else:
            self._run_launcher("read", machine, below, output=output)

    def copy_files(self, target: Path, *, holding: int) -> None:
        """Copy the nodes' files into a new directory. The cluster may be stopped."""
        if not self.setup.directory.is_running():
            self._run_launcher("save", str(target), holding=holding)
            return
        request = protocol.CopyFiles(str(target))
        # The lock goes along, and so lasts for as long as the copying does.
        with self.send(request, [holding]) as connection:
            connection.settimeout(None)
            self.receive(request, connection)

    def with_copy(
        self, action: Literal["verify", "restore", "discard"], copy: Path, *, holding: int = subprocess.DEVNULL
    ) -> None:
        """Do something with what `copy_files` has made. `holding` is a lock, which lasts until that has ended."""
        self._run_launcher(action, str(copy), holding=holding)

    def socket_in(self, machine: str, family: int, kind: int) -> socket.socket:
        """A new socket that belongs to a machine's network."""
        request = protocol.OpenSocket(machine, int(family), int(kind))
        with self.send(request) as connection:
            _, (file,) = self.receive(request, connection)
        return socket.socket(fileno=file)

    def ask(self, request: Request[T], files: Sequence[int] = ()) -> T:
        with self.send(request, files) as connection:
            return self.receive(request, connection)[0]

    def send(self, request: Request[T], files: Sequence[int] = ()) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(_ANSWER_TIME * self.setup.timeout_factor)
        try:
            with protocol.short_address(self.setup.directory.socket) as address:
                connection.connect(address)
            protocol.send(connection, request, files)
        except OSError as error:
            connection.close()
            raise self.not_running() from error
        return connection

    def of_another_release(self) -> ClusterError:
        return ClusterError(
            f"the cluster {self._name} was started by another release of anykube, and cannot do this as it runs",
            remedy=f"Restart it: anykube stop cluster -n {self._name} && anykube start cluster -n {self._name}",
        )

    def receive(self, request: Request[T], connection: socket.socket) -> tuple[T, list[int]]:
        try:
            message, files = protocol.receive(connection)
        except OSError as error:
            raise ClusterError(f"the supervisor of {self._name} did not answer: {error}") from error
        answer = msgspec.convert(message, protocol.Answer)
        if answer.understood is False or (answer.understood is None and protocol.version_of(type(request)) > 1):
            raise self.of_another_release()
        if answer.error is not None:
            raise ClusterError(answer.error)
        (result_type,) = get_args(vars(type(request))["__orig_bases__"][0])
        return cast("T", msgspec.convert(answer.result, result_type)), files

    def not_running(self) -> ClusterError:
        return ClusterError(
            f"the cluster {self._name} is not running",
            remedy=f"Start it with: anykube start cluster -n {self._name}",
        )

    @property
    def _needs_sudo(self) -> bool:
        return not self.setup.rootless and 0 not in os.getresuid()

    def _run_launcher(
        self, action: str, *arguments: str, output: IO[bytes] | None = None, holding: int = subprocess.DEVNULL
    ) -> None:
        """`holding` is a file for the launcher to keep open. It goes as standard input, which sudo passes on."""
        setup = self.setup
        prefix = ["sudo", "--prompt", _PROMPT] if self._needs_sudo else []
        if action == "start" and control_groups.asks_systemd(rootless=setup.rootless):
            prefix += ["systemd-run", *(["--user"] if setup.rootless else []), "--scope", "--quiet", "--collect"]
            prefix += ["--property=Delegate=yes", f"--description=anykube cluster {self._name}", "--"]
            setup = replace(setup, owns_cgroup=True)
        regain = not setup.rootless and os.getresuid()[2] == 0 != os.geteuid()
        # It imports what we imported, and nothing from the directory that we happen to be in.
        search_path = python_path()
        environment, python = os.environ | {"PYTHONPATH": search_path}, [sys.executable, "-P"]
        if regain or self._needs_sudo:
            # Root leaves no files among the user's.
            _compile_as_the_user(python, environment)
            # sudo drops the variable.
            python = ["env", f"PYTHONPATH={search_path}", *python, "-B"]
        result = subprocess.run(
            [*prefix, *python, "-m", __package__, action, json.dumps(asdict(setup)), *arguments],
            env=environment,
            stdin=holding,
            stdout=output or subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            preexec_fn=_regain_root if regain else None,
        )
        if result.returncode != 0:
            cause = result.stderr.decode(errors="replace").strip()
            raise LauncherError(f"could not {action} the cluster {self._name}", cause)


def _compile_as_the_user(python: list[str], environment: dict[str, str]) -> None:
    """Write the supervisor's bytecode. Some installers leave that to the first import, which root may not store."""
    server = Path(__file__).with_name("server.py")
    if os.access(server.parent, os.W_OK) and not (sys.dont_write_bytecode or Path(cache_from_source(server)).exists()):
        subprocess.call([*python, "-c", f"import {__package__}.__main__, {__package__}.server"], env=environment)


def _regain_root() -> None:
    """Become root again. `sudo anykube` gave that up at its start, and kept it as the saved id for this moment."""
    os.setresuid(0, 0, 0)
    os.setresgid(0, 0, 0)
    os.setgroups([])
