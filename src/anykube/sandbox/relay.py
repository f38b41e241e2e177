"""Carrying connections from one network namespace into another."""

import socket
import threading
from contextlib import suppress

_CHUNK = 64 * 1024


def start_tcp_relay(listener: socket.socket, target: tuple[str, int]) -> None:
    """`listener` may belong to any network. `target` is reached from the calling thread's."""

    def accept() -> None:
        while True:
            with suppress(ConnectionError):
                client, _ = listener.accept()
                threading.Thread(target=_carry, args=(client, target), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def _carry(client: socket.socket, target: tuple[str, int]) -> None:
    with client, suppress(OSError), socket.create_connection(target) as server:
        replies = threading.Thread(target=_copy, args=(server, client), daemon=True)
        replies.start()
        _copy(client, server)
        replies.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    try:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(_CHUNK):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        # One side is gone for good, so wake the copy that runs the other way.
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
