#!/usr/bin/env bash
# Runs its arguments, a `ray start` line, in place of whatever it started before. On the head it adds MLflow.
# `ray stop` would end every Ray of this account. Ours are known by their process session and their virtualenv.
set -euo pipefail
source ~/.hcan/source/infra/environment.sh
unset RAY_ADDRESS
# PyTorch brings its own CUDA libraries, and a system's toolkit would shadow them with other versions.
LD_LIBRARY_PATH=$(tr : '\n' <<<"${LD_LIBRARY_PATH:-}" | { grep -v '^/usr/local/cuda' || true; } | paste -sd:)
cd ~

if [ "$1" != --in-new-session ]; then
  if [ -s .hcan/session ]; then
    ours=(--session "$(cat .hcan/session)" --full "$HOME/.hcan/venv/")
    pkill "${ours[@]}" || true
    for _ in {1..20}; do pgrep "${ours[@]}" >/dev/null && sleep 0.5; done
    pkill -KILL "${ours[@]}" || true
  fi
  exec setsid --wait bash "$0" --in-new-session "$@"
fi
shift
echo $$ >.hcan/session
ulimit -n "$(ulimit -Hn)"

if [[ " $* " != *" --head "* ]]; then
  exec "$@"
fi

# A head with no GPU only directs, so that nothing trains on it while the workers are on their way.
gpus=$(nvidia-smi --list-gpus 2>/dev/null) && [ -n "$gpus" ] || set -- "$@" --num-cpus=0
"$@"

# MLflow shows the store that commands in the home folder write, on loopback, for as long as this Ray runs.
python -c 'from tuning.tracking import create_store; create_store()'
(
  mlflow server --host 127.0.0.1 --port 5000 --workers 2 --backend-store-uri "sqlite:///$HOME/mlflow.db" &
  tail --pid "$(pgrep --session $$ --exact gcs_server)" --follow /dev/null
  kill 0
) </dev/null >.hcan/mlflow.log 2>&1 &
