from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from hcan.data.turns import arrange
from hcan.encoder.passages import Examples, cut_passages, token_count

DIALOGUES = st.lists(st.lists(st.integers(1, 12), min_size=1, max_size=8), min_size=1, max_size=5)  # tokens a turn


@given(DIALOGUES, st.integers(0, 30))
def test_passages_keep_every_turn_in_order_and_are_as_long_as_dialogue_and_limit_allow(dialogues, limit):
    tokens, spans = [], []
    for number, lengths in enumerate(dialogues):
        spans.append(range(len(tokens), len(tokens) + len(lengths)))
        tokens += [(number,) * length for length in lengths]
    passages = list(cut_passages(tokens, spans, limit))
    assert [turn for passage in passages for turn in passage] == tokens
    assert all(len({turn[0] for turn in passage}) == 1 for passage in passages)
    assert all(len(passage) == 1 or token_count(passage) <= limit for passage in passages)
    assert all(token_count(one) + len(two[0]) > limit for one, two in pairwise(passages) if one[0][0] == two[0][0])


def test_unlabelled_turns_are_read_but_fill_no_batch():
    rows = [("train", "1", turn, "A", label) for turn, label in enumerate(["joy", None, None, None, None, "fear"])]
    turns = arrange([*rows, ("dev", "2", 0, "A", "joy")], "", str)[0]
    passages = list(cut_passages([(row,) for row in range(7)], turns.dialogues.values(), 2))
    examples = Examples.of(passages, turns, "train")
    assert examples.passages == [((0,), (1,)), ((4,), (5,))]
    assert [it.tolist() for it in examples.labels] == [[1, -1], [-1, 0]]
    assert examples.per_batch(8) == 8
