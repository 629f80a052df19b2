"""What was understood of a data set, for its user to check."""

from collections import Counter
from typing import Any

from hcan.cli import Answer
from hcan.console import printable, table
from hcan.data.dataset import Dataset
from hcan.data.turns import SPLITS

SHOWN_LABELS, SHOWN_SPEAKERS = 30, 8


def overview(dataset: Dataset) -> Answer:
    turns, notes = dataset.content.turns, dataset.conversations.notes
    splits: dict[str, dict[str, Any]] = {}
    for split in SPLITS:
        lengths, rows = turns.dialogue_lengths(split), turns.rows_of(split)
        labelled = Counter(filter(None, turns.label[rows]))
        splits[split] = {
            "dialogues": len(lengths),
            "utterances": sum(lengths),
            "longest": max(lengths),
            "speakers": len(set(turns.speaker[rows])),
            "unlabelled": sum(lengths) - labelled.total(),
            "labels": {label: labelled[label] for label in turns.labels},
        }
    counts = [name for name in splits["train"] if name != "labels"]
    sizes = [(name, *(f"{split[name]:,}" for split in splits.values())) for name in counts]
    labels = [(f"  {label}", *(f"{it['labels'][label]:,}" for it in splits.values())) for label in turns.labels]
    speakers = Counter(turns.speaker)
    commonest = ", ".join(f"{name} ({count:,})" for name, count in speakers.most_common(SHOWN_SPEAKERS))
    untrained = [label for label, count in splits["train"]["labels"].items() if not count]
    lines = [
        *map(printable, notes),
        table([*sizes, (f"{len(labels)} labels",), *labels[:SHOWN_LABELS]], [dataset.title, *SPLITS]),
        printable(f"Speakers: {commonest}{', and others' * (len(speakers) > SHOWN_SPEAKERS)}"),
        *([printable(f"No training turn has the label {', '.join(untrained)}.")] if untrained else []),
    ]
    return Answer(
        {"labels": turns.labels, "speakers": len(speakers), "splits": splits, "notes": notes}, "\n".join(lines)
    )
