import json
import os
import stat
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from anykube import kubeconfig
from anykube.errors import InputError

NAME = "anykube-a"
SECTIONS = ("clusters", "contexts", "users")
THEIRS = """\
# Mine.
apiVersion: v1
clusters:
- cluster: {server: 'https://work', version: 1.30}   # aligned
  name: work
# - name: retired

# Where I go.
contexts:
    -   name: "work"
        context: &shared
            namespace: 0123
            audited: yes
    -
        name: café
        context: *shared
current-context: ""  # chosen per shell
kind: Config
users: null
x-note: |
  text
  # and no comment
"""
THEIR_JSON = {"apiVersion": "v1", "kind": "Config", "current-context": "", "users": []}
THEIR_JSON |= {"clusters": [{"name": "work"}], "contexts": [{"name": "work"}]}

quick = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def config(name=NAME, server="https://127.0.0.1:6443"):
    return kubeconfig.build(name, server=server, ca=b"ca", certificate=b"certificate", key=b"key")


def load(source):
    return YAML(typ="safe").load(source)


def names(path):
    return [[entry["name"] for entry in load(path)[section] or []] for section in SECTIONS]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "config"
    path.write_text(THEIRS)
    return path


@quick
@given(st.sampled_from(["no", "On", "1.30", "0123", "a:", "~"]) | st.text(st.characters(categories="LNPS"), min_size=1))
def test_dump_reads_back_the_same_in_yaml_1_1(name):
    assert load("%YAML 1.1\n---\n" + kubeconfig.dump(config(name))) == config(name)


def test_making_a_kubeconfig_imports_no_yaml_parser():
    code = "import sys; from anykube import kubeconfig; kubeconfig.dump({'a': 'b'}); print('ruamel' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_new_file_is_private_and_only_merge_makes_it(tmp_path):
    path = tmp_path / ".kube/config"
    assert (kubeconfig.check(None), kubeconfig.remove(NAME), list(tmp_path.iterdir())) == (path, [], [])
    assert kubeconfig.merge(config()) == path
    assert load(path) == config()
    assert load(path)["users"][0]["user"]["client-key-data"] == "a2V5"
    assert (stat.S_IMODE(path.stat().st_mode), list(path.parent.iterdir())) == (0o600, [path])


def test_the_first_file_that_exists_is_chosen_or_else_the_last(path, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/a::{path}:{tmp_path}/z:{tmp_path}/a:")
    assert kubeconfig.check(None) == path
    assert kubeconfig.check(tmp_path / "explicit") == tmp_path / "explicit"
    path.unlink()
    assert kubeconfig.check(None) == tmp_path / "z"


FORMS = {
    "yaml": THEIRS.encode(),
    "crlf": THEIRS.replace("\n", "\r\n").encode(),
    "bom": THEIRS.encode("utf-8-sig"),
    "utf-16": THEIRS.replace("\n", "\r\n").encode("utf-16"),
    "markers": f"---\n{THEIRS}...\n".encode(),
    "no last newline": THEIRS.split("\nx-note")[0].encode(),
    "json": json.dumps(THEIR_JSON).encode(),
    "json with tabs": json.dumps(THEIR_JSON, indent="\t").encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_merge_and_remove_give_back_the_very_same_bytes(path, form):
    path.write_bytes(FORMS[form])
    kubeconfig.merge(config(server="https://old"), path)
    kubeconfig.merge(config(), path)
    merged = json.loads(path.read_bytes()) if "json" in form else load(path)
    assert [merged[section][-1:] for section in SECTIONS] == [config()[section] for section in SECTIONS]
    assert (merged["current-context"], len(merged["clusters"])) == (NAME, 2)
    assert kubeconfig.remove(NAME, path) == [path]
    assert path.read_bytes() == FORMS[form]


@pytest.mark.parametrize(
    "text",
    ["", "# later", "---\n", "null\n", "{}", "users:\nclusters: ~ # none\ncurrent-context:", "  users: []\n"],
)
def test_files_with_nothing_in_them_are_filled(path, text):
    path.write_text(text)
    kubeconfig.merge(config(), path)
    assert load(path) == config()
    assert path.read_text().count("#") == text.count("#")


@quick
@given(
    st.dictionaries(
        st.sampled_from(SECTIONS),
        st.none()
        | st.lists(st.sampled_from([NAME, "b", "c"]).map(lambda name: {"name": name, "x": ["y"]}), max_size=3),
    ),
    st.sampled_from([True, False, None]),
    st.integers(0, 3),
)
def test_other_entries_survive_in_any_layout(theirs, flow, offset):
    writer = YAML(typ="safe", pure=True)
    writer.default_flow_style = flow
    writer.indent(sequence=offset + 2, offset=offset)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "config")
        writer.dump(theirs, path)
        kubeconfig.merge(config(), path)
        merged = load(path)
        kubeconfig.remove(NAME, path)
        removed = load(path)
    for section in SECTIONS:
        assert config()[section][0] in merged[section]
        assert (removed[section] or []) == [entry for entry in theirs.get(section) or [] if entry["name"] != NAME]


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (b"kind: Config\n\tusers: []\n", 2),
        (b"kind: Config\nusers: {}\n", 2),
        (b"apiVersion: v1\nkind: Pod\n", 2),
        (b"kind: Config\n---\nkind: Config\n", 2),
        (b"\n\n# caf\xe9\n", 3),
        (b"\n\0\n", 2),
        (b"just words", 1),
    ],
)
def test_a_broken_file_is_named_with_its_line_and_left_alone(path, content, line):
    path.write_bytes(content)
    with pytest.raises(InputError, match=f"{path}, line {line}: "):
        kubeconfig.merge(config(), path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (content, [path])


def test_an_entry_that_others_depend_on_stays_and_the_lock_goes(path):
    text = f"users:\n- name: {NAME}\n  user: &me {{token: a}}\n- name: b\n  user: *me\n"
    path.write_text(text)
    with pytest.raises(InputError, match="anchors"):
        kubeconfig.remove(NAME, path)
    assert (path.read_text(), list(path.parent.iterdir())) == (text, [path])


def test_huge_files_and_folders_are_refused(path):
    os.truncate(path, kubeconfig.document.LARGEST_FILE + 1)
    for target, cause in [(path, "over 16 MiB"), (path.parent, "not a file"), (path / "below", "Not a directory")]:
        with pytest.raises(InputError, match=cause):
            kubeconfig.check(target)


@pytest.mark.parametrize("target", ["config", "not/yet"])
def test_a_link_stays_a_link(path, target):
    link = path.with_name("link")
    link.symlink_to(target)
    kubeconfig.merge(config(), link)
    assert link.is_symlink()
    assert load(path.parent / target)["current-context"] == NAME


def test_mode_and_owner_are_kept(path):
    path.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    before = path.stat()
    kubeconfig.merge(config(), path)
    after = path.stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)


def test_the_null_device_swallows_the_entry(monkeypatch):
    monkeypatch.setenv("KUBECONFIG", os.devnull)
    assert (kubeconfig.merge(config()), kubeconfig.remove(NAME)) == (Path(os.devnull), [])
    assert Path(os.devnull).is_char_device()


def test_remove_cleans_every_listed_file_and_no_other(path, tmp_path, monkeypatch):
    first, second = (kubeconfig.merge(config(), tmp_path / name) for name in ("first", "second"))
    kubeconfig.merge(config("other"), second)
    path.chmod(0o400)
    untouched = path.stat().st_ino
    monkeypatch.setenv("KUBECONFIG", f"{path}:{first}:{tmp_path}/no/file:{second}")
    assert kubeconfig.remove(NAME) == [first, second]
    assert (names(first), load(first)["current-context"]) == ([[]] * 3, "")
    assert (names(second), load(second)["current-context"]) == ([["other"]] * 3, "other")
    assert (path.stat().st_ino, sorted(tmp_path.iterdir())) == (untouched, [path, first, second])


def test_a_broken_file_does_not_keep_the_next_from_being_cleaned(path, tmp_path, monkeypatch):
    good = kubeconfig.merge(config(), tmp_path / "good")
    path.write_text("[")
    monkeypatch.setenv("KUBECONFIG", f"{path}:{good}")
    with pytest.raises(InputError, match=str(path)):
        kubeconfig.remove(NAME)
    assert names(good) == [[]] * 3


def test_a_stale_lock_is_named_and_not_taken_away(path, monkeypatch):
    lock = path.with_name("config.lock")
    lock.touch()
    monkeypatch.setenv("ANYKUBE_TIMEOUT_FACTOR", "0.002")
    with pytest.raises(InputError, match=f"remove {lock}"):
        kubeconfig.merge(config(), path)
    assert (lock.exists(), path.read_text()) == (True, THEIRS)


def test_an_interrupt_leaves_no_lock(path):
    class Interrupting(dict):
        def __getitem__(self, key):
            assert path.with_name("config.lock").exists()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        kubeconfig.merge(Interrupting(), path)
    assert (path.read_text(), list(path.parent.iterdir())) == (THEIRS, [path])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_parallel_merges_and_removes_all_succeed(tmp_path):
    path = tmp_path / "config"
    old, new = ([f"{age}-{number}" for number in range(6)] for age in ("old", "new"))
    with ProcessPoolExecutor(12) as pool:
        list(pool.map(kubeconfig.merge, map(config, old), [path] * 6))
        jobs = [pool.submit(kubeconfig.remove, name, path) for name in old]
        jobs += [pool.submit(kubeconfig.merge, config(name), path) for name in new]
        assert [job.result() for job in jobs] == [[path]] * 6 + [path] * 6
    assert list(map(sorted, names(path))) == [new] * 3
