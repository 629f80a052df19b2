"""Train one config on one seed, and score the test split at the epoch that did best on validation."""

from argparse import Namespace
from dataclasses import replace
from statistics import median

from hcan.cli import CONFIG_OPTIONS, Answer, Parser, bounded, run, user_path
from hcan.errors import UserError


def train(arguments: Namespace) -> Answer:
    from hcan.console import say
    from hcan.files import require_vacant
    from hcan.request import read_requests

    request, *others = read_requests(arguments)
    if others:
        raise UserError("hcan.train takes one data set.")
    config = request.config
    if arguments.save:
        require_vacant(arguments.save)

    columns = request.dataset.conversations.further(config.columns)

    import torch

    from hcan.encoder.cache import prepare_features
    from hcan.environment import choose_device, gpu_memory
    from hcan.saved import write_model
    from hcan.training import Resident, Training
    from hcan.unit import Unit

    device = choose_device(arguments.device)
    features = replace(prepare_features(request.dataset, config, arguments.device), columns=columns)
    if arguments.threads:
        torch.set_num_threads(arguments.threads)
    unit = Unit(config=config, data_hash=features.data_hash, seed=arguments.seed or 0, final=True)
    with gpu_memory("Lower train.batch_size or model.width."):
        training = Training(unit, Resident.of(features.splits, device))
        while training.result.status == "running":
            epochs = training.step().epochs
            say(f"epoch {len(epochs):>2}  loss {epochs[-1].losses['total']:.4f}  validation F1 {epochs[-1].dev_f1:.2f}")

    result = training.result
    speed = len(features.splits.train.labels) / median(epoch.train_seconds for epoch in result.epochs)
    text = (
        f"{request.dataset.title}, {config.train.metric} F1 at epoch {result.best_epoch}: "
        f"validation {result.dev_f1:.2f}, test {result.test_f1:.2f} ({speed:,.0f} utterances a second)"
    )
    if arguments.save:
        assert training.outputs
        write_model(arguments.save, request.dataset.title, [(result, training.outputs.weights)], features)
        text += f"\nModel: {arguments.save}"
    data = {
        "dev_f1": result.dev_f1,
        "test_f1": result.test_f1,
        "best_epoch": result.best_epoch,
        "utterances_per_second": speed,
        "seed": unit.seed,
        "config": config.document(),
        "environment": result.environment,
    }
    return Answer(data, text)


if __name__ == "__main__":
    parser = Parser("hcan.train", __doc__, *CONFIG_OPTIONS, "--seed", "--device")
    parser.add_argument("--threads", type=bounded(int, 1, 1024), metavar="N", help="CPU threads (default: all)")
    parser.add_argument("--save", type=user_path, metavar="DIR", help="write the trained model to this new folder")
    run(parser, train)
