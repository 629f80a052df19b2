from hypothesis import given
from hypothesis import strategies as st

from tuning.pruning import Halving


def test_only_the_top_third_passes_a_rung():
    halving = Halving(max_epochs=12)
    verdicts = [halving.is_weak(trial, [0, score]) for trial, score in enumerate([50, 40, 60, 55, 45, 58])]
    assert verdicts == [False, True, False, False, True, False]


def test_a_trial_is_judged_by_its_peak_and_only_at_a_rung():
    halving = Halving(max_epochs=12)
    halving.observe(0, [50] * 12)
    assert [halving.is_weak(1, [1] * epochs) for epochs in range(1, 8)] == [
        False,
        True,
        False,
        False,
        False,
        True,
        False,
    ]
    assert not halving.is_weak(2, [60, 1])


@given(st.lists(st.lists(st.floats(0, 100), min_size=1, max_size=12), max_size=12))
def test_rungs_rebuilt_from_the_record_are_those_of_the_live_search(curves):
    live, rebuilt = Halving(12), Halving(12)
    for trial, curve in enumerate(curves):
        for epochs in [*range(1, len(curve) + 1)] * 2:  # as if its worker had restarted
            live.is_weak(trial, curve[:epochs])
        rebuilt.observe(trial, curve)
    assert live.scores == rebuilt.scores
