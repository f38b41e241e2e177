"""`anykube test --standby`, end to end."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from anykube import Cluster, ClusterError, InputError, Progress
from anykube.cluster.standby import Slot, claim, require_possible
from anykube.cluster.standby.matching import ingredients
from anykube.cluster.state import ClusterState
from anykube.config.spec import ClusterSpec, ComponentSpec, MountSpec, NodeSpec
from anykube.supervisor import protocol
from support import host
from support.clusters import NEWEST, anykube, eventually, first_pod_reaches_a_service, get, read_until, running
from support.standbys import delete_with_standbys, listed

KIND = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n"
SAY_WHICH = 'kubectl get nodes && echo "seen $ANYKUBE_CLUSTER $(grep certificate-authority-data "$KUBECONFIG" | cksum)"'


@pytest.fixture(autouse=True)
def _no_standby_is_left(state):
    yield
    delete_with_standbys()


class Run:
    def __init__(self, *options, version=NEWEST):
        result = anykube("test", "--standby", "-k", version, "--format=json", *options, "--", "sh", "-c", SAY_WHICH)
        (cell,) = json.loads(result.stdout)["cells"]
        self.served, self.said = cell["standby"], result.stderr
        self.cluster, self.authority = result.stderr.partition("\nseen ")[2].split()[:2]


def test_a_standby_serves_one_run_that_it_matches_and_else_ends_by_itself(state, tmp_path, monkeypatch):
    (mounted := tmp_path / "mounted").write_text("old")
    mount = {"hostPath": str(mounted), "containerPath": "/etc/mounted"}
    (config := tmp_path / "kind.yaml").write_text(f"{KIND}nodes: [{{role: control-plane, extraMounts: [{mount}]}}]")
    first = Run("--config", config)
    ((name, shown),) = listed().items()
    assert (first.served, shown) == (False, "standby")
    assert "is on standby" in anykube("exec", "-n", name, "--", "true", status=2).stderr
    assert Cluster.all() == []

    second = Run("--config", config)
    assert (second.served, second.cluster) == (True, name)
    assert second.authority != first.authority
    (stale,) = listed()
    assert stale != name

    mounted.write_text("new")
    monkeypatch.setenv("ANYKUBE_STANDBY_IDLE", "2s")
    third = Run("--config", config)
    assert not third.served
    assert f"{mounted} has changed" in third.said
    last = eventually(lambda: [folder.name for folder in state.glob("clusters/test-*")])
    eventually(lambda: not list(state.glob("clusters/*")))
    assert [each for each in (name, stale, *last) if host.traces(each)] == []
    assert [slot.read_text() for slot in state.glob("standbys/*")] == [""]


def test_a_binary_counts_by_its_content_and_a_mount_also_by_what_it_is(tmp_path):
    binary, file, folder = tmp_path / "binary", tmp_path / "file", tmp_path / "folder"
    (folder / "below").mkdir(parents=True)
    node = NodeSpec("control-plane", mounts=(MountSpec(str(file), "/file"), MountSpec(str(folder), "/folder")))
    spec = ClusterSpec("any", kubernetes="v1.34.0", components={"kubelet": ComponentSpec(str(binary))})
    spec = spec.with_nodes([node])

    def changed_by_writing(path, content):
        before = set(ingredients(spec, None, [], Progress()))
        (tmp_path / "draft").write_text(content)
        (tmp_path / "draft").replace(path)
        return {part for part, _ in set(ingredients(spec.renamed("other"), None, [], Progress())) - before}

    assert changed_by_writing(binary, "one") == changed_by_writing(binary, "two") == {str(binary)}
    assert changed_by_writing(binary, "two") == set()
    assert changed_by_writing(file, "same") == changed_by_writing(file, "same") == {str(file)}
    assert changed_by_writing(folder / "below/patch.yaml", "") == {str(folder)}
    assert set(ingredients(spec, None, [], Progress())) != set(
        ingredients(replace(spec, bridge=True), None, [], Progress())
    )


def test_a_mounted_folder_with_too_many_files_to_compare_is_refused(tmp_path):
    for number in range(10_001):
        (tmp_path / str(number)).touch()
    node = NodeSpec("control-plane", mounts=(MountSpec(str(tmp_path), "/many"),))
    with pytest.raises(InputError, match="over 10000 files"):
        require_possible(ClusterSpec("any", kubernetes="v1.34.0").with_nodes([node]))


def test_what_cannot_work_is_refused_by_name(monkeypatch):
    command = ["test", "--standby", "-k", NEWEST]
    assert "--standby" in anykube(*command, "--list", "--", "true", status=2).stderr
    config = KIND + "networking: {apiServerPort: 7443}"
    assert "fixed host port 7443" in anykube(*command, "--config=-", "--", "true", input=config, status=2).stderr
    monkeypatch.setenv("ANYKUBE_STANDBY_IDLE", "15")
    assert "ANYKUBE_STANDBY_IDLE" in anykube(*command, "--", "true", status=2).stderr


@pytest.mark.slow
def test_of_two_runs_that_wait_for_a_standby_one_gets_it():
    Run()
    with ThreadPoolExecutor() as pool:
        one, other = pool.map(lambda _: Run(), range(2))
    assert one.served or other.served
    assert one.cluster != other.cluster
    assert list(listed().values()) == ["standby"]


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_ended_takes_its_standby_along_and_orders_no_other(number):
    Run()
    (name,) = listed()
    command = ["env", "--default-signal=INT", "anykube", "test", "--standby", "-k", NEWEST]
    with running(*command, "--", "sh", "-c", 'echo "on $ANYKUBE_CLUSTER"; sleep 600') as run:
        assert read_until(run.stdout, "on ").split() == ["on", name]
        run.send_signal(number)
        run.wait(timeout=120)
    eventually(lambda: not host.traces(name))
    assert listed() == {}


@pytest.mark.slow
def test_a_standby_that_has_stopped_is_removed_by_a_run_of_any_cell():
    Run(version="1.22")
    (name,) = listed()
    ClusterState.find(name).supervisor.shut_down(remove=False)
    assert listed() == {name: "stopped"}
    Run()
    assert list(listed().values()) == ["standby"]
    assert not host.traces(name)


@pytest.mark.slow
def test_a_standby_that_fails_to_start_is_told_by_the_next_run(tmp_path):
    (shared := tmp_path / "shared").mkdir()
    process = {"name": "writer", "binary": "/bin/sh", "args": ["-c", "echo $$ >>/shared/log; sleep 600"]}
    node = {
        "role": "control-plane",
        "extraMounts": [{"hostPath": str(shared), "containerPath": "/shared"}],
        "processes": [process],
    }
    (config := tmp_path / "it.yaml").write_text(f"kind: Cluster\napiVersion: anykube/v1\nnodes: [{node}]")
    Run("--config", config)
    assert f"did not start: {shared} has changed" in Run("--config", config).said


@pytest.mark.slow
@pytest.mark.parametrize(("version", "control_planes"), [("1.22", 1), (NEWEST, 2)])
def test_after_minutes_on_standby_nothing_has_lapsed(tmp_path, version, control_planes):
    (config := tmp_path / "kind.yaml").write_text(f"{KIND}nodes: {[{'role': 'control-plane'}] * control_planes}")
    Run("--config", config, version=version)
    (name,) = listed()
    # Longer than the three minutes after which a kubelet gives up on its runtime.
    time.sleep(200)
    with pytest.raises(ClusterError, match="is on standby"):
        ClusterState.find(name).supervisor.ask(protocol.Halt(f"{name}-control-plane", discard=False))
    with claim(Slot(f"{version} {config}", ClusterState.find(name).record.spec), Progress()) as cluster:
        first_pod_reaches_a_service(cluster)
        reasons = {event["reason"] for event in get(cluster, "events", "--all-namespaces")["items"]}
        assert not reasons & {"NodeNotReady", "TaintManagerEviction"}
        assert not any(
            any(node.exits.values()) for node in ClusterState.find(name).supervisor.ask(protocol.Status()).values()
        )
