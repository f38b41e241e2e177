"""HTTP with retries, size limits and checksums."""

import asyncio
import hashlib
import io
import json
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path, PurePosixPath
from typing import BinaryIO
from urllib.parse import urlencode

import httpx

from anykube import settings
from anykube.binaries.packages import UnavailableError, UnreachableError
from anykube.errors import DownloadError, InputError
from anykube.progress import Progress
from anykube.redaction import redact

MAX_DOWNLOAD = 1 << 30
MAX_TEXT = 1 << 20
# Dozens of new connections at once overflow some resolvers, and each lost lookup costs 5 s.
_REQUESTS_TO_A_HOST = 6
_PAUSES = (0.25, 1.0)
_ABSENT = (403, 404, 410)  # Storage buckets answer 403 for a file that they lack.
_PASSING = (408, 429, 500, 502, 503, 504)
_MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json,"
    " application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json"
)
_CHECKSUM_LINE = re.compile(r"([0-9a-fA-F]{64})(?:\s+\*?(\S+))?")


class NotFoundError(UnavailableError):
    """The server answered, and does not have the file."""


class _TokenWanted(UnreachableError):
    """The server wants a token, and has said where to get one."""

    def __init__(self, url: str, challenge: dict[str, str]) -> None:
        super().__init__(f"{redact(url)}: HTTP 401")
        self.challenge = challenge


def new_client() -> httpx.AsyncClient:
    factor = settings.timeout_factor()
    try:
        return httpx.AsyncClient(
            follow_redirects=True,
            timeout=httpx.Timeout(30 * factor, connect=10 * factor, pool=None),
            headers={"User-Agent": "anykube", "Accept-Encoding": "identity"},
        )
    except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
        # httpx would quote what it took for a port, which may be the start of a password.
        reason = "a proxy's address is malformed" if isinstance(error, httpx.InvalidURL) else error
        raise InputError(
            f"Downloads cannot be set up: {reason}",
            remedy="Check SSL_CERT_FILE, HTTPS_PROXY, HTTP_PROXY and ALL_PROXY.",
        ) from None


class Web:
    """An HTTP client that retries what may pass, and reports the rest as a source's failure."""

    def __init__(self, client: httpx.AsyncClient, progress: Progress) -> None:
        self._client = client
        self._progress = progress
        self._turns: dict[str, asyncio.Semaphore] = defaultdict(partial(asyncio.Semaphore, _REQUESTS_TO_A_HOST))

    async def text(self, url: str) -> str:
        body = io.BytesIO()
        await self._get(url, lambda response: _save(response, body, MAX_TEXT, lambda _received: None))
        return body.getvalue().decode(errors="replace")

    async def download(
        self, url: str, target: Path, *, sha256: str | None, title: str, headers: Mapping[str, str] | None = None
    ) -> None:
        async def receive(response: httpx.Response) -> None:
            size = int(response.headers.get("Content-Length", 0)) or None
            with self._progress.download(title, size) as report, target.open("wb") as file:
                found = await _save(response, file, MAX_DOWNLOAD, report)
            if sha256 is not None and found != sha256:
                raise wrong_checksum(f"{redact(url)} has SHA-256 {found}, and should have {sha256}")

        await self._get(url, receive, headers)

    async def download_blob(self, repository: str, sha256: str, target: Path, *, title: str) -> None:
        await self._download_by_digest(f"{repository}/blobs", sha256, target, title, {})

    async def download_manifest(self, repository: str, sha256: str, target: Path, *, title: str) -> None:
        await self._download_by_digest(f"{repository}/manifests", sha256, target, title, {"Accept": _MANIFEST_TYPES})

    async def _download_by_digest(
        self, collection: str, sha256: str, target: Path, title: str, headers: Mapping[str, str]
    ) -> None:
        """Downloads from an image registry, which may first want us to get a token, though it asks for no account."""
        download = partial(self.download, f"{collection}/sha256:{sha256}", target, sha256=sha256, title=title)
        try:
            await download(headers=headers)
        except _TokenWanted as wanted:
            await download(headers={**headers, "Authorization": f"Bearer {await self._token(wanted.challenge)}"})

    async def _token(self, challenge: dict[str, str]) -> str:
        query = {name: value for name, value in challenge.items() if name in ("service", "scope")}
        text = await self.text(f"{challenge['realm']}?{urlencode(query)}")
        try:
            answer = json.loads(text)
            return str(answer.get("token") or answer["access_token"])
        except (ValueError, AttributeError, KeyError):
            raise UnreachableError(f"{redact(challenge['realm'])} gave no token") from None

    async def _get(
        self, url: str, receive: Callable[[httpx.Response], Awaitable[object]], headers: Mapping[str, str] | None = None
    ) -> None:
        pauses = list(_PAUSES)
        while True:
            try:
                async with (
                    self._turns[httpx.URL(url).host],
                    self._client.stream("GET", url, headers=headers) as response,
                ):
                    if response.status_code == 200:
                        await receive(response)
                        return
                if response.status_code in _ABSENT:
                    raise NotFoundError(f"{redact(url)}: HTTP {response.status_code}")
                scheme, _, parameters = response.headers.get("WWW-Authenticate", "").partition(" ")
                challenge = dict(re.findall(r'(\w+)="([^"]*)"', parameters))
                if response.status_code == 401 and scheme.lower() == "bearer" and "realm" in challenge:
                    raise _TokenWanted(url, challenge)
                reason, may_pass = f"HTTP {response.status_code}", response.status_code in _PASSING
            except httpx.InvalidURL:
                remedy = "Check its host and port. In a password, write / as %2F, ? as %3F and # as %23."
                raise InputError(f"{redact(url)} is not a web address", remedy=remedy) from None
            except httpx.RequestError as error:
                # A connection that timed out was already tried many times, by the kernel.
                reason, may_pass = str(error) or type(error).__name__, not isinstance(error, httpx.ConnectTimeout)
            if not (may_pass and pauses):
                raise UnreachableError(f"{redact(url)}: {reason}")
            await asyncio.sleep(pauses.pop(0))


def find_checksum(text: str, filename: str) -> str | None:
    """The SHA-256 of `filename` in a bare hash, or in `sha256sum` lines, which a signature may surround."""
    for line in text.splitlines():
        match = _CHECKSUM_LINE.fullmatch(line.strip())
        if match and (PurePosixPath(match[2]).name == filename if match[2] else match[1] == text.strip()):
            return match[1].lower()
    return None


def wrong_checksum(detail: str) -> DownloadError:
    return DownloadError(
        f"A download does not match its checksum, and was thrown away: {detail}",
        remedy="Try again. If it happens again, a mirror or a proxy is changing the file.",
    )


async def _save(response: httpx.Response, file: BinaryIO, limit: int, report: Callable[[int], None]) -> str:
    digest, received = hashlib.sha256(), 0
    async for chunk in response.aiter_bytes():
        received += len(chunk)
        if received > limit:
            raise UnavailableError(f"{redact(str(response.url))} is larger than {limit >> 20} MiB")
        digest.update(chunk)
        file.write(chunk)
        report(received)
    return digest.hexdigest()
