"""Carrying connections from one network namespace into another."""

import errno
import socket
import threading
import time
from contextlib import suppress

_CHUNK = 64 * 1024


def listen(address: str, port: int) -> socket.socket:
    return socket.create_server((address, port), backlog=socket.SOMAXCONN)


def start_tcp_relay(listener: socket.socket, target: tuple[str, int]) -> None:
    """`listener` may belong to any network. `target` is reached from the calling thread's.

    Shutting the listener down ends the relay.
    """

    def accept() -> None:
        with listener:
            while True:
                try:
                    client, _ = listener.accept()
                except OSError as error:
                    if error.errno == errno.EINVAL:
                        return
                    # Out of descriptors, most likely, until a connection ends.
                    time.sleep(0.1)
                else:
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
