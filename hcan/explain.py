"""The paper's case study for one dialogue: which earlier turns weighed on each, and what history alone foretold."""

from functools import partial
from typing import Any

import numpy as np
import torch

from hcan.batch import Dialogues
from hcan.console import printable, table
from hcan.data.conversations import Conversations
from hcan.data.turns import Corpus
from hcan.drawing import BLUE, GREY, ORANGE, Figure, to_svg
from hcan.errors import UserError
from hcan.predictor import Predictor

MOST_CAPTIONS = 150  # a longer dialogue is drawn without its words
Turn = dict[str, Any]


@torch.no_grad()
def explain(model: Predictor, dialogue: Conversations) -> list[Turn]:
    """`dialogue` holds one. An ensemble's figures are the means of its members'."""
    if not model.config.model.eae:
        raise UserError("This model was trained with model.eae: false, so it weighs no earlier turns.")
    content, turns = dialogue.content, dialogue.content.turns
    (batch,) = Dialogues(model.features_of(dialogue).split(turns.split[0]), model.device).by_length()
    members = []
    for network in model.networks:
        assert network.eae
        logits = network(batch)
        by_head = network.eae.effective_weights(network.backbone(batch), batch.layout)
        members.append([by_head[0].mean(0), logits.predicted.softmax(1), logits.final.softmax(1)])
    weights, foretold, recognised = (torch.stack(part).mean(0).cpu().numpy() for part in zip(*members, strict=True))

    def emotion(probabilities: Any) -> dict[str, Any]:
        shares = dict(zip(model.labels, probabilities.tolist(), strict=True))
        return {"label": model.labels[probabilities.argmax()], "probabilities": shares}

    speakers = np.array(turns.speaker)
    return [
        {
            "turn": turns.turn[i],
            "speaker": turns.speaker[i],
            "text": content.texts[i] if isinstance(content, Corpus) else None,
            "label": turns.label[i],
            "recognised": emotion(recognised[i]),
            "from_history": emotion(foretold[i]) if weights[i].any() else None,
            "own_weight": float(weights[i][speakers == speakers[i]].sum()),
            "others_weight": float(weights[i][speakers != speakers[i]].sum()),
            "weights": weights[i, :i].tolist(),
        }
        for i in range(len(speakers))
    ]


def _emotion(found: dict[str, Any] | None) -> str:
    return f"{found['label']} {found['probabilities'][found['label']]:.0%}" if found else ""


def _words(turn: Turn, width: int) -> str:
    said = " ".join(printable(f"{turn['speaker']}: {turn['text']}" if turn["text"] else turn["speaker"]).split())
    return said if len(said) <= width else said[: width - 1] + "…"


def as_text(turns: list[Turn]) -> str:
    def heaviest(turn: Turn) -> str:
        ranked = np.argsort(turn["weights"])[::-1][:2]
        return ", ".join(f"{turns[j]['turn']} ({turn['weights'][j]:.2f})" for j in ranked if turn["weights"][j])

    rows = [
        (
            turn["turn"],
            _words(turn, 44),
            _emotion(turn["recognised"]),
            _emotion(turn["from_history"]),
            f"{turn['own_weight']:.2f}",
            f"{turn['others_weight']:.2f}",
            heaviest(turn),
        )
        for turn in turns
    ]
    return table(rows, ("turn", "", "recognised", "from history", "own", "others", "heaviest turns"))


def as_picture(turns: list[Turn]) -> bytes:
    side = min(len(turns), MOST_CAPTIONS) * 0.24
    return to_svg(partial(_draw, turns), (8.5 + max(side, 2.6), 1.6 + side))


def _draw(turns: list[Turn], figure: Figure) -> None:
    from matplotlib.colors import to_rgb
    from matplotlib.patches import Patch

    count, speakers = len(turns), np.array([turn["speaker"] for turn in turns])
    weights = np.array([np.pad(turn["weights"], (0, count - i)) for i, turn in enumerate(turns)])
    colours = np.where((speakers[:, None] == speakers)[..., None], to_rgb(BLUE), to_rgb(ORANGE))
    side = max(min(count, MOST_CAPTIONS) * 0.24, 2.6)
    grid, emotions = figure.subplots(1, 2, width_ratios=[side, 3.6])
    grid.imshow(np.dstack([colours, weights / (weights.max() or 1)]), aspect="auto", interpolation="none")
    grid.set_xlabel(f"Earlier turn (full colour is {weights.max():.2f})")
    keys = [Patch(color=BLUE, label="own turn"), Patch(color=ORANGE, label="another's turn")]
    grid.legend(handles=keys, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0)
    emotions.set(ylim=grid.get_ylim(), xlim=(0, 2))
    emotions.axis("off")
    if count > MOST_CAPTIONS:
        return
    grid.set_xticks(range(count), [turn["turn"] for turn in turns], fontsize=7)
    grid.set_yticks(range(count), [f"{_words(turn, 60)}  [{turn['turn']}]" for turn in turns])
    for column, key in enumerate(("from_history", "recognised")):
        emotions.text(column, -0.8, key.replace("_", " ").capitalize(), weight="bold", va="bottom")
        for row, turn in enumerate(turns):
            text = printable(_emotion(turn[key])) or "nothing yet"
            emotions.text(column, row, text, va="center", color="black" if turn[key] else GREY)
