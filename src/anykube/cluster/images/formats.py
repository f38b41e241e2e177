"""The parts of Docker's and OCI's JSON documents that loading an archive depends on."""

from pydantic import BaseModel, Field, RootModel

from anykube import settings
from anykube.cluster.images.names import DIGEST

INDEX_TYPES = ("application/vnd.oci.image.index.v1+json", "application/vnd.docker.distribution.manifest.list.v2+json")


class Platform(BaseModel):
    os: str = "unknown"
    architecture: str = "unknown"
    variant: str = ""

    def __str__(self) -> str:
        return f"{self.os}/{self.architecture}"

    @classmethod
    def host(cls) -> "Platform":
        return cls(os="linux", architecture=settings.architecture())

    def runs_here(self) -> bool:
        return str(self) == str(self.host())


class RootFileSystem(BaseModel):
    diff_ids: list[str] | None = None


class Config(Platform):
    rootfs: RootFileSystem = RootFileSystem()


class Pointer(BaseModel):
    media_type: str = Field(alias="mediaType", pattern=r"^[!-~]+$")
    digest: str = Field(pattern=f"^{DIGEST.pattern}$")
    size: int
    platform: Platform | None = None
    annotations: dict[str, str] | None = None

    @property
    def path(self) -> str:
        return f"blobs/{self.digest.replace(':', '/')}"

    def annotation(self, key: str) -> str:
        return (self.annotations or {}).get(key, "")

    def is_attestation(self) -> bool:
        attests = self.annotation("vnd.docker.reference.type") == "attestation-manifest"
        return attests or bool(self.annotation("io.containerd.manifest.subject"))


class Index(BaseModel):
    manifests: list[Pointer] | None = None


class Manifest(BaseModel):
    config: Pointer
    layers: list[Pointer] | None = None


class SavedImage(BaseModel):
    config: str = Field(alias="Config")
    tags: list[str] | None = Field(None, alias="RepoTags")
    layers: list[str] | None = Field(None, alias="Layers")


class SavedImages(RootModel[list[SavedImage]]):
    """The manifest.json of `docker save`."""
