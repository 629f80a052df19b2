"""Record the learning curves of random configs, for `benchmarks.replay`. It continues where it stopped."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.common import compared_space
from hcan.data.features import read_features
from hcan.training import Resident, Training
from hcan.unit import Unit
from tuning.space import Choice, Space

CURVES = Path(__file__).with_name("curves")
WIDTH_ODDS = (0.6, 0.27, 0.13)  # wide configs are dear to record


def draw(space: Space, number: int) -> dict[str, Any]:
    rng, params = np.random.default_rng(number), {}
    for key, dimension in space.dimensions.items():
        if isinstance(dimension, Choice):
            params[key] = rng.choice(dimension.choice, p=WIDTH_ODDS if key == "model.width" else None).item()
        else:
            ends = np.array([dimension.low, dimension.high])
            value = np.exp(rng.uniform(*np.log(ends))) if dimension.log else rng.uniform(*ends)
            params[key] = float(f"{value:.3g}")
    return params


def record(features: Path, configs: int) -> None:
    torch.set_num_threads(1)
    data = Resident.of(read_features(features).splits.without_test(), torch.device("cpu"))
    space, path = compared_space(), CURVES / f"{features.stem}.jsonl"
    path.touch()
    for number in range(len(path.read_text().splitlines()), configs):
        params = draw(space, number)
        training = Training(Unit(config=space.config(params), data_hash="", seed=number), data)
        start = time.process_time()
        while training.step().status == "running":
            pass
        curve = [round(score, 2) for score in training.result.curve]
        seconds = round((time.process_time() - start) / len(curve), 2)
        with path.open("a") as file:
            print(json.dumps({"params": params, "dev_f1": curve, "epoch_cpu_seconds": seconds}), file=file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", type=Path)
    parser.add_argument("--configs", type=int, default=120)
    record(**vars(parser.parse_args()))
