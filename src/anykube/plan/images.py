"""The images that every cluster makes for itself, so that none needs a registry."""

from anykube.versions import Version

PAUSE = "anykube.local/pause:1"
COREDNS = "anykube.local/coredns:1"
TOOLBOX = "anykube.local/toolbox:latest"


def of_component(name: str, version: Version) -> str:
    return f"anykube.local/{name}:{str(version).replace('+', '_')}"
