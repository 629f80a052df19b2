"""IEMOCAP (Busso et al., 2008) from the user's own copy of its release: six classes, and COSMIC's split."""

import re
from pathlib import Path

from hcan.data.table import Table
from hcan.errors import UserError

CLASSES = {"hap": "happy", "sad": "sad", "neu": "neutral", "ang": "angry", "exc": "excited", "fru": "frustrated"}
SESSIONS = [f"Session{number}" for number in range(1, 6)]  # the last is the test split
DEV_DIALOGUES = {
    *("Ses01M_impro01", "Ses01M_script03_1", "Ses02F_impro02", "Ses02F_impro07", "Ses02M_script01_2"),
    *("Ses03F_impro01", "Ses03M_impro02", "Ses03M_impro08a", "Ses03M_script02_2", "Ses03M_script03_2"),
    *("Ses04F_impro07", "Ses04F_script02_1"),
}
# [6.2901 - 8.2357]  Ses01F_impro01_F000  neu  [2.5000, 2.5000, 2.5000]
VERDICT = re.compile(r"^\[([\d.]+) - [\d.]+\]\s+(Ses\w+_([MF])\d+)\s+(\w+)", re.MULTILINE)
# Ses01F_impro01_F000 [006.2901-008.2357]: its words
SPOKEN = re.compile(r"^(Ses\w+) \[.*?\]:(.*)", re.MULTILINE)


def release_in(folder: Path) -> Path | None:
    found = [*folder.glob("Session[1-5]/dialog"), *folder.glob("*/Session[1-5]/dialog")]
    return found[0].parents[1] if found else None


def read_release(root: Path) -> Table:
    """Turns of other classes, or on which the annotators disagreed, are left out, as is usual."""
    rows = []
    for session in SESSIONS:
        folder = root / session / "dialog"
        if not (paths := sorted(folder.glob("EmoEvaluation/Ses*.txt"))):
            raise UserError(f"{folder / 'EmoEvaluation'} has no labels. All five sessions of IEMOCAP are needed.")
        for path in paths:
            split = "test" if session == SESSIONS[-1] else "dev" if path.stem in DEV_DIALOGUES else "train"
            transcript = folder / "transcriptions" / path.name
            spoken = dict(SPOKEN.findall(transcript.read_text(encoding="latin-1")))
            verdicts = sorted(VERDICT.findall(path.read_text(encoding="latin-1")), key=lambda it: float(it[0]))
            for turn, (_, name, speaker, label) in enumerate(it for it in verdicts if it[3] in CLASSES):
                if name not in spoken:
                    raise UserError(f"{transcript} has no line for {name}.")
                rows.append((split, path.stem, turn, speaker, CLASSES[label], spoken[name]))
    names = ["split", "dialogue_id", "turn", "speaker", "label", "text"]
    columns = [[row[index] for row in rows] for index in range(len(names))]
    return Table(str(root), names, columns, lambda index: f"{root}, {rows[index][1]}", note="IEMOCAP's own release")
