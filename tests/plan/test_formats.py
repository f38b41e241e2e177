from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from anykube.plan.formats import as_yaml

texts = st.text(st.characters(codec="ascii", exclude_categories=["Cc"], include_characters="\n"), max_size=20)
traps = st.sampled_from(["no", "On", "1.30", "0123", "null", "", "12:30", "1_000", "~"])


@given(st.dictionaries(st.sampled_from("abc"), texts | traps | st.lists(texts | traps, max_size=3)))
def test_yaml_reads_back_the_same_as_kubernetes_reads_it(document):
    assert YAML(typ="safe", pure=True).load(f"%YAML 1.1\n---\n{as_yaml(document)}") == document
