import json
import shutil

import pytest

from hcan.errors import UserError
from tuning.copies import adopt_copy
from tuning.study import Study


def test_a_newer_copy_is_taken_in_beside_the_users_files(copied, ablated, tmp_path):
    (copied.folder / "notes.txt").write_text("mine")
    adopt_copy(shutil.copytree(ablated.folder, tmp_path / "arrived"), copied.folder)
    assert (copied.study.records, copied.study.state) == (ablated.study.records, ablated.study.state)
    assert (copied.folder / "notes.txt").read_text() == "mine"


def test_work_that_only_this_copy_has_is_never_overwritten(finished, ablated, tmp_path):
    ours, arrived = (shutil.copytree(it.folder, tmp_path / name) for it, name in [(ablated, "a"), (finished, "b")])
    with pytest.raises(UserError, match="runs that the head lacks"):
        adopt_copy(arrived, ours)
    (arrived / "study.json").write_text(json.dumps(finished.study.header.model_dump() | {"id": "another"}))
    with pytest.raises(UserError, match="holds something else"):
        adopt_copy(arrived, ours)
    assert Study(ours).state == ablated.study.state
