import pytest

from isp.files import atomic, read_json, write_json


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "result.json"
    write_json(path, {"value": 1})
    with pytest.raises(OSError, match=r"cannot write .*result.json: No space"), atomic(path) as new:
        new.write_text("{")
        raise OSError(28, "")
    assert list(tmp_path.iterdir()) == [path]
    assert read_json(path) == {"format_version": 1, "value": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"a": ', "damaged"), ("[1]", "no format version"), ('{"format_version": 2}', "upgrade isp")],
)
def test_foreign_json_is_refused(tmp_path, text, message):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_json(tmp_path / "run.json")
