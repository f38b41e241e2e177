import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anykube.errors import InputError
from anykube.versions import Version

quick = settings(derandomize=True, database=None, deadline=None, max_examples=100)
numbers = st.integers(0, 40)
labels = st.text("abrc012.-", max_size=8)
versions = st.builds(Version, numbers, numbers, labels, labels)


@quick
@given(versions)
def test_a_version_survives_printing_with_or_without_its_v(version):
    assert Version.parse(str(version)) == Version.parse(str(version)[1:]) == version


@quick
@given(versions, versions)
def test_any_two_versions_have_one_order(a, b):
    assert [a < b, a == b, a > b].count(True) == 1


def test_versions_sort_as_kubernetes_releases_them():
    texts = ["v1.9.0", "v1.30.0-alpha.2", "v1.30.0-alpha.10", "v1.30.0-rc.0", "v1.30.0", "v1.30.2", "v1.30.10"]
    assert [str(version) for version in sorted(map(Version.parse, reversed(texts)))] == texts


@pytest.mark.parametrize("text", ["", "1.30", "2.0.0", "1.030.1", "1.30.1\n", "1.30.1-", "1.30.1-a/b", "1.\u0663.0"])
def test_anything_else_is_refused(text):
    with pytest.raises(InputError, match="not an exact Kubernetes version"):
        Version.parse(text)
