from collections import Counter

from hcan.data.dataset import Dataset
from hcan.data.demo import CARRIED, CAUGHT, STATED


def test_emotion_follows_from_words_own_turns_or_others_turns():
    corpus = Dataset("demo").content
    turns, causes = corpus.turns, Counter()
    for row, text in enumerate(corpus.texts):
        earlier = range(row - turns.turn[row], row)
        own = [turns.label[i] for i in earlier if turns.speaker[i] == turns.speaker[row]]
        others = [turns.label[i] for i in earlier if turns.speaker[i] != turns.speaker[row]]
        sources = {
            "own": (CARRIED, own),
            "others": (CAUGHT, others),
            "words": (STATED[turns.label[row]], turns.label[: row + 1]),
        }
        for cause, (templates, labels) in sources.items():
            if any(text.startswith(template.split("{")[0]) for template in templates):
                assert turns.label[row] == labels[-1]
                causes[cause] += 1
    assert causes.total() == len(corpus.texts)
    assert min(causes[cause] for cause in ("own", "others", "words")) > 0.1 * len(corpus.texts)


def test_it_is_always_the_same_and_marked_synthetic():
    assert Dataset("demo").content == Dataset("demo").content
    assert all(name.startswith("synthetic-") for name in Dataset("demo").content.turns.dialogue_id)
