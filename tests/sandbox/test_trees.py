"""Exact copies of directories, and their index."""

import os
import socket
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anykube.sandbox import trees

NAMES = st.binary(min_size=1, max_size=4).map(os.fsdecode).filter(lambda n: not {"/", "\0"} & {*n} and n.strip("."))
TREES = st.recursive(st.binary(max_size=20) | NAMES, lambda below: st.dictionaries(NAMES, below, max_size=4))


def write(path, content):
    """Bytes are a file, a text is a link, and a dict is a directory."""
    if isinstance(content, dict):
        path.mkdir()
        for name, each in content.items():
            write(path / name, each)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        path.symlink_to(content)


def read(path):
    if path.is_symlink():
        return str(path.readlink())
    return {each.name: read(each) for each in path.iterdir()} if path.is_dir() else path.read_bytes()


@settings(max_examples=40)
@given(st.dictionaries(NAMES, TREES, max_size=4), st.booleans())
def test_a_copy_holds_the_same_and_has_the_same_index(content, shared):
    with tempfile.TemporaryDirectory() as scratch:
        write(source := Path(scratch, "source"), content)
        trees.copy(source, target := Path(scratch, "target"), shares=lambda *_: shared)
        assert read(target) == content
        assert trees.difference(trees.index_of(source), trees.index_of(target)) is None


def test_modes_times_holes_and_links_are_kept_and_only_chosen_files_are_shared(tmp_path, monkeypatch):
    write(source := tmp_path / "source", {"image": b"a", "program": b"b", "closed": {"file": b"c"}})
    (source / "program").chmod(0o4750)
    (source / "twin").hardlink_to(source / "program")
    with (source / "sparse").open("wb") as file:
        file.seek(2**30)
        file.write(b"end")
    os.mkfifo(source / "pipe")
    monkeypatch.chdir(source)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    os.utime(source / "closed", (5, 5))

    assert trees.copy(source, target := tmp_path / "target", shares=lambda path, _: path == "image") == ["image"]
    assert (target / "image").samefile(source / "image")
    assert (target / "twin").samefile(target / "program")
    assert not (target / "program").samefile(source / "program")
    assert (target / "program").stat().st_mode & 0o7777 == 0o4750
    assert (target / "closed").stat().st_mtime == 5
    assert (target / "sparse").stat().st_size == 2**30 + 3
    assert (target / "sparse").stat().st_blocks < 1000
    assert (target / "pipe").is_fifo()
    assert not (target / "socket").exists()


@pytest.mark.parametrize(
    ("harm", "problem"),
    [
        (lambda root: (root / "a/file").write_bytes(b"texT"), "a/file has changed"),
        (lambda root: (root / "a/file").chmod(0o777), "a/file has changed"),
        (lambda root: (root / "a/file").unlink(), "a/file is missing"),
        (lambda root: (root / "b").touch(), "b is new"),
    ],
)
def test_the_index_finds_damage(tmp_path, harm, problem):
    write(root := tmp_path / "root", {"a": {"file": b"text"}})
    index = trees.index_of(root)
    harm(root)
    assert trees.difference(index, trees.index_of(root)) == problem
