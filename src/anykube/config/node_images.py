"""kind's node images, which here only name a Kubernetes version."""

from anykube.config.problems import quote
from anykube.errors import InputError
from anykube.versions import Version


def version_of_image(image: str) -> str:
    """`v1.30.2` for `kindest/node:v1.30.2`, with any registry and any digest."""
    try:
        return str(Version.parse(_split(image)[1]))
    except InputError:
        raise InputError(
            f"the tag of the image {quote(image)} is not a Kubernetes version",
            remedy="Only the version is taken from a node image. Write it like kindest/node:v1.34.0.",
        ) from None


def is_stock_image(image: str) -> bool:
    return f"/{_split(image)[0]}".endswith("/kindest/node")


def _split(image: str) -> tuple[str, str]:
    repository, _, tag = image.partition("@")[0].rpartition(":")
    return repository, tag if repository else ""
