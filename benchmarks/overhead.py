"""What is not training: idle workers, the driver, and the commands that only read a study."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from benchmarks.common import SPACE_FILE, Bench, Rows
from hcan.data.features import Features, read_features, write_features
from hcan.data.turns import SPLITS, Turns
from tuning.study import Study


def search_only(
    folder: Path, *options: object, program: tuple[str, ...] = ("tuning.search",)
) -> tuple[Study, list[float]]:
    """Run a search up to its confirm stage. Also returns the driver's memory in MB after each trial."""
    line, memory = _line(*program, *options), []
    with subprocess.Popen(line, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as driver:
        for text in driver.stderr or []:
            if "best so far" in text:
                memory.append(psutil.Process(driver.pid).memory_info().rss / 1e6)
            elif ", seed " in text:
                driver.terminate()
                driver.communicate()
                break
    return Study(folder / "study"), memory


def _line(module: str, *options: object) -> list[str]:
    return [sys.executable, "-m", module, *map(str, options), "--out", "study"]


def _hundred_trials(bench: Bench) -> Any:
    def measure(folder: Path) -> dict[str, Any]:
        options = f"--dataset={bench.features('meld')}", f"--space={SPACE_FILE}", "--set=model.width=64", "--trials=100"
        study = search_only(folder, *options)[0]
        results, stage = [record.result for record in study.trials], study.state.stages["search"]
        busy = 100 * sum(result.seconds for result in results) / (os.cpu_count() or 1)
        working = max(result.ended for result in results) - min(result.started for result in results)
        row = {"% in epochs": busy / working, "% with start-up": busy / ((stage.ended or 0) - stage.started)}
        return {"rows": [row], "folder": str(folder), "options": options}

    return bench.once("hundred-trials", measure)


def _thousand_trials(bench: Bench) -> Any:
    """Trials that take next to no time, so that what is left is the driver's."""

    def measure(folder: Path) -> dict[str, Any]:
        meld = read_features(bench.features("meld"))
        kept = [row for split in SPLITS for row in range(len(meld.vectors))[meld.turns.rows_of(split)][:40]]
        turns = Turns(**{name: [column[row] for row in kept] for name, column in meld.turns.columns().items()})
        write_features(Features(turns, meld.vectors[kept]), folder / "tiny.parquet")
        options = "--dataset=tiny.parquet", f"--space={SPACE_FILE}", "--set=model.width=4", "--set=train.epochs=2"
        study, memory = search_only(folder, *options, "--trials=1000")
        ends = [record.result.ended for record in study.trials]
        rows = [
            {"trials": count, "ms a trial": 20 * (ends[count - 1] - ends[count - 51]), "driver MB": memory[count - 1]}
            for count in (100, 200, 1000)
        ]
        return {"rows": rows, "folder": str(folder), "options": [*options, "--trials=1000"]}

    return bench.once("thousand-trials", measure)


def worker_share(bench: Bench) -> Rows:
    return list(_hundred_trials(bench)["rows"])


def driver(bench: Bench) -> Rows:
    return list(_thousand_trials(bench)["rows"])


def commands(bench: Bench) -> Rows:
    """Seconds for each command on those two studies, once they are finished."""
    rows: dict[str, dict[str, Any]] = {}
    for title, study in ("MELD, 100 trials", _hundred_trials(bench)), ("tiny, 1,000 trials", _thousand_trials(bench)):

        def seconds(line: list[str], folder: str = study["folder"]) -> float:
            start = time.perf_counter()
            subprocess.run(line, cwd=folder, capture_output=True, check=True)
            return time.perf_counter() - start

        data = study["options"][0].removeprefix("--dataset=")
        lines = {
            "tuning.search, finished": _line("tuning.search", *study["options"]),
            "tuning.search --help": _line("tuning.search", "--help"),
            "hcan.prepare, ready features": _line("hcan.prepare", study["options"][0]),
            "hcan.predict, every split": [sys.executable, "-m", "hcan.predict", "study", data, "--to=labelled.csv"],
            **{module: _line(module) for module in ("tuning.status", "tuning.export", "tuning.report")},
        }
        seconds(lines["tuning.search, finished"])
        for name, line in lines.items():
            rows.setdefault(name, {"command": name})[title] = median(seconds(line) for _ in range(bench.repeats))
    return list(rows.values())
