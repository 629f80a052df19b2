# Every shell on a cluster's machine reads this, through ~/.bashrc.
export PATH="$HOME/.hcan/venv/bin:$PATH"
export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled://
export MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false # eight processes that nothing here uses
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI= HF_HUB_DISABLE_TELEMETRY=1
# Without this, a command on a head whose Ray has stopped would start its own, and train there.
export RAY_ADDRESS=${RAY_ADDRESS:-auto}
