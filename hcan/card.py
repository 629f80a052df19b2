"""The model card, README.md in a model's folder."""

from collections.abc import Sequence
from typing import Any

from hcan.console import spread
from hcan.data.features import Features
from hcan.data.turns import SPLITS
from hcan.escaping import markdown
from hcan.unit import Result

CARD = """\
# {title} for {dataset}

Labels each turn of a conversation as one of: {labels}.

{needs}

```sh
python -m hcan.predict THIS_FOLDER conversations.{suffix}{allow}
```

## Scores

| {metric} F1, in percent | |
|---|---|
| Validation | {dev_f1:.2f} |
| Test, reading whole dialogues | {test_f1:.2f} |
| Test, with only the turns so far | {live_test_f1:.2f} |

{direction} The validation split chose the epoch, so its score runs high.

{seeds}

## Data

{sizes}. The data hash is `{data_hash}`, and the config is `{config_key}`, in config.yaml.
Conversations unlike these may score much lower, and a label is a guess at what an annotator would have said.
"""


def model_card(description: dict[str, Any], results: Sequence[Result], features: Features) -> str:
    config, turns = results[0].unit.config, features.turns
    if config.encoder:
        manner = "fine-tuned" if config.encoder.epochs else "frozen"
        name = markdown(config.encoder.model.rpartition("/")[2])
        needs = (
            f"It reads text and speakers. Its encoder, in encoder/, is {name}, {manner}; that model's licence applies."
        )
        if config.encoder.context:
            needs += " The encoder reads speakers' names as words, so write them as in the training data."
    else:
        size = description["feature_size"]
        needs = f"It was trained on ready features, and needs speakers and {size} features a turn of that kind."
    if columns := description.get("columns"):
        needs += f" It also reads these columns: {', '.join(map(markdown, columns))}."
    if config.model.is_own:
        needs += (
            f" Its backbone, `{config.model.backbone}`, is code that must be on your Python path. backbone/ has a copy;"
            " read it before you allow it."
        )
    if config.model.looks_only_back:
        direction = "The model looks only backwards, so both test scores hold for a live chat."
    else:
        direction = "The model reads later turns too. For a live chat, expect the last score."
    if results[1:]:
        alone = spread([result.test_f1 or 0 for result in results])
        seeds = f"This is an ensemble of the seeds {description['ensemble']}. One of them alone scores {alone} on test."
    else:
        seeds = f"This is one run: seed {description['seed']}, at epoch {description['best_epoch']}."
    sizes = [
        f"{split}: {len(turns.dialogue_lengths(split)):,} dialogues of {turns.split.count(split):,} turns"
        for split in SPLITS
    ]
    words = {
        "title": markdown(config.title),
        "allow": f" --allow {config.model.backbone}" * config.model.is_own,
        "dataset": markdown(description["dataset"]),
        "labels": ", ".join(map(markdown, description["labels"])),
        "metric": markdown(config.train.metric),
        "suffix": "csv" if config.encoder else "parquet",
        "sizes": "; ".join(sizes).capitalize(),
    }
    return CARD.format(**description | words, needs=needs, direction=direction, seeds=seeds)
