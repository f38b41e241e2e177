"""The HTTP client of the sources."""

import asyncio

from anykube.binaries.web import Web, new_client
from anykube.progress import Progress


def test_requests_to_one_host_take_turns_on_six_connections(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    connections = []

    async def serve(reader, writer):
        connections.append(writer)
        while line := await reader.readline():
            if line == b"\r\n":
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
        writer.close()

    async def ask():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server, new_client() as client:
            web, url = Web(client, Progress()), f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
            return await asyncio.gather(*(web.text(url) for _ in range(40)))

    assert asyncio.run(ask()) == ["ok"] * 40
    assert 1 < len(connections) <= 6
