"""The environment variables of a command that uses Ray."""

import os

from hcan.files import cache_folder
from hcan.variables import HUGGING_FACE, REPEATABLE_CUBLAS, matplotlib_folder, not_yet_set

MLFLOW_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # MLflow's own retries stall one call for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}

# The study is the record, so Tune's own logs and snapshots are off. Its Ctrl-C handler would report success.
TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_MAX_PENDING_TRIALS_PG": "1000000",  # the dispatcher sets the limit, which follows the cluster's size
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
}


def set_all_variables() -> None:
    """Before Ray starts. Its threads read the environment, and crash if a new variable moves it meanwhile."""
    torch_folder = {"TORCHINDUCTOR_CACHE_DIR": str(cache_folder() / "torch")}  # torch would add it in the first step
    defaults = MLFLOW_DEFAULTS | HUGGING_FACE | REPEATABLE_CUBLAS | matplotlib_folder() | torch_folder
    os.environ.update(not_yet_set(defaults) | TUNE_SETTINGS)
