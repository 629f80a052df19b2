"""COSMIC's pickles (Ghosal et al., 2020) of MELD, EmoryNLP and IEMOCAP, with text alone or with RoBERTa features."""

from pathlib import Path
from typing import Any

import numpy as np

from hcan.data.columns import Reading
from hcan.data.pickles import read_pickle, unwrapped
from hcan.data.table import Table
from hcan.errors import UserError

# The files hold only numbers. These are the names in their order, which is alphabetical for none of them.
LABELS = {
    "MELD": ("neutral", "surprise", "fear", "sadness", "joy", "disgust", "anger"),
    "EmoryNLP": ("joyful", "mad", "peaceful", "neutral", "sad", "powerful", "scared"),
    "IEMOCAP": ("happy", "sad", "neutral", "angry", "excited", "frustrated"),
}
LAYERS = 4


def read_cosmic(path: Path, reading: Reading) -> list[Table]:
    parts = read_pickle(path)
    try:
        speakers, labels, *middle, sentences, train, test, dev = parts  # test comes before validation
        has_sentiment, layers = divmod(len(middle), LAYERS)[1], middle[-LAYERS:] if len(middle) >= LAYERS else []
        if has_sentiment > 1 or len(middle) > LAYERS + 1:
            raise ValueError(f"it has {len(parts)} parts")
        corpus = _corpus(bool(has_sentiment), list(speakers))
        tables = []
        for split, ids in ("train", train), ("dev", dev), ("test", test):
            # MELD's ids are numbered on through the splits, where its CSV files start each at 0.
            first = min(ids, default=0) if corpus == "MELD" else None
            rows = [
                [key if first is None else key - first, *row]
                for key in ids
                for row in _turns(corpus, key, speakers, labels, sentences, layers)
            ]
            tables.append(_table(path, corpus, split, rows, bool(layers)))
    except (TypeError, ValueError, KeyError, IndexError, AttributeError) as error:
        cause = f"dialogue {error} is listed but missing" if isinstance(error, KeyError) else error
        raise UserError(f"{path}: not one of COSMIC's pickles of {', '.join(LABELS)}: {cause}.") from None
    return tables


def _corpus(has_sentiment: bool, ids: list[Any]) -> str:
    if has_sentiment:
        return "MELD"
    if all(str(key).startswith("Ses0") for key in ids):
        return "IEMOCAP"
    if all(str(key).count("_") == 2 and str(key).replace("_", "").isdecimal() for key in ids):
        return "EmoryNLP"
    raise ValueError("its dialogue ids fit none of them, so the names of its labels are unknown")


def _turns(corpus: str, key: Any, speakers: Any, labels: Any, sentences: Any, layers: list[Any]) -> list[list[Any]]:
    columns = [list(map(unwrapped, unwrapped(part[key]))) for part in (speakers, labels, sentences, *layers)]
    if len(set(map(len, columns))) > 1:
        raise ValueError(f"the parts of dialogue {key} differ in length")
    rows = []
    for turn, (speaker, label, text, *states) in enumerate(zip(*columns, strict=True)):
        if label not in range(len(LABELS[corpus])):
            raise ValueError(f"dialogue {key} has the label {label}, which {corpus} lacks")
        if len(set(map(np.shape, states))) > 1:
            raise ValueError(f"the layers of turn {turn} in dialogue {key} differ in size")
        speaker = speaker if isinstance(speaker, str) else f"speaker {np.argmax(speaker) + 1}"  # one-hot
        features = [np.mean(states, 0, np.float32)] if states else []
        rows.append([turn, speaker, LABELS[corpus][int(label)], text, *features])
    return rows


def _table(path: Path, corpus: str, split: str, rows: list[list[Any]], has_features: bool) -> Table:
    names = ["dialogue_id", "turn", "speaker", "label", "text"] + ["features"] * has_features
    return Table(
        str(path),
        names,
        [[row[index] for row in rows] for index in range(len(names))],
        lambda index: f"{path}, {split} dialogue {rows[index][0]}, turn {rows[index][1]}",
        split,
        note=f"COSMIC's {corpus}" + f", with the mean of its {LAYERS} layers as features" * has_features,
    )
