import pytest

from hcan.files import atomic, write_text


def test_a_failed_write_leaves_the_old_file_and_no_scraps(tmp_path):
    write_text(tmp_path / "a", "old")
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "a") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_a_folder_is_replaced_whole(tmp_path):
    for name in "old", "new":
        with atomic(tmp_path / "folder") as draft:
            write_text(draft / name, "")
    assert [path.name for path in tmp_path.rglob("*")] == ["folder", "new"]
