import pytest

from anykube import InputError
from anykube.files import read_record, write_record


def test_a_record_of_a_newer_schema_is_refused(tmp_path):
    write_record(tmp_path / "record", {"a": 1}, schema=2)
    assert read_record(tmp_path / "record", schema=2) == {"a": 1}
    with pytest.raises(InputError, match="Upgrade anykube"):
        read_record(tmp_path / "record", schema=1)


@pytest.mark.parametrize("content", ["", "{", "[]", "{}", '{"schema": null}'])
def test_a_damaged_record_is_named(tmp_path, content):
    (tmp_path / "record").write_text(content)
    with pytest.raises(InputError, match="record is damaged"):
        read_record(tmp_path / "record", schema=1)
