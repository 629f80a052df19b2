import pytest

from hcan.files import atomic, write_text


def test_a_failed_write_leaves_the_old_file_and_no_scraps(tmp_path):
    write_text(tmp_path / "a", "old")
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "a") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_a_folder_that_filled_up_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(OSError, match="not empty"), atomic(tmp_path / "folder") as draft:
        write_text(draft / "ours", "")
        write_text(tmp_path / "folder/theirs", "")
    assert [path.name for path in tmp_path.rglob("*")] == ["folder", "theirs"]
