"""`anykube test`, end to end."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from anykube import Cluster
from support import host
from support.broken import break_program
from support.clusters import NEWEST, anykube, eventually, read_until, running

ROOT = Path(__file__).parents[2]


def cells(report):
    record = json.loads((report / "run.json").read_text())
    assert record["schema"] == 1
    return record["cells"]


def test_the_example_passes(state):
    result = anykube("test", "-k", NEWEST, "--workers=2", "--", ROOT / "examples/whereami/e2e.sh")
    assert "whereami works on Kubernetes v1.34." in result.stdout
    assert "-worker2\n" in result.stdout
    assert [cell["outcome"] for report in state.glob("runs/*") for cell in cells(report)] == ["passed"]


def test_each_version_gets_a_cluster_and_a_failure_keeps_its_logs(state, tmp_path):
    script = """
        kubectl get nodes -o 'jsonpath=kubelet {.items[0].status.nodeInfo.kubeletVersion}{"\\n"}'
        echo "$TMPDIR" >"$ARTIFACTS/tmpdir"; echo "mode $ANYKUBE_RUNTIME_MODE" >&2
        sleep 7332 &
        test "$ANYKUBE_KUBERNETES_MINOR" = 1.34
    """
    result = anykube("test", "-k", "1.30,1.34", "--report-dir", tmp_path, "--", "sh", "-c", script, status=1)

    failed, passed = cells(tmp_path)
    assert (failed["outcome"], failed["exitStatus"], failed["runtimeMode"]) == ("failed", 1, "standalone")
    assert (passed["outcome"], passed["reason"]) == ("passed", None)
    assert passed["packages"]["kubernetes"]["version"] == passed["kubernetes"]
    for cell in (failed, passed):
        folder = tmp_path / cell["folder"]
        assert (folder / "output.log").read_text() == f"kubelet {cell['kubernetes']}\nmode standalone\n"
        assert f"kubelet {cell['kubernetes']}\n" in result.stdout
        assert [cell["kubernetes"], cell["outcome"]] in [line.split()[:2] for line in result.stdout.splitlines()]
        assert not Path((folder / "artifacts/tmpdir").read_text().strip()).exists()
        assert bool(list(folder.glob("logs/*-control-plane/kubelet.log"))) == (cell is failed)
    assert subprocess.run(["pgrep", "-fx", "sleep 7332"]).returncode == 1
    assert Cluster.all() == []
    assert not Path(os.environ["KUBECONFIG"]).exists()


def test_inside_with_a_time_limit_retain_and_inherited_artifacts(state, tmp_path, monkeypatch):
    monkeypatch.setenv("ARTIFACTS", str(tmp_path / "prow"))
    script = 'getent hosts kubernetes | tee "$ARTIFACTS/dns"; sleep 600'
    options = ["--inside", "--retain", "--timeout=3s", "--format=json"]
    result = anykube("test", "-k", NEWEST, *options, "--", "sh", "-c", script, status=1)
    (cell,) = json.loads(result.stdout)["cells"]
    assert (cell["outcome"], cell["reason"]) == ("failed", "the time limit of 3 s ran out")
    assert (tmp_path / "prow" / cell["folder"] / "dns").read_text().startswith("10.96.0.1 ")
    (kept,) = Cluster.all()
    assert f"anykube exec -n {kept.name}" in result.stderr
    assert " Ready " in kept.kubectl("get", "nodes")


def test_a_cluster_that_fails_is_an_error_and_the_command_does_not_run(state, tmp_path, monkeypatch):
    version = break_program("etcd", "etcd", tmp_path / "cache", monkeypatch)
    anykube("test", "-k", version, "--report-dir", tmp_path / "report", "--", "touch", tmp_path / "ran", status=3)
    (cell,) = cells(tmp_path / "report")
    assert cell["outcome"] == "error"
    assert "etcd cannot start" in cell["reason"]
    assert list((tmp_path / "report").glob("*/logs/*/etcd.log"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_that_is_ended_takes_its_cluster_along_and_claims_no_pass(state, tmp_path, number):
    script = 'echo "cluster $ANYKUBE_CLUSTER"; sleep 7334'
    with running("anykube", "test", "-k", "1.34,1.30", "--report-dir", tmp_path, "--", "sh", "-c", script) as run:
        name = read_until(run.stdout, "cluster ").split()[1]
        assert host.traces(name)
        run.send_signal(number)
        assert run.wait() in (-number, 128 + number)
    eventually(lambda: not host.traces(name))
    eventually(lambda: subprocess.run(["pgrep", "-fx", "sleep 7334"]).returncode == 1)
    assert [cell["outcome"] for cell in cells(tmp_path)] == ["error", "skipped"]
