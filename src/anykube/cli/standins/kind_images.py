"""`kind load` and `kind build`."""

import os
import re
from pathlib import Path

from anykube import settings
from anykube.cli import load
from anykube.cli.console import console
from anykube.cli.standins import kind_clusters
from anykube.cli.standins.flags import Given
from anykube.errors import InputError

_PROVIDERS = ("docker", "podman", "nerdctl", "finch", "nerdctl.lima")
_RELEASE = r"v?(1\.[0-9]+\.[0-9]+(?:-(?:alpha|beta|rc)\.[0-9]+)?)"


def load_from_engine(given: Given) -> None:
    provider = os.environ.get("KIND_EXPERIMENTAL_PROVIDER")
    if provider and provider not in _PROVIDERS:
        console.warn(f"KIND_EXPERIMENTAL_PROVIDER is ignored: {provider!r} is none of {', '.join(_PROVIDERS)}")
    engine = provider if provider in _PROVIDERS else None
    load.from_engine(kind_clusters.require(given), given.arguments, given.all("nodes"), engine=engine)


def load_archives(given: Given) -> None:
    archives = [*map(Path, given.arguments)]
    for archive in archives:
        if not archive.exists():
            raise InputError(f"{archive}: no such file or directory")
    load.from_archives(kind_clusters.require(given), archives, given.all("nodes"))


def build(given: Given) -> None:
    """An image's tag is all that `create cluster` reads of it, so a release under its own tag is there already."""
    if given.last("base-image"):
        raise InputError("build node-image: --base-image cannot work, since nodes have no image")
    if given.last("arch") not in ("", settings.architecture()):
        raise InputError(f"build node-image: --arch can only be this machine's, {settings.architecture()}")
    source, image, kind = "".join(given.arguments), given.last("image"), given.last("type")
    release = re.fullmatch(_RELEASE, source)
    is_release = kind == "release" or not (kind or Path(source).exists())
    if not (release and is_release and image.endswith((f":v{release[1]}", f":{release[1]}"))):
        raise InputError(
            "build node-image is not supported yet, except for a release that --image tags with its own version",
            remedy="A release needs no build: kind create cluster --image kindest/node:vX.Y.Z",
        )
    console.note(f'Image "{image}" needs no build: `create cluster` fetches the release that its tag names.')
