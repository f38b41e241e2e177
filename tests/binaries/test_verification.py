"""`anykube doctor --sources`, against a loopback server that has every pin for both architectures."""

import json

import pytest
import typer

from anykube.binaries import list_cache, options, verification
from anykube.binaries.packages import CONTAINERD, RECIPES, pins_for
from anykube.cli.console import Format
from anykube.cli.doctor import doctor
from anykube.versions import Version
from support.go_tree import GO
from support.upstream_server import program, sha256, tarball

RUNC = f"/opencontainers/runc/releases/download/v{RECIPES['runc'].pins[18].upstream}"


@pytest.fixture
def complete(upstream, monkeypatch):
    monkeypatch.setenv("ANYKUBE_GO_BUILDS", "off")
    minors = {minor for recipe in RECIPES.values() for minor in recipe.pins}
    for upstream.arch in ("amd64", "arm64"):
        upstream.publish("v1.34.3")
        for go in {each.toolchain for recipe in RECIPES.values() for each in recipe.go}:
            upstream.publish_file(f"/go{go}.linux-{upstream.arch}.tar.gz", tarball({"go/bin/go": program("go")}))
        for minor, series in [*((minor, None) for minor in minors), *((34, series) for series in CONTAINERD)]:
            upstream.publish_helpers({name: pin.version for name, pin in pins_for(Version(minor, 0), series).items()})
        digest = upstream.publish_busybox(program(upstream.arch))
        monkeypatch.setitem(RECIPES["busybox"].upstream.digests, upstream.arch, digest)
    for version in (digests := RECIPES["gateway-api"].upstream.digests):
        monkeypatch.setitem(digests, version, upstream.publish_gateway_api(version, b"kind: List\n"))
    for name, path in (("metrics-server", "metrics-server"), ("kwok", "usr/local/bin/kwok")):
        image = RECIPES[name].upstream
        digest = upstream.publish_image(image.repository, path)
        for version in image.digests:
            monkeypatch.setitem(image.digests, version, digest)
    return upstream


@pytest.fixture
def run(capsys):
    """Gives the exit status, and the findings that are not ok."""

    def run():
        with pytest.raises(typer.Exit) as end:
            doctor(sources=True, format=Format.JSON)
        findings = json.loads(capsys.readouterr().out)
        return end.value.exit_code, {each["check"]: each["detail"] for each in findings if each["status"] != "ok"}

    return run


def test_every_file_is_fetched_and_none_is_kept(complete, run):
    assert run() == (0, {})
    assert set(complete.files) - set(complete.requests) == {"/release/latest.txt", "/release/stable-1.34.txt"}
    assert list_cache() == []


def test_each_fault_is_found_on_its_own_architecture(complete, run):
    complete.files[f"{RUNC}/runc.arm64"] += b"changed"
    del complete.files[complete.path_of("v1.34.3", "kube-proxy").replace("arm64", "amd64")]
    complete.publish_file(f"/go{GO}.linux-arm64.tar.gz", tarball({"go/VERSION": b""}))
    status, problems = run()
    assert (status, len(problems)) == (1, 3)
    assert "does not match its checksum" in problems["upstream arm64 runc"]
    assert "kube-proxy: HTTP 404" in problems["upstream amd64 kubernetes"]
    assert problems["upstream arm64 go"] == "its package lacks go"


def test_a_second_registry_does_not_hide_a_broken_one(complete, run, monkeypatch):
    monkeypatch.setattr(options, "official_image_urls", lambda: [f"{complete.url}/v2/library", f"{complete.url}/gone"])
    status, problems = run()
    assert (status, list(problems)) == (1, ["upstream amd64 busybox", "upstream arm64 busybox"])


def test_conda_forge_must_resolve_on_both_subdirs(upstream, run, monkeypatch):
    monkeypatch.setenv("ANYKUBE_GO_BUILDS", "off")
    monkeypatch.setenv("ANYKUBE_SOURCES", "conda-forge")
    monkeypatch.setenv("ANYKUBE_MIRROR_CONDA_FORGE", f"{upstream.url}/channel")
    record = {"name": "coredns", "version": "1.8.4", "build": "0", "build_number": 0, "sha256": sha256(b"")}
    for subdir in ("linux-64", "linux-aarch64", "noarch"):
        packages = {"coredns-1.8.4-0.tar.bz2": record} if subdir == "linux-64" else {}
        index = {"info": {"subdir": subdir}, "packages": packages}
        upstream.files[f"/channel/{subdir}/repodata.json"] = json.dumps(index).encode()
    status, problems = run()
    assert status == 1
    assert "conda-forge amd64 coredns" not in problems
    assert problems["conda-forge arm64 coredns"] == "it has no suitable version for arm64"


def test_what_could_not_be_checked_is_never_ok(complete, run, monkeypatch):
    monkeypatch.setattr(verification, "runs_debian", lambda: False)
    unchecked = {"apt": "not checked, as it works only on Debian"}
    monkeypatch.setenv("ANYKUBE_SOURCES", "upstream,apt")
    assert run() == (0, unchecked)
    monkeypatch.setenv("ANYKUBE_SOURCES", "apt")
    assert run() == (1, unchecked)
    monkeypatch.setenv("ANYKUBE_SOURCES", "upstream")
    complete.faults["/release/stable.txt"] = [401] * 4
    status, problems = run()
    assert (status, list(problems)) == (
        1,
        [f"upstream {arch} {name}" for arch in ("amd64", "arm64") for name in ("kubernetes", "kubeadm")],
    )
