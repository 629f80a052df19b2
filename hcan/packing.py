"""Sequences of different lengths, laid end to end in lanes of one length, so that attention needs little padding."""

from collections.abc import Sequence


def pack_lanes(lengths: Sequence[int]) -> tuple[list[int], list[int]]:
    """Return each sequence's lane and its start in that lane. A lane is as long as the longest sequence.

    First fit, longest first: at most one lane ends up less than half full.
    """
    capacity = max(lengths)
    lanes, starts = [0] * len(lengths), [0] * len(lengths)
    filled: list[int] = []
    lane = last_length = 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        length = lengths[index]
        if length != last_length:  # otherwise the lanes before `lane` are still too full
            lane, last_length = 0, length
        while lane < len(filled) and filled[lane] + length > capacity:
            lane += 1
        if lane == len(filled):
            filled.append(0)
        lanes[index], starts[index] = lane, filled[lane]
        filled[lane] += length
    return lanes, starts
