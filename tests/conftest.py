import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.helpers import write_feature_file

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

REAL_DATA = os.environ.get("HCAN_DATA_DIR") and Path(os.environ["HCAN_DATA_DIR"]).resolve()


@pytest.fixture(scope="session", autouse=True)
def no_user_settings(tmp_path_factory):
    """Tests never touch the cluster, tracking store or cache of whoever runs them."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("RAY_", "MLFLOW_", "HCAN_", "TUNE_")):
                patch.delenv(name)
        patch.setenv("HCAN_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("RAY_ADDRESS", "local")
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.setenv("MLFLOW_MODEL_CATALOG_URI", "")
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HCAN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def real_data():
    if not REAL_DATA or not REAL_DATA.is_dir():
        pytest.skip("set HCAN_DATA_DIR to a folder with meld/ and emorynlp/")
    return REAL_DATA


@pytest.fixture(scope="session")
def feature_file(tmp_path_factory):
    return write_feature_file(tmp_path_factory.mktemp("data") / "toy.parquet")
