import socket

import pytest

from anykube.sandbox.relay import listen, start_relay, stop_relay
from support.clusters import eventually


def is_free(port, protocol):
    try:
        listen("127.0.0.1", port, protocol).close()
    except OSError:
        return False
    return True


@pytest.mark.parametrize("protocol", ["TCP", "UDP"])
def test_a_relay_carries_both_ways_and_frees_its_port_when_stopped(protocol):
    listener = listen("127.0.0.1", 0, protocol)
    address = listener.getsockname()
    with listen("127.0.0.1", 0, protocol) as server, socket.socket(type=listener.type) as client:
        start_relay(listener, server.getsockname())
        client.connect(address)
        client.send(b"question")
        if protocol == "TCP":
            with server.accept()[0] as connection:
                connection.send(connection.recv(100).upper())
        else:
            question, sender = server.recvfrom(100)
            server.sendto(question.upper(), sender)
        assert client.recv(100) == b"QUESTION"
    assert not is_free(address[1], protocol)
    stop_relay(listener)
    eventually(lambda: is_free(address[1], protocol))
