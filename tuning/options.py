"""The options of commands that train on Ray."""

import argparse
import re
from contextlib import ExitStack
from typing import TYPE_CHECKING

from hcan.cli import CONFIG_OPTIONS, Parser, bounded
from tuning.seeds import MOST_FINAL_SEEDS

if TYPE_CHECKING:
    from tuning.cluster import Cluster
    from tuning.study import Study

UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}


def duration(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(s|m|min|h|)", text.strip())
    if not match or not float(match[1]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 90s, 20m or 1.5h")
    return float(match[1]) * UNIT_SECONDS[match[2]]


def training_parser(command: str, description: str | None, seeds: int = 5, least_seeds: int = 1) -> Parser:
    parser = Parser(command, description, *CONFIG_OPTIONS, "--seed", "--device")
    add = parser.add_argument
    add(
        "--seeds",
        type=bounded(int, least_seeds, MOST_FINAL_SEEDS),
        default=seeds,
        metavar="N",
        help=f"how many final seeds (default: {seeds})",
    )
    add("--gpus-per-trial", type=bounded(float, 0, 1), metavar="SHARE", help="default: what the largest config needs")
    add("--concurrency", type=bounded(int, 1, 10_000), metavar="N", help="trials at once (default: all that fit)")
    add("--threads", type=bounded(int, 1, 1024), default=1, metavar="N", help="CPU threads a trial (default: 1)")
    add("--address", metavar="HOST:PORT", help="join this running Ray cluster")
    return parser


def cluster_from(arguments: argparse.Namespace, exits: ExitStack) -> "Cluster":
    from tuning.cluster import Cluster
    from tuning.shares import Resources

    resources = Resources(
        arguments.address, arguments.device, arguments.gpus_per_trial, arguments.concurrency, arguments.threads
    )
    return Cluster(resources, exits)


def root_seed(arguments: argparse.Namespace, study: "Study") -> int:
    """That of the study's search, unless --seed is given."""
    return int(arguments.seed) if arguments.seed is not None else study.state.plan.seed if study.state.plan else 0
