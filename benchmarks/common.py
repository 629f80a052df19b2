"""What the benchmarks share."""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hcan.config import Config
from hcan.data.features import read_features
from hcan.data.splits import Splits
from hcan.files import write_text
from hcan.presets import SMALL
from tuning.space import Space, load_space

ROOT = Path(__file__).resolve().parents[1]
DATASETS = ("meld", "emorynlp")
SPACE_FILE = Path(__file__).with_name("space.yaml").resolve()
DEFAULT = Config().updated(SMALL, "default")
Rows = list[dict[str, Any]]


def compared_space() -> Space:
    return load_space(SPACE_FILE, DEFAULT, {})


@dataclass(frozen=True)
class Bench:
    data_dir: Path
    out: Path
    repeats: int

    def features(self, dataset: str) -> Path:
        return self.data_dir / "features" / f"{dataset}.parquet"

    def splits(self, dataset: str) -> Splits:
        return read_features(self.features(dataset)).splits

    def once(self, name: str, measure: Callable[[Path], Any]) -> Any:
        """Keep a long measurement, so that an interrupted benchmark continues. `measure` gets an empty folder."""
        kept = self.out / f"{name}.json"
        if not kept.exists():
            attempt = len(list(self.out.glob(f"{name}.attempt-*")))
            (folder := self.out / f"{name}.attempt-{attempt}").mkdir(parents=True)
            write_text(kept, json.dumps(measure(folder)))
        return json.loads(kept.read_bytes())


def command(folder: Path, module: str, *arguments: object) -> Any:
    """Run a command as users do, and return its JSON. Its progress goes to a log in `folder`."""
    line = [sys.executable, "-m", module, *map(str, arguments), "--json"]
    with (folder / "log").open("a") as log:
        return json.loads(subprocess.run(line, cwd=folder, stdout=subprocess.PIPE, stderr=log, check=True).stdout)
