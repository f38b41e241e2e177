from anykube import settings
from anykube.cli.standins.flags import Given

KIND = "0.32.0"
"""The release whose command line the stand-in has. Scripts compare it with the least that they need."""


def describe() -> str:
    from importlib.metadata import version

    # Where kind names its compiler, so that the other fields stay in their places.
    return f"kind v{KIND} anykube-{version('anykube')} linux/{settings.architecture()}"


def print_version(given: Given) -> None:
    print(KIND if given.is_on("quiet") else describe())
