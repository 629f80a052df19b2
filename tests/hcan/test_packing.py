from hypothesis import given
from hypothesis import strategies as st

from hcan.packing import pack_lanes


@given(st.lists(st.integers(1, 40), min_size=1, max_size=60))
def test_sequences_fit_their_lanes_without_overlap_or_much_waste(lengths):
    lanes, starts = pack_lanes(lengths)
    cells = {(lane, start + i) for lane, start, n in zip(lanes, starts, lengths, strict=True) for i in range(n)}
    assert len(cells) == sum(lengths)
    assert max(position for _, position in cells) < max(lengths)
    assert max(lanes) * max(lengths) < 2 * sum(lengths)


def test_short_dialogues_are_not_padded_to_a_long_one():
    assert max(pack_lanes([1000] + [10] * 31)[0]) == 1
