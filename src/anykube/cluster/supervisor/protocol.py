"""Messages on the supervisor's socket: JSON objects, each with any number of open files."""

import json
import os
import socket
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_HEADER = 4
_MOST_FILES = 8


def send(connection: socket.socket, message: Mapping[str, Any], files: Sequence[int] = ()) -> None:
    body = json.dumps(message).encode()
    socket.send_fds(connection, [len(body).to_bytes(_HEADER)], files)
    connection.sendall(body)


def receive(connection: socket.socket) -> tuple[dict[str, Any], list[int]]:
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
    """A socket's address holds 107 bytes, and a state folder's path may not fit."""
    folder = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
