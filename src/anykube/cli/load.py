from pathlib import Path
from typing import Annotated

import typer

import anykube
from anykube.cli.console import console
from anykube.cli.options import Name
from anykube.errors import InputError

app = typer.Typer(name="load", help="Put images on a cluster's nodes.")


@app.command()
def image_archive(
    archives: Annotated[list[Path], typer.Argument(metavar="ARCHIVE...", exists=True, dir_okay=False)],
    name: Name = None,
) -> None:
    """Load Docker or OCI archives, and print their images' names."""
    cluster = anykube.Cluster.get(name)
    for archive in archives:
        with console.step(f"Loading {archive}"):
            images = cluster.load_image_archive(archive)
        print(*images, sep="\n")


@app.command()
def binary(
    path: Annotated[Path, typer.Argument(metavar="PATH")],
    tag: Annotated[str, typer.Option(metavar="NAME", help="The image's name.")],
    to: Annotated[
        str | None, typer.Option(metavar="PATH", help="Its path in the image. [default: in /usr/local/bin]")
    ] = None,
    file: Annotated[
        list[str] | None, typer.Option(metavar="SRC:DEST", help="A further file or folder. May be repeated.")
    ] = None,
    name: Name = None,
) -> None:
    """Make an image of a local program and the libraries that it needs, load it, and print its name."""
    files: dict[str, str] = {}
    for pair in file or []:
        source, _, target = pair.rpartition(":")
        if not source:
            raise InputError(f"--file {pair} is not SRC:DEST", remedy="Write it like config.yaml:/etc/config.yaml.")
        if files.setdefault(target, source) != source:
            raise InputError(f"--file names {target} twice")
    cluster = anykube.Cluster.get(name)
    with console.step(f"Loading {path}"):
        image = cluster.load_binary(path, tag=tag, to=to, files=files)
    print(image)
