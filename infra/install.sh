#!/usr/bin/env bash
# Installs the project on one machine of a cluster, at the versions in constraints.txt.
set -euo pipefail
cd ~/.hcan

"${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: export PYTHON in ~/.bashrc")'
[ -x venv/bin/pip ] || "${PYTHON:-python3}" -m venv venv
venv/bin/pip install --quiet --disable-pip-version-check --constraint source/constraints.txt --editable 'source[cluster]'

line='source ~/.hcan/source/infra/environment.sh'
grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >>~/.bashrc
