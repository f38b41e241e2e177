import os
from datetime import timedelta

import pytest

from anykube.binaries import list_cache, prune_cache
from anykube.binaries.supply import provide_only
from anykube.errors import DownloadError, InputError
from anykube.versions import Version


@pytest.fixture(autouse=True)
def releases(upstream):
    upstream.publish("v1.29.0", "v1.30.0")


def fetch(progress):
    return provide_only(["kubernetes"], Version(30, 0), progress)["kubernetes"]


def test_a_package_that_lost_content_is_fetched_again(progress):
    (fetch(progress).root / "bin/kubelet").write_bytes(b"")
    assert b"kubelet v1.30.0" in (fetch(progress).root / "bin/kubelet").read_bytes()


def test_a_newer_schema_is_refused(progress):
    (fetch(progress).root / "package.json").write_text('{"schema": 2}')
    with pytest.raises(InputError, match="Upgrade anykube"):
        fetch(progress)


def test_a_cached_package_is_used_only_if_its_source_is_allowed(progress, monkeypatch):
    package = fetch(progress)
    monkeypatch.setenv("ANYKUBE_SOURCES", "conda-forge,upstream")
    assert fetch(progress) == package
    monkeypatch.setenv("ANYKUBE_SOURCES", "apt")
    with pytest.raises(DownloadError, match="none of those allowed"):
        fetch(progress)


def test_a_cache_that_cannot_be_written_is_explained(cache, progress):
    cache.touch()
    with pytest.raises(DownloadError, match="ANYKUBE_CACHE"):
        fetch(progress)


def test_pruning_spares_what_is_kept_or_recently_used(another_run):
    for run in [another_run("1.29"), another_run("1.30")]:
        run.communicate()
    old, new = (entry.package for entry in list_cache())
    os.utime(old.root / "package.json", (0, 0))
    assert prune_cache(keep=[old.root], unused_for=timedelta(days=1)) == []
    assert [entry.package for entry in prune_cache(keep=[], unused_for=timedelta(days=1))] == [old]
    assert [entry.package for entry in prune_cache(keep=[], unused_for=None)] == [new]
    assert list_cache() == []


def test_pruning_spares_what_a_live_run_was_provided(another_run):
    run = another_run("1.30")
    assert run.stdout.readline()
    assert prune_cache(keep=[], unused_for=None) == []
    run.communicate()
    assert len(prune_cache(keep=[], unused_for=None)) == 1


def test_pruning_clears_a_partial_download_only_once_it_is_abandoned(upstream, cache, another_run):
    upstream.faults[upstream.path_of("v1.30.0", "kubelet")] = ["stall"]
    run = another_run("1.30")
    assert upstream.stalled.wait(30)
    prune_cache(keep=[], unused_for=None)
    assert list(cache.glob("partial/*"))
    run.kill()
    run.wait()
    prune_cache(keep=[], unused_for=None)
    assert [path for path in cache.rglob("*") if path.is_file()] == []
