"""Commands on the host, in the cluster's network or in a node, behind one interface."""

import os
import select
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Protocol

from anykube.cluster import cell
from anykube.cluster.state import ClusterState
from anykube.errors import CommandError, InputError
from anykube.programs import snippet
from anykube.sandbox.family import Family
from anykube.supervisor import protocol

Streams = tuple[int, int, int]


class Job(Protocol):
    def send_signal(self, number: int) -> None:
        """Signal the command and all that it started."""

    def wait(self, timeout: float | None = None) -> int | None:
        """Its status as a shell reports it, or None if it still runs after `timeout` seconds."""


Starter = Callable[[Sequence[str], Streams], Job]


def environment_for(cluster: ClusterState, base: Mapping[str, str] = os.environ) -> dict[str, str]:
    return {**base, **cluster.environment(base)}


def local(environment: Mapping[str, str], directory: Path | None = None) -> Starter:
    def start(command: Sequence[str], streams: Streams) -> Job:
        require_program(command[0], environment.get("PATH"), directory)
        return _HostJob(command, streams, environment, directory)

    return start


def on_host(cluster: ClusterState) -> Starter:
    return local(environment_for(cluster))


def inside(
    cluster: ClusterState, environment: Mapping[str, str] | None = None, directory: Path | None = None
) -> Starter:
    variables = {
        **(environment or environment_for(cluster)),
        "ANYKUBE_INSIDE_ADDRESS": cluster.record.network.gateway(),
    }

    def start(command: Sequence[str], streams: Streams) -> Job:
        require_program(command[0], variables.get("PATH"), directory)
        cell.note_use()
        place, files = str(directory or Path.cwd()), _resolver_files(cluster)
        request = protocol.RunInside([*command], variables, place, _umask(), os.getgroups(), files)
        return _SupervisedJob(cluster, request, streams)

    return start


def in_node(cluster: ClusterState, node: str) -> Starter:
    def start(command: Sequence[str], streams: Streams) -> Job:
        cell.note_use()
        terminal = all(map(os.isatty, streams))
        environment = {name: value for name, value in cluster.environment().items() if name.startswith("ANYKUBE_")}
        if terminal:
            environment["TERM"] = os.environ.get("TERM", "xterm")
        return _SupervisedJob(cluster, protocol.RunInMachine(node, [*command], environment, terminal), streams)

    return start


def capture(
    start: Starter, command: Sequence[str], *, input: str | IO[bytes] = "", timeout: float | None = None
) -> str:
    """Run a command to its end and return its standard output."""
    if not command:
        raise InputError("there is no command to run")
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        stdin.write(input.encode() if isinstance(input, str) else b"")
        stdin.seek(0)
        job = start(command, ((stdin if isinstance(input, str) else input).fileno(), stdout.fileno(), stderr.fileno()))
        status = None
        try:
            status = job.wait(timeout)
        finally:
            if status is None:
                job.send_signal(signal.SIGKILL)
                job.wait()
        stdout.seek(0)
        stderr.seek(0)
        output, errors = (stream.read().decode(errors="replace") for stream in (stdout, stderr))
    if status == 0:
        return output
    ending = f"was killed after {timeout:g} s" if status is None else f"ended with status {status}"
    raise CommandError(
        f"`{shlex.join(command)}` {ending}\n{errors}".rstrip(),
        returncode=128 + signal.SIGKILL if status is None else status,
        stdout=output,
        stderr=errors,
    )


def require_program(name: str, path: str | None = None, directory: Path | None = None) -> None:
    program = str(directory / name) if directory and "/" in name else name
    if shutil.which(program, path=path) is None:
        remedy = f"Make it executable: chmod +x {name}" if "/" in name and Path(program).is_file() else None
        raise InputError(f"{name!r} is not a program that can be run here", remedy=remedy)


class _HostJob:
    def __init__(
        self, command: Sequence[str], streams: Streams, environment: Mapping[str, str], directory: Path | None
    ) -> None:
        stdin, stdout, stderr = streams
        try:
            self._process = subprocess.Popen(
                command,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                env=environment,
                cwd=directory,
                start_new_session=True,
            )
        except OSError as error:
            raise InputError(f"{command[0]} cannot be run: {error.strerror}") from None
        # In its own session, the command would outlive us if we were killed. This sees our end of a pipe close.
        guard = snippet(f"os.read(0, 1); os.killpg({self._process.pid}, {signal.SIGKILL:d})")
        silent = subprocess.DEVNULL
        self._guard = subprocess.Popen(
            guard, stdin=subprocess.PIPE, stdout=silent, stderr=silent, start_new_session=True
        )
        self._family = Family(self._process.pid)

    def send_signal(self, number: int) -> None:
        self._family.send_signal(number)

    def wait(self, timeout: float | None = None) -> int | None:
        try:
            returncode = self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            return None
        with self._guard:
            self._guard.kill()
        return _shell_status(returncode)


class _SupervisedJob:
    def __init__(self, cluster: ClusterState, request: protocol.Request[int], streams: Streams) -> None:
        self._supervisor = cluster.supervisor
        self._request = request
        self._connection = self._supervisor.send(request, streams)
        self._status: int | None = None

    def send_signal(self, number: int) -> None:
        with suppress(OSError):
            protocol.send(self._connection, protocol.Signal(int(number)))

    def wait(self, timeout: float | None = None) -> int | None:
        if self._connection.fileno() >= 0:
            poll = select.poll()
            poll.register(self._connection, select.POLLIN)
            if poll.poll(None if timeout is None else timeout * 1000):
                with self._connection:
                    self._status = _shell_status(self._supervisor.receive(self._request, self._connection)[0])
        return self._status


def _resolver_files(cluster: ClusterState) -> dict[str, str]:
    """The files of /etc with which names resolve as in a pod of the default namespace, and nodes' names do too."""
    from anykube.plan.nodes import hosts_file

    domain = cluster.record.network.domain
    search = f"default.svc.{domain} svc.{domain} {domain}"
    files = {
        "/etc/resolv.conf": f"nameserver {cluster.record.network.dns_service}\nsearch {search}\noptions ndots:5\n",
        "/etc/hosts": hosts_file(cluster.record.spec, cluster.record.network) + f"127.0.1.1 {socket.gethostname()}\n",
    }
    if (switch := Path("/etc/nsswitch.conf")).exists():
        # Otherwise systemd-resolved may answer, from the host's network.
        others = [line for line in switch.read_text().splitlines() if not line.startswith("hosts:")]
        files[str(switch)] = "\n".join([*others, "hosts: files dns", ""])
    return {path: content for path, content in files.items() if Path(path).exists()}


def _umask() -> int:
    # Not by setting it twice, which other threads would see.
    return int(Path("/proc/self/status").read_text().partition("Umask:")[2].split()[0], 8)


def _shell_status(returncode: int) -> int:
    return 128 - returncode if returncode < 0 else returncode
