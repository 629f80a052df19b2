import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hcan.errors import UserError
from tuning.shares import Resources, default_gpu_share, memory_share, share_out, usable


@pytest.mark.parametrize(
    ("machines", "asked", "expected"),
    [
        ([{"CPU": 8}], {}, (8, 1, 0)),
        ([{"CPU": 8}], {"threads": 3}, (2, 3, 0)),
        ([{"CPU": 2}], {"concurrency": 3}, (4, 0.5, 0)),
        ([{"CPU": 16, "GPU": 2}], {"gpus_per_trial": 0.25}, (8, 1, 0.25)),
        ([{"CPU": 16, "GPU": 2}], {"device": "cpu"}, (16, 1, 0)),
        ([{"CPU": 2, "GPU": 1}], {"gpus_per_trial": 0.3}, (3, 0.6666, 0.3)),
        ([{"CPU": 2}, {"CPU": 4, "GPU": 1}], {"gpus_per_trial": 0.1}, (10, 0.4, 0.1)),
    ],
)
def test_resources_are_shared_out(machines, asked, expected):
    asked = Resources(**asked)
    fitting, on_gpus = usable(machines, asked)
    share = share_out(fitting, asked, asked.gpus_per_trial if on_gpus else 0)
    assert (share.room_on(machines), share.cpus, share.gpus) == expected


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"threads": 5}, "No machine with a GPU has the 5 CPUs"),
        ({"threads": 9, "device": "cpu"}, "No machine has the 9 CPUs"),
        ({"gpus_per_trial": 1e-5}, "too small"),
        ({"gpus_per_trial": 0.5, "device": "cpu"}, "contradict"),
    ],
)
def test_what_no_machine_can_give_is_refused(asked, message):
    with pytest.raises(UserError, match=message):
        usable([{"CPU": 8}, {"CPU": 4, "GPU": 1}], Resources(**asked))


@pytest.mark.parametrize(
    ("cpus", "tensor_gb", "at_once", "expected"),
    [
        (64, 0.1, math.inf, 0.125),
        (64, 4, math.inf, 0.5),
        (64, 40, math.inf, 1),
        (16, 0.1, math.inf, 0.25),
        (64, 0.1, 10, 0.3333),  # so that ten seeds use all four cards
        (64, 0.1, 1, 1),
    ],
)
def test_the_default_gpu_share_on_four_cards_of_16_gb(cpus, tensor_gb, at_once, expected):
    memory = memory_share(tensor_gb * 1e9, 16e9)
    assert default_gpu_share([{"CPU": cpus, "GPU": 4}], Resources(), memory, at_once) == expected


@given(st.integers(1, 96), st.integers(1, 8), st.floats(0.01, 3), st.integers(1, 99))
def test_the_default_share_holds_the_trial_and_fits_the_machine(cpus, gpus, memory, at_once):
    machines = [{"CPU": cpus, "GPU": gpus}]
    share = share_out(machines, Resources(), default_gpu_share(machines, Resources(), memory, at_once))
    assert min(memory, 1) <= share.gpus + 1e-4
    assert share.room_on(machines) == gpus * int(1 / share.gpus)
