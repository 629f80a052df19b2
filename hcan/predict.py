"""Label the conversations in a file, or explain one of them. Where the file has labels, score them too."""

import re
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hcan.cli import READING_OPTIONS, Answer, Parser, run, user_path
from hcan.errors import UserError

if TYPE_CHECKING:
    from hcan.data.conversations import Conversations
    from hcan.predictor import Predictor


def predict(arguments: Namespace) -> Answer:
    from hcan.console import say
    from hcan.data.splitting import read_with_split
    from hcan.data.writing import json_rows, to_csv, writer_for
    from hcan.files import write_new
    from hcan.predictor import Predictor
    from hcan.request import dataset_from

    writer = writer_for(arguments.to) if arguments.to and arguments.explain is None else None
    model = Predictor(arguments.model, arguments.device)
    reader = dataset_from(arguments.file, arguments).reader(model.needs)
    conversations = read_with_split(reader) if arguments.split else reader.read()
    if arguments.split:
        conversations = conversations.only(
            [it for it in conversations.content.turns.dialogues if it[0] == arguments.split]
        )
        if not conversations.order:
            raise UserError(f"{arguments.file} has no dialogue in the {arguments.split} split.")
    if arguments.explain is not None:
        return explain_one(model, conversations, arguments)

    predictions = model.label(conversations, arguments.live)
    scores, columns = predictions.scores(), predictions.columns()
    data: dict[str, Any] = {"labels": model.labels, "metric": predictions.metric, "scores": scores}
    tables = [describe_scores(name, predictions.metric, found) for name, found in scores.items()]
    if writer:
        write_new(arguments.to, writer(columns))
        written = f"{len(conversations.order):,} turns labelled: {arguments.to}"
        return Answer(data | {"file": str(arguments.to)}, "\n\n".join([*tables, written]))
    if arguments.json:
        return Answer(data | {"predictions": json_rows(columns)}, "")
    for text in tables:
        say(f"{text}\n")
    return Answer(data, to_csv(columns).removesuffix("\n"))


def describe_scores(split: str, metric: str, scores: dict[str, Any]) -> str:
    from hcan.console import printable, table

    rows = [
        (label, *(f"{it[name]:.2f}" for name in ("precision", "recall", "f1")), it["turns"])
        for label, it in scores["classes"].items()
    ]
    total = f"{metric} F1", "", "", f"{scores['f1']:.2f}", sum(it["turns"] for it in scores["classes"].values())
    unknown = printable(", ".join(scores["unknown_labels"]))
    warning = f"\nThe model has no label {unknown}, so those turns count as wrong." * bool(unknown)
    return table([*rows, total], (split, "precision", "recall", "F1", "turns")) + warning


def explain_one(model: "Predictor", conversations: "Conversations", arguments: Namespace) -> Answer:
    from hcan.explain import as_picture, as_text, explain
    from hcan.files import write_new

    if arguments.live or (arguments.to and arguments.to.suffix.lower() != ".svg"):
        raise UserError(
            "--explain reads a whole dialogue, and its --to is a picture: drop --live, and name an .svg file."
        )
    known = list(conversations.content.turns.dialogues)
    found = [key for key in known if arguments.explain in ("", key[1])]
    if len(found) != 1:
        listed = ", ".join(dialogue for _, dialogue in known[:5]) + ", ..." * (len(known) > 5)
        fix = (
            "That id is in several splits: add --split."
            if found and arguments.explain
            else f"Give one of the ids {listed}"
        )
        raise UserError(f"--explain takes one dialogue, and {len(found)} fit. {fix}")
    turns, dialogue = explain(model, conversations.only(found)), found[0][1]
    picture = arguments.to or Path("explanation-" + re.sub(r"[^\w-]", "_", dialogue)[:80] + ".svg")
    write_new(picture, as_picture(turns))
    return Answer(
        {"dialogue": dialogue, "turns": turns, "picture": str(picture)}, f"{as_text(turns)}\n\nPicture: {picture}"
    )


if __name__ == "__main__":
    parser = Parser("hcan.predict", __doc__, *READING_OPTIONS, "--allow", "--device")
    add = parser.add_argument
    add("model", type=user_path, metavar="MODEL", help="a model's folder, or a study's")
    add("file", metavar="FILE", help="the conversations: anything that --dataset takes, with or without labels")
    add(
        "--to", type=user_path, metavar="FILE", help=".csv, .tsv, .xlsx, .json, .jsonl or .parquet (default: print CSV)"
    )
    add("--split", choices=["train", "dev", "test"], help="only this split, as training made it")
    add("--live", action="store_true", help="label each turn without its later turns")
    add("--explain", nargs="?", const="", metavar="DIALOGUE", help="show what weighed on each turn of this dialogue")
    run(parser, predict)
