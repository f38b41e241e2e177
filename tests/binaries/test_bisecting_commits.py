"""`anykube bisect` between git revisions, with real builds of a small tree."""

from anykube.binaries.packages import pins_for
from anykube.versions import Version
from support.clusters import anykube
from support.go_tree import commit, git, greet


def test_it_names_the_commit_inside_a_merge_and_skips_what_does_not_compile(tree, upstream, state, monkeypatch):
    def change(text):
        greet(tree, text)
        return commit(tree)

    upstream.publish_helpers({name: pin.version for name, pin in pins_for(Version(34, 0)).items()})
    monkeypatch.setenv("ANYKUBE_GIT_REPOSITORY", f"file://{tree}")
    monkeypatch.chdir(state.parent)
    commit(tree, "v1.34.0")
    change("fine-1")
    change("fine-2")
    unbuildable = change('"')
    change("mended")
    git(tree, "switch", "--create", "feature")
    last_good, culprit, _ = change("fine-3"), change("broken-1"), change("broken-2")
    git(tree, "switch", "master")
    git(tree, "merge", "--no-ff", "--message=Merge", "feature")
    change("broken-3")

    test = ["sh", "-c", "! kubectl 2>&1 | grep broken"]
    output = anykube("bisect", "--no-cluster", "--good=git:v1.34.0", "--bad=git:master", "--", *test).stdout
    assert output.startswith(
        f"The first bad commit is {culprit} (Change), and the last good one is {last_good[:12]}.\n"
    )
    assert f"Skipped:\n  git:{unbuildable[:12]}" in output
