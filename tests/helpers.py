import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from hcan.batch import Dialogues
from hcan.config import Config
from hcan.data.splits import Split
from hcan.training import Resident, Training
from hcan.unit import Unit

LABELS = ["calm", "glad", "upset"]
TINY = {"model.width": 4, "model.ece_heads": 2, "model.ia_heads": 2, "train.lr": 0.02, "train.batch_size": 8}


def tiny_config(changes=None):
    return Config().updated(TINY | {"train.epochs": 3} | (changes or {}), "test")


def feature_rows(seed=0):
    """Noisy features that lean towards their label."""
    rng, rows = np.random.default_rng(seed), []
    for split, dialogues in ("train", 24), ("dev", 16), ("test", 12):
        for dialogue in range(dialogues):
            for turn in range(rng.integers(1, 9)):
                label = rng.integers(3)
                rows.append(
                    {
                        "split": split,
                        "dialogue_id": str(dialogue),
                        "turn": turn,
                        "speaker": "ABC"[rng.integers(3)],
                        "label": LABELS[label],
                        "features": (rng.normal(size=6) + 2 * np.eye(6)[label]).astype(np.float32).tolist(),
                    }
                )
    return rows


def write_feature_file(path, rows=None):
    pq.write_table(pa.Table.from_pylist(rows or feature_rows()), path)
    return path


def make_split(speakers, feature_size=5, seed=0):
    """`speakers` has a list for each dialogue."""
    rng, turns = np.random.default_rng(seed), sum(map(len, speakers))
    lengths = np.array([len(dialogue) for dialogue in speakers])
    return Split(rng.normal(size=(turns, feature_size)), np.concatenate(speakers), rng.integers(3, size=turns), lengths)


def batch_of(split, chosen=None, device="cpu", dtype=torch.float64):
    chosen = np.arange(len(split.lengths)) if chosen is None else np.array(chosen)
    return Dialogues(split, torch.device(device), dtype).batch(chosen)


def train(config, splits, seed=0, final=True, device="cpu"):
    unit = Unit(config=config, data_hash="", seed=seed, final=final)
    training = Training(unit, Resident.of(splits, torch.device(device)))
    while training.step().status == "running":
        pass
    return training


def code_blocks(page, language):
    text = (Path(__file__).parents[1] / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def require(is_here, reason):
    """CI installs everything, so there a missing tool is a failure."""
    if not is_here and not os.environ.get("CI"):
        pytest.skip(reason)
    assert is_here, reason


def command_line(module, *arguments):
    return [sys.executable, "-m", module, *map(str, arguments)]


def run(module, *arguments, cwd, env=None, fails=False):
    """Run a command as a user would."""
    done = subprocess.run(
        command_line(module, *arguments),
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert (done.returncode != 0) == fails, done.stderr
    return done


def run_json(module, *arguments, **options):
    return json.loads(run(module, *arguments, "--json", **options).stdout)
