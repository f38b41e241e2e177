"""The whole plan of the oldest minor, and what each later minor and each option changes.

`UPDATE_GOLDEN=1` rewrites them.
"""

import difflib
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import get_args

import pytest

from anykube import goyaml
from anykube.config.spec import ClusterSpec, Networking, NodeSpec, ProcessSpec, RuntimeMode
from anykube.plan.describe import describe
from anykube.plan.host import Host
from anykube.plan.planner import plan_cluster
from anykube.versions import OLDEST_MINOR

GOLDEN = Path(__file__).with_name("golden")
NEWEST_MINOR = 37
PLAIN = ClusterSpec.with_workers("golden", 1)
AGENT = ProcessSpec("agent", "/bin/agent", ("--mode=$(ANYKUBE_RUNTIME_MODE)",), cri_proxy="/run/agent.sock")
WITH_AGENT = replace(PLAIN, nodes=(PLAIN.nodes[0], replace(PLAIN.nodes[1], processes=(AGENT,))))
IPV6 = Networking(("fd00:10:244::/56",), ("fd00:10:96::/112",), api_address="::1")
DUAL_STACK = Networking(("10.244.0.0/16", "fd00:10:244::/56"), ("10.96.0.0/16", "fd00:10:96::/112"))
VARIANTS = {
    "high-availability": PLAIN.with_nodes([NodeSpec("control-plane")] * 2),
    "static-pods": replace(PLAIN, control_plane="pods"),
    "ipv6": replace(PLAIN, networking=IPV6),
    "dual-stack": replace(PLAIN, networking=DUAL_STACK),
    "bridge": PLAIN.with_bridge(True),
    "simulated-nodes": PLAIN.with_simulated(1000),
    "no-fast-start": replace(PLAIN, fast_start=False),
    **{f"runtime-{mode}": WITH_AGENT.with_runtime_mode(mode) for mode in get_args(RuntimeMode)},
}


def planned(minor):
    return re.sub(r"v1\.\d+\.0", "VERSION", planned_exactly(minor))


def planned_exactly(minor, spec=PLAIN):
    return goyaml.dump(describe(plan_cluster(spec.with_version(f"v1.{minor}.0"), Host(memory=2**34))))


def located(text):
    """Each line of a plan, with the keys, list items and TOML tables that it stands under."""
    parents = []
    for line in filter(str.strip, text.splitlines()):
        content = line.lstrip()
        # A list's items are not indented below their key, nor are a table's keys below its name.
        depth = len(line) - len(content) + {"-": 0.5, "[": -0.5}.get(content[0], 0)
        parents = [parent for parent in parents if parent[0] < depth]
        yield " > ".join(name for _, name in parents), line
        parents.append((depth, re.sub(r"^- |:( \|-?)?$", "", content)))


def diff(before, after, old_title, new_title):
    """The changed lines under their places. It has no line numbers or context, which unrelated changes would move."""
    old, new = list(located(before)), list(located(after))
    lines, heading = [], None
    for tag, i, j, k, m in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if tag != "equal":
            for sign, changed in (("-", old[i:j]), ("+", new[k:m])):
                shown = None
                for place, line in changed:
                    # What stands below a line that was just shown needs no heading.
                    if shown is None or not place.startswith(shown):
                        shown = place
                        if place != heading:
                            lines.append(f"@@ {place}".rstrip())
                            heading = place
                    lines.append(sign + line)
    return "\n".join([f"--- {old_title}", f"+++ {new_title}", *lines, ""]) if lines else ""


def assert_golden(name, text):
    if os.environ.get("UPDATE_GOLDEN"):
        (GOLDEN / name).write_text(text)
    assert text == (GOLDEN / name).read_text()


def test_the_oldest_plan():
    assert_golden(f"1.{OLDEST_MINOR}.yaml", planned(OLDEST_MINOR))


@pytest.mark.parametrize("minor", range(OLDEST_MINOR + 1, NEWEST_MINOR + 1))
def test_what_a_minor_changes(minor):
    changes = diff(planned(minor - 1), planned(minor), f"1.{minor - 1}", f"1.{minor}")
    assert_golden(f"1.{minor}.diff", changes or f"The same as 1.{minor - 1}.\n")


def test_an_unknown_newer_minor_takes_the_newest_settings():
    assert planned(NEWEST_MINOR + 20) == planned(NEWEST_MINOR)


@pytest.mark.parametrize("name", VARIANTS)
def test_what_an_option_changes(name):
    assert_golden(f"{name}.diff", diff(planned_exactly(34), planned_exactly(34, VARIANTS[name]), "plain", name))


def test_a_flag_that_every_minor_gets_changes_no_diff():
    plans = [planned(19), planned(20)]
    flagged = [re.sub(r"( *- --)service-account-signing", r"\1new\n\g<0>", plan) for plan in plans]
    assert flagged != plans
    assert "--insecure-port" in diff(*plans, "a", "b") == diff(*flagged, "a", "b")


def test_what_the_host_changes():
    proxies = {"HTTPS_PROXY": "http://me:hunter2@proxy.example:3128"}
    host = Host(
        3, True, False, 8000, 16 * 2**30, True, ("corp.example",), proxies, "/ca", {"_default": "https://m.example"}
    )
    spec = (
        ClusterSpec.with_workers("golden", 0)
        .with_nodes([NodeSpec("worker", millicores=1000, memory=2**30)])
        .with_host_ports([5001])
    )
    text = goyaml.dump(describe(plan_cluster(spec.with_version("v1.34.0"), host)))
    assert "hunter2" not in text
    assert_golden("host.diff", diff(planned_exactly(34), text, "plain", "rootless, with egress and a sized worker"))
