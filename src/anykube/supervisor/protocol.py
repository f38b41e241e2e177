"""The supervisor's protocol: one request and one answer on each connection, as JSON with any number of open files.

A cluster can outlive the release of anykube that started it. So each request has a version, which goes up when its
fields or its meaning change, and a supervisor refuses any version but the one that it knows. `ShutDown` never changes.
A new request begins at version 2, since that is how a client tells that the first release does not know it.
"""

import json
import os
import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from anykube.sandbox.spec import MachineSpec

T = TypeVar("T")

_HEADER = 4
_MOST_FILES = 8


class Request(msgspec.Struct, Generic[T], tag_field="request"):
    """Something to ask of a supervisor, whose result is a `T`."""


class MachineStatus(msgspec.Struct):
    running: bool
    exits: dict[str, list[int]]
    """The statuses that each service has ended with since the boot."""
    addresses: list[str] = []
    paused: bool = False


class Followed(msgspec.Struct):
    outdated: list[str]
    """The services that need a restart."""
    edited: list[str]
    """The files that stay as they are, since the user has changed them."""


class ControllersStatus(msgspec.Struct):
    ready: list[str] = []
    """The controllers that have said that they work."""
    exits: list[int] = []
    """The latest statuses that their process has ended with, since it was last asked for."""


class ShutDown(Request[None], tag="shut_down"):
    """End the cluster, if it has this id. An empty id stands for any. There is no answer."""

    id: str


class Status(Request[dict[str, MachineStatus]], tag="status"):
    """Describe each machine that has been booted."""


class Boot(Request[None], tag="boot"):
    """Bring a machine's files in line with `spec` and boot it. One that runs is halted first."""

    spec: MachineSpec
    version: int = 2


class Follow(Request[Followed], tag="follow"):
    """Bring a running machine's packages and planned files in line with `spec`, but for the files in `later`."""

    spec: MachineSpec
    later: list[str]
    version: int = 2


class Restart(Request[None], tag="restart"):
    """Restart a service, even if the caller goes meanwhile. It gets `grace` seconds to end by itself."""

    machine: str
    service: str
    grace: int
    version: int = 2


class CopyFiles(Request[None], tag="copy_files"):
    """Copy the files of all machines, as of one moment, into a new directory."""

    target: str
    version: int = 2


class Halt(Request[None], tag="halt"):
    """Cut a machine's power. `discard` also removes its files."""

    machine: str
    discard: bool


class Pause(Request[None], tag="pause"):
    """Freeze a machine's processes, or thaw them."""

    machine: str
    paused: bool
    version: int = 2


class WriteHosts(Request[None], tag="write_hosts"):
    """Replace our lines of a machine's /etc/hosts."""

    machine: str
    content: str


class Start(Request[None], tag="start"):
    """Start those of a machine's services that do not run yet."""

    machine: str
    services: list[str]


class SignalService(Request[None], tag="signal"):
    """Send a signal, such as STOP, to a service."""

    machine: str
    service: str
    name: str


class LogNames(Request[list[str]], tag="log_names"):
    """List the logs below a machine's /var/log that match a pattern."""

    machine: str
    pattern: str


class LogTail(Request[str], tag="log_tail"):
    """Read the end of one log."""

    machine: str
    name: str


class ArchiveLogs(Request[None], tag="archive_logs"):
    """Write a directory of a machine's /var/log, as a tar archive, to the file that comes with the request."""

    machine: str
    folder: str


class Publish(Request[int], tag="publish"):
    """Relay the first of the host's `ports` that is free to `target`, and say which that was. 0 stands for any.

    It replaces the relay that had this name, unless that does just what is asked.
    """

    name: str
    address: str
    ports: list[int]
    protocol: str
    target: tuple[str, int]
    also_inside: bool
    patience: float = 0
    """For how many seconds a connection is tried again if `target` does not answer."""
    version: int = 2


class Withdraw(Request[None], tag="withdraw"):
    """Close the port that was published under a name, if there is one."""

    name: str
    version: int = 2


class Balance(Request[None], tag="balance"):
    """Make a machine the load balancer of some HTTPS servers, until it halts."""

    machine: str
    port: int
    servers: list[str]
    health_path: str


class Withhold(Request[None], tag="withhold"):
    """Have a load balancer send no new connections to one server, or with None, to all again."""

    machine: str
    server: str | None
    version: int = 2


class StartBridge(Request[None], tag="start_bridge"):
    """Start the API bridge, and answer once it listens."""

    address: str
    port: int


class ListenFor(Request[None], tag="listen_for"):
    """Open a TCP port in the cluster's network for a controller, unless it has one."""

    controller: str
    address: str
    port: int
    version: int = 2


class RunControllers(Request[None], tag="run_controllers"):
    """Keep the controllers running that the cluster's directory has settings for. It does not wait for them."""

    version: int = 2


class DescribeControllers(Request[ControllersStatus], tag="describe_controllers"):
    """Say how the controllers are doing."""

    version: int = 2


class AllowFetching(Request[None], tag="allow_fetching"):
    """Give the variables with which to fetch nodes' packages. sudo drops them, and a command line would show them."""

    environment: dict[str, str]
    version: int = 2


class ShareHostPort(Request[None], tag="share_host_port"):
    """Relay a port of the gateway to the same port of the host's loopback."""

    address: str
    port: int


class OpenEgress(Request[None], tag="open_egress"):
    """Connect the cluster's network to the outside."""

    version: int = 2


class KeepInside(Request[None], tag="keep_inside"):
    """Never let traffic for these subnets take the way out."""

    subnets: list[str]
    version: int = 2


class ServeNames(Request[None], tag="serve_names"):
    """Run a DNS server that knows `names`, and each machine's addresses of some IP versions."""

    address: str
    families: list[int]
    names: dict[str, str]
    asks_host: bool
    """Whether the host's resolver is asked for all other names."""
    version: int = 2


class Link(Request[None], tag="link"):
    """Join the network to another cluster's, over the socket that comes with the request. An older link is closed."""

    peer: str
    machines: dict[str, list[str]]
    """The addresses of the peer's machines, which the DNS server knows from now on."""
    version: int = 2


class Route(Request[None], tag="route"):
    """Send the gateway's own traffic for a subnet through one machine."""

    subnet: str
    via: str


class Unroute(Request[None], tag="unroute"):
    """Undo a `Route`, if there is one."""

    subnet: str
    version: int = 2


class OpenSocket(Request[None], tag="socket"):
    """Make a socket in a machine's network. It comes with the answer."""

    machine: str
    family: int
    kind: int


class RunInMachine(Request[int], tag="run_in_machine"):
    """Run a command in a machine, on the three streams that come with the request. `Signal` messages may follow."""

    machine: str
    command: list[str]
    environment: dict[str, str]
    terminal: bool


class RunInside(Request[int], tag="run_inside"):
    """Run a command as the caller in the cluster's network, in the same way."""

    command: list[str]
    environment: dict[str, str]
    folder: str
    umask: int
    groups: list[int]
    replaced_files: dict[str, str]


class WatchLease(Request[None], tag="watch_lease"):
    """End the cluster once nobody holds its lease."""


class StandBy(Request[None], tag="stand_by"):
    """Keep the cluster paused for up to `idle` seconds. `agents` are the services that may end meanwhile."""

    idle: float
    agents: list[str]


class Wake(Request[None], tag="wake"):
    """Take the cluster off standby. Only one caller succeeds."""


class Signal(msgspec.Struct):
    """A signal for the command that the connection's request is running."""

    signal: int


class Envelope(msgspec.Struct):
    """What every version of every request has."""

    request: str
    version: int = 1


class Answer(msgspec.Struct):
    result: Any = None
    error: str | None = None
    understood: bool | None = None
    """Whether the supervisor knew the request's version. One that knows only version 1 does not say."""


def version_of(request: type[Request[Any]]) -> int:
    return next((int(each.default) for each in msgspec.structs.fields(request) if each.name == "version"), 1)


def send(connection: socket.socket, message: msgspec.Struct, files: Sequence[int] = ()) -> None:
    # Not msgspec's encoder, which refuses the surrogates that stand for a file name's stray bytes.
    body = json.dumps(msgspec.to_builtins(message)).encode()
    socket.send_fds(connection, [len(body).to_bytes(_HEADER)], files)
    connection.sendall(body)


def receive(connection: socket.socket) -> tuple[Any, list[int]]:
    header, files, _, _ = socket.recv_fds(connection, _HEADER, _MOST_FILES)
    if len(header) < _HEADER:
        raise ConnectionResetError("the other side hung up")
    for file in files:
        os.set_inheritable(file, False)
    body = b""
    while missing := int.from_bytes(header) - len(body):
        if not (part := connection.recv(missing)):
            raise ConnectionResetError("the other side hung up")
        body += part
    return json.loads(body), files


def peer(connection: socket.socket) -> tuple[int, int, int]:
    """The process, user and group at the other end, as the kernel knows them."""
    return struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))


@contextmanager
def short_address(path: Path) -> Iterator[str]:
    """An address for the socket at `path`. An address holds 107 bytes, and the path may not fit."""
    directory = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{directory}/{path.name}"
    finally:
        os.close(directory)
