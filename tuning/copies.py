"""Taking in a newer copy of a study, and never at the cost of work that only the older one has."""

import shutil
from pathlib import Path

from hcan.errors import UserError
from hcan.folders import STUDY_FILE
from tuning.study import Study, locked


def adopt_copy(copy: Path, folder: Path) -> None:
    """Move `copy`'s files into `folder`, which is on the same disk. The user's own files there stay."""
    theirs = Study(copy)
    if not all(record.stage in theirs.state.stages for record in theirs.records):
        raise UserError(f"{folder} began a new stage while it was copied, so it was not fetched. Try again.")
    if not (folder.exists() and any(folder.iterdir())):
        folder.parent.mkdir(parents=True, exist_ok=True)
        copy.replace(folder)
        return
    with locked(folder):
        ours = Study(folder) if (folder / STUDY_FILE).exists() else None
        if not ours or ours.header.id != theirs.header.id:
            raise UserError(f"{folder} holds something else, so the head's study was not fetched. Use --to DIR.")
        if extra := {record.id for record in ours.records} - {record.id for record in theirs.records}:
            raise UserError(
                f"{folder} has {len(extra)} runs that the head lacks, so it was left as it is. Use --to DIR."
            )
        if not (copy / "model").exists():  # a new winner is being retrained there
            shutil.rmtree(folder / "model", ignore_errors=True)
        # In this order an interrupt leaves a sound study: a record comes after its stage and its weights.
        for path in sorted(filter(Path.is_file, copy.rglob("*")), key=lambda it: it.match("results/*.json")):
            (target := folder / path.relative_to(copy)).parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)
