"""The environment variables that set up our libraries. A value that the user has set stays."""

import os
from collections.abc import Mapping

from hcan.files import cache_folder

HUGGING_FACE = {"HF_HUB_DISABLE_TELEMETRY": "1", "DISABLE_SAFETENSORS_CONVERSION": "1"}
REPEATABLE_CUBLAS = {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"}


def matplotlib_folder() -> dict[str, str]:
    """Or it makes folders in the user's home."""
    return {"MPLCONFIGDIR": str(cache_folder() / "matplotlib")}


def not_yet_set(defaults: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in defaults.items() if name not in os.environ}
