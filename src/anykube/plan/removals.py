"""Which APIs a later minor no longer has, and whether their objects outlive them."""

from anykube.apis import Catalogue, Resource


def dropped(old: int, new: int) -> list[Resource]:
    resources = Catalogue.load().through(new).resources.values()
    gone = (each for each in resources if old in each.served | each.gated and new not in each.served | each.gated)
    return [each for each in gone if "/" not in each.plural]


def has_heir(resource: Resource, minor: int) -> bool:
    others = (each for each in Catalogue.load().through(minor).versions_of(resource.api) if each.api != resource.api)
    return any(minor in each.served or (minor in each.gated and not resource.served) for each in others)
