"""`anykube bisect` among releases, and its search. Commits are bisected in tests/binaries."""

import math
import signal
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anykube import binaries
from anykube.binaries import Found
from anykube.matrix.bisection.candidates import among_releases
from anykube.matrix.bisection.search import Gap, narrow
from anykube.versions import Version
from support.clusters import anykube, read_until, running


@given(st.integers(0, 200), st.data())
def test_the_search_finds_the_change_by_halving(count, data):
    first, tried = data.draw(st.integers(1, count + 1)), []
    gap = narrow(Gap(0, count + 1), range(1, count + 1), lambda each: tried.append(each) or each >= first)
    assert gap == Gap(first - 1, first)
    assert len(tried) == len(set(tried)) <= math.ceil(math.log2(count + 1))


@given(st.integers(1, 31), st.sets(st.integers(1, 30)), st.booleans())
def test_what_cannot_tell_is_named_only_if_it_may_be_the_change(first, skipped, likely_first):
    gap = narrow(Gap(0, 31), range(1, 31), lambda n: None if n in skipped else n >= first, likely_first=likely_first)
    assert gap.before == max(n for n in range(first) if n not in skipped)
    assert gap.after == min(n for n in range(first, 32) if n not in skipped)
    assert gap.untried == tuple(range(gap.before + 1, gap.after))


@pytest.mark.parametrize(
    ("good", "bad", "first_bad", "runs"),
    [
        ("v1.29.9", "v1.34.9", "v1.32.0", 3),
        ("v1.29.9", "v1.34.9", "v1.32.7", 6),
        ("v1.29.0", "v1.31.9", "v1.29.5", 5),
        ("v1.34.0-rc.1", "v1.34.3", "v1.34.0", 2),
    ],
)
def test_the_search_among_releases_leaves_none_out(monkeypatch, good, bad, first_bad, runs):
    def on_offer(selector, *_, **__):
        return Found(Version.parse(selector if selector.startswith("v") else f"v{selector}.9"), "release")

    def is_bad(candidate):
        tried.append(candidate)
        return not Version.parse(candidate) < Version.parse(first_bad)

    tried = []
    monkeypatch.setattr(binaries, "locate", on_offer)
    assert among_releases(Gap(good, bad), is_bad, "auto", pytest.fail).after == first_bad
    assert len(tried) <= runs


@pytest.mark.cluster
def test_it_names_the_minor_that_drops_an_api_and_goes_on_after_ctrl_c(state, project, tmp_path):
    script = f'echo "$ANYKUBE_KUBERNETES" >>{tmp_path}/runs; kubectl get --raw /apis/batch/v1beta1/cronjobs'
    command = ["bisect", "--good", "1.23", "--bad", "1.29", "--", "sh", "-c", script]
    with running("anykube", *command, stderr=subprocess.PIPE) as first:
        read_until(first.stderr, " is bad")
        first.send_signal(signal.SIGINT)
        assert "goes on from here" in first.communicate()[1]
    answer, rest = anykube(*command).stdout.split("\n", 1)
    assert answer.startswith("The first bad minor is 1.25, and its first bad release is v1.25.")
    assert "The last good one is v1.24." in answer
    runs = (tmp_path / "runs").read_text().split()
    assert len(runs) == len(set(runs))
    assert all(each in rest for each in ("index.html", "batch/v1beta1", "1.26: "))


@pytest.mark.downloads
def test_both_ends_are_checked_and_a_flaky_test_is_repeated(state, project, tmp_path):
    ends = ["bisect", "--no-cluster", "--good=1.34", "--bad=1.33"]
    assert "fails on --good v1.34" in anykube(*ends, "--", "false", status=2).stderr
    flaky = f'case "$ANYKUBE_KUBERNETES" in v1.33*) mkdir {tmp_path}/once;; esac'
    assert "--repeat" in anykube(*ends, "--", "sh", "-c", flaky, status=2).stderr
    (tmp_path / "once").rmdir()
    answer = anykube(*ends, "--repeat=2", "--", "sh", "-c", flaky).stdout
    assert answer.startswith("The first good minor is 1.34")
