"""Turn a data set's utterances into features with an encoder, and cache them."""

from argparse import Namespace
from typing import TYPE_CHECKING

from hcan.cli import CONFIG_OPTIONS, Answer, Parser, combine, run

if TYPE_CHECKING:
    from hcan.request import Request


def prepare_all(arguments: Namespace) -> Answer:
    from hcan.request import read_requests

    return combine({request.dataset.name: prepare(request) for request in read_requests(arguments)})


def prepare(request: "Request") -> Answer:
    from hcan.console import table
    from hcan.data.turns import SPLITS
    from hcan.encoder.cache import prepare_features

    features = prepare_features(request.dataset, request.config, request.arguments.device)
    turns, encoder = features.turns, features.encoder_folder
    path = str(encoder.with_name("features.parquet")) if encoder else request.dataset.argument
    counts = {
        split: {"dialogues": len(turns.dialogue_lengths(split)), "utterances": turns.split.count(split)}
        for split in SPLITS
    }
    data = {
        "features": path,
        "feature_size": features.vectors.shape[1],
        "data_hash": features.data_hash,
        "labels": turns.labels,
        "splits": counts,
        "origin": features.origin,
    }
    lines = [
        table([(split, *count.values()) for split, count in counts.items()], [request.dataset.title, *counts["dev"]]),
        f"Labels: {', '.join(turns.labels)}",
        f"Features of size {data['feature_size']}: {path}",
    ]
    return Answer(data, "\n".join(lines))


if __name__ == "__main__":
    run(Parser("hcan.prepare", __doc__, *CONFIG_OPTIONS, "--device"), prepare_all)
