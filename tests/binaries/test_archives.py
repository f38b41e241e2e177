import asyncio

import pytest

from anykube.binaries import archives
from anykube.binaries.packages import UnavailableError
from support.upstream_server import tarball


def unpack(tmp_path, content, name="a.tgz"):
    (tmp_path / name).write_bytes(content)
    asyncio.run(archives.unpack(tmp_path / name, {"bin/*": "bin"}, tmp_path / "root"))
    return {str(path.relative_to(tmp_path)): path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_only_chosen_files_are_written_and_only_inside_the_package(tmp_path):
    content = tarball({"./bin/a": b"a", "bin/../../b": b"b", "../bin/c": b"c", f"{tmp_path}/d": b"d", "bin/e/f": b"f"})
    assert unpack(tmp_path, content) == {"root/bin/a": b"a", "root/bin/c": b"c"}


def test_a_link_becomes_a_copy(tmp_path):
    assert unpack(tmp_path, tarball({"lib/a": b"a"}, links={"bin/b": "../lib/a"})) == {"root/bin/b": b"a"}


@pytest.mark.parametrize("target", ["../../a.tgz", "a"])
def test_a_link_out_of_the_archive_or_to_itself_is_refused(tmp_path, target):
    with pytest.raises(UnavailableError, match="cannot be unpacked"):
        unpack(tmp_path, tarball({}, links={"bin/a": target}))


@pytest.mark.parametrize("name", ["a.tgz", "a.conda"])
def test_what_is_no_archive_is_refused(tmp_path, name):
    with pytest.raises(UnavailableError, match="cannot be unpacked"):
        unpack(tmp_path, b"<html>", name)


def test_unpacking_has_a_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_UNPACKED", 10)
    with pytest.raises(UnavailableError, match="unpacks to more than"):
        unpack(tmp_path, tarball({"bin/a": bytes(6), "bin/b": bytes(6)}))
