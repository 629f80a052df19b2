"""Synthetic conversations, generated from templates. Scores on them say nothing about real ones.

A turn states its emotion in words, carries on the speaker's own last emotion, or catches the last one that another
speaker showed. The words of the last two kinds do not reveal the emotion, so only a model of context can label them.
"""

import random

from hcan.data.table import Table

DIALOGUES = {"train": 300, "dev": 60, "test": 80}
TOPICS = ("the trip", "the exam", "the new flat", "the meeting", "the match", "the letter", "the bill", "dinner")
STATED = {
    "anger": ("I am furious about {}.", "How dare they bring up {}!", "I am sick and tired of {}."),
    "fear": ("I am terrified of {}.", "I am so nervous about {}.", "Thinking of {} makes me panic."),
    "joy": ("I am delighted with {}!", "What wonderful news about {}!", "I loved every bit of {}."),
    "neutral": ("I wrote down the date of {}.", "Here are the details of {}.", "Next on the list is {}."),
    "sadness": ("I am heartbroken over {}.", "I cried all night about {}.", "I feel so low after {}."),
}
CARRIED = ("As I said, nothing has changed about {}.", "I still stand by my own words on {}.")
CAUGHT = ("You are right, I am with you on {}.", "Now that you say so, same here about {}.")


def demo_table() -> Table:
    rng = random.Random(0)
    rows = [
        (split, f"synthetic-{split}-{dialogue}", turn, *said)
        for split, count in DIALOGUES.items()
        for dialogue in range(count)
        for turn, said in enumerate(_conversation(rng))
    ]
    names = ["split", "dialogue_id", "turn", "speaker", "label", "text"]
    return Table("demo", names, list(map(list, zip(*rows, strict=True))), "demo, row {}".format)


def _conversation(rng: random.Random) -> list[tuple[str, str, str]]:
    speakers, topic = "ABC"[: rng.randint(2, 3)], rng.choice(TOPICS)
    turns: list[tuple[str, str, str]] = []
    for _ in range(rng.randint(4, 10)):
        speaker = rng.choice(speakers)
        own = [label for who, label, _ in turns if who == speaker]
        others = [label for who, label, _ in turns if who != speaker]
        draw = rng.random()
        if own and draw < 0.25:
            label, template = own[-1], rng.choice(CARRIED)
        elif others and draw > 0.75:
            label, template = others[-1], rng.choice(CAUGHT)
        else:
            label = rng.choice(list(STATED))
            template = rng.choice(STATED[label])
        turns.append((speaker, label, template.format(topic)))
    return turns
