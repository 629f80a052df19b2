"""Run the speed comparisons on a quiet machine. Long measurements are kept in --out, and a second call continues."""

import argparse
import os
import sys
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path

from tabulate import tabulate

from benchmarks.common import Bench

BENCHMARKS = {
    "training": "training.speed",
    "scale": "training.scale",
    "encoder": "encoder.speed",
    "workers": "overhead.worker_share",
    "driver": "overhead.driver",
    "concurrency": "concurrency.busy_workers",
    "commands": "overhead.commands",
    "replay": "replay.strategies",
    "search": "search.to_a_winner",
    "gpu": "gpu.throughput",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)} (default: all but gpu)")
    parser.add_argument(
        "--data-dir", type=Path, default=os.environ.get("HCAN_DATA_DIR"), help="with meld/ and features/"
    )
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if not arguments.data_dir or set(arguments.names) - set(BENCHMARKS):
        parser.error(f"give --data-dir or HCAN_DATA_DIR, and names from {', '.join(BENCHMARKS)}")
    bench = Bench(arguments.data_dir.resolve(), arguments.out.resolve(), arguments.repeats)
    for name in arguments.names or [name for name in BENCHMARKS if name != "gpu"]:
        module, function = BENCHMARKS[name].split(".")
        with redirect_stdout(sys.stderr):
            rows = getattr(import_module(f"benchmarks.{module}"), function)(bench)
        print(f"\n{name}\n{tabulate(rows, 'keys', 'github', floatfmt='.2f')}", flush=True)
