"""The matrix file's `provision`, end to end."""

import json

import pytest

from anykube import Snapshot
from support.clusters import NEWEST, anykube
from support.standbys import delete_with_standbys, listed

pytestmark = pytest.mark.cluster

MATRIX = f"""\
kubernetes: ["{NEWEST}"]
retries: 1
provision:
  run:
  - echo once >>"$COUNT"
  - kubectl create configmap provisioned --from-file=deploy.yaml
  files: [deploy.yaml]
run: sh test.sh
"""
# It fails on a cluster that it has run on before, and whenever it is told to.
TEST = """\
set -e
kubectl create configmap used
echo "found $(kubectl get configmap provisioned -o jsonpath='{.data.*}')"
! rm "$COUNT.fail"
"""


@pytest.fixture
def count(state, project, tmp_path, monkeypatch):
    project.matrix(MATRIX)
    (project.path / "test.sh").write_text(TEST)
    monkeypatch.setenv("COUNT", str(tmp_path / "count"))
    yield tmp_path / "count"
    delete_with_standbys()
    for each in Snapshot.all():
        each.delete()


def run(*options, status=0):
    result = anykube("test", "--format=json", *options, status=status)
    return json.loads(result.stdout)["cells"][0], result.stderr


def test_it_runs_once_for_retries_later_runs_and_standbys_until_a_file_changes(project, count):
    count.with_suffix(".fail").touch()
    cell, _ = run("--standby")
    assert len(cell["earlierAttempts"]) == 1
    assert list(listed().values()) == ["standby"]
    cell, output = run("--standby")
    assert (cell["standby"], cell["earlierAttempts"]) == (True, [])
    assert "found image: original" in output
    assert count.read_text() == "once\n"

    listed()
    (project.path / "deploy.yaml").write_text("image: edited\n")
    assert "found image: edited" in run()[1]
    assert count.read_text() == "once\nonce\n"
    assert len(Snapshot.all()) == 1


def test_one_that_fails_leaves_no_snapshot(project, count):
    project.matrix(f'kubernetes: ["{NEWEST}"]\nprovision: [exit 3]\nrun: "true"\n')
    cell, _ = run(status=3)
    assert "provision" in cell["reason"]
    assert not Snapshot.all()
