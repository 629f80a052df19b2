"""Read a data set, say what was understood, and turn its utterances into cached features."""

from argparse import Namespace
from typing import TYPE_CHECKING

from hcan.cli import CONFIG_OPTIONS, Answer, Parser, combine, run

if TYPE_CHECKING:
    from hcan.request import Request


def prepare_all(arguments: Namespace) -> Answer:
    from hcan.request import read_requests

    return combine({request.dataset.name: prepare(request) for request in read_requests(arguments)})


def prepare(request: "Request") -> Answer:
    from hcan.data.overview import overview
    from hcan.encoder.cache import prepare_features

    features = prepare_features(request.dataset, request.config, request.arguments.device)
    encoder, understood = features.encoder_folder, overview(request.dataset)
    data = {
        "features": str(encoder.with_name("features.parquet")) if encoder else request.dataset.argument,
        "feature_size": features.vectors.shape[1],
        "data_hash": features.data_hash,
        "origin": features.origin,
    }
    return Answer(
        data | understood.data, f"{understood.text}\nFeatures of size {data['feature_size']}: {data['features']}"
    )


if __name__ == "__main__":
    run(Parser("hcan.prepare", __doc__, *CONFIG_OPTIONS, "--device"), prepare_all)
