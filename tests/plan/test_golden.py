"""The whole plan of the oldest minor, and what each later minor changes. `UPDATE_GOLDEN=1` rewrites them."""

import difflib
import os
from pathlib import Path

import pytest

from anykube.config.spec import ClusterSpec
from anykube.plan.context import Host
from anykube.plan.describe import describe
from anykube.plan.formats import as_yaml
from anykube.plan.planner import plan_cluster
from anykube.versions import OLDEST_MINOR, Version

GOLDEN = Path(__file__).with_name("golden")
NEWEST_MINOR = 37


def planned(minor):
    return as_yaml(describe(plan_cluster(ClusterSpec.with_workers("golden", 1), Version(minor, 0), Host())))


@pytest.mark.parametrize("minor", range(OLDEST_MINOR, NEWEST_MINOR + 1))
def test_plan(minor):
    if minor == OLDEST_MINOR:
        file, text = GOLDEN / f"1.{minor}.yaml", planned(minor)
    else:
        before, after = (planned(each).splitlines(keepends=True) for each in (minor - 1, minor))
        changes = "".join(difflib.unified_diff(before, after, f"1.{minor - 1}", f"1.{minor}", n=1))
        file, text = GOLDEN / f"1.{minor}.diff", changes or f"The same as 1.{minor - 1}.\n"
    if os.environ.get("UPDATE_GOLDEN"):
        file.write_text(text)
    assert text == file.read_text()


def test_an_unknown_newer_minor_takes_the_newest_settings():
    assert planned(NEWEST_MINOR + 20) == planned(NEWEST_MINOR)
