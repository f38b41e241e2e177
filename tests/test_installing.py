"""The tool works away from its checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

from support.clusters import NEWEST

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_elsewhere_it_runs_a_test(state, tmp_path, origin):
    if origin == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True)
        (package,) = tmp_path.glob("*.whl")
    else:
        package = f"git+{ROOT.as_uri()}"
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "tool"], check=True)
    # With no constraints, as a user gets it.
    subprocess.run([tmp_path / "tool/bin/pip", "install", "--quiet", package], check=True)
    command = [tmp_path / "tool/bin/anykube", "test", "-k", NEWEST, "--workers=1", "--", "kubectl", "get", "nodes"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).count(" Ready ") == 2
