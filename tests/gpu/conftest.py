import os

import pytest

from hcan.environment import choose_device, free_gpu_memory

VISIBLE = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    """One card, which all other tests are kept from."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", VISIBLE)
    yield choose_device("cuda")
    free_gpu_memory()
