"""A TCP load balancer for HTTPS servers, which sends nobody to one that fails its health check."""

import socket
import ssl
import threading
from contextlib import suppress
from functools import partial

from anykube.sandbox.relay import start_tcp_relay, stop_relay

_CHECK_PERIOD = 0.5
_FAILURES_BEFORE_CUTTING = 3


def is_healthy(
    connection: socket.socket, server: tuple[str, int], path: str, *, timeout: float, tls: ssl.SSLContext | None = None
) -> bool:
    """Ask a server for its health through an unconnected socket, and close that. Without `tls`, we ask anonymously."""
    # A server that turns all strangers away tells them no more. A 403 does not count: a starting one gives that too.
    fine = (b"200",) if tls else (b"200", b"401")
    if tls is None:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # Nothing is sent or trusted here. The clients check the certificate themselves.
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    connection.settimeout(timeout)
    with suppress(OSError), tls.wrap_socket(connection, server_hostname=server[0]) as secure:
        secure.connect(server)
        secure.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        return secure.recv(64)[9:12] in fine
    return False


class Balancer:
    """A load balancer, which works in the network of the thread that makes it until it is closed."""

    def __init__(self, listener: socket.socket, servers: list[tuple[str, int]], path: str, *, timeout: float) -> None:
        self.withheld: str | None = None
        """The address of a server that is about to restart, and so gets no new connections."""
        self._listener = listener
        self._timeout = timeout
        self._closed = threading.Event()
        self._failures = dict.fromkeys(servers, 1)
        self._connections: dict[tuple[str, int], list[socket.socket]] = {server: [] for server in servers}
        self._lock = threading.Lock()
        for server in servers:
            threading.Thread(target=partial(self._watch, server, path), daemon=True).start()
        start_tcp_relay(listener, self._connect)

    def close(self) -> None:
        self._closed.set()
        stop_relay(self._listener)
        for server in self._connections:
            self._cut(server)

    def _connect(self) -> socket.socket:
        # An unhealthy server is the last resort: one that is still starting is better than none.
        def demerit(server: tuple[str, int]) -> tuple[bool, bool, int]:
            return self._failures[server] > 0, server[0] == self.withheld, len(self._open(server))

        for server in sorted(self._failures, key=demerit):
            with suppress(OSError):
                connection = socket.create_connection(server, timeout=self._timeout)
                connection.settimeout(None)
                with self._lock:
                    self._connections[server].append(connection)
                return connection
        raise ConnectionRefusedError("no server answers")

    def _watch(self, server: tuple[str, int], path: str) -> None:
        was_healthy = False
        while not self._closed.wait(_CHECK_PERIOD):
            healthy = is_healthy(socket.socket(), server, path, timeout=self._timeout * 3)
            self._failures[server] = 0 if healthy else self._failures[server] + 1
            was_healthy |= healthy
            # Its clients would wait on a dead machine for minutes. With nowhere better to go, they stay.
            if was_healthy and self._failures[server] >= _FAILURES_BEFORE_CUTTING and 0 in self._failures.values():
                was_healthy = False
                self._cut(server)

    def _open(self, server: tuple[str, int]) -> list[socket.socket]:
        with self._lock:
            self._connections[server] = [each for each in self._connections[server] if each.fileno() >= 0]
            return list(self._connections[server])

    def _cut(self, server: tuple[str, int]) -> None:
        for connection in self._open(server):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
