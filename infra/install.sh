#!/usr/bin/env bash
# Installs the project on one machine of a cluster, at the versions in constraints.txt.
set -euo pipefail
cd ~/.hcan

version=$(cat source/.python-version)
python=${PYTHON:-python$version}
[[ $("$python" --version) == "Python $version."* ]] || { echo "Python $version is needed: export PYTHON in ~/.bashrc" >&2 && exit 1; }
[ -x "venv/bin/python$version" ] && [ -x venv/bin/pip ] || "$python" -m venv --clear venv
venv/bin/pip install --quiet --disable-pip-version-check --constraint source/constraints.txt --editable 'source[cluster]'

line='source ~/.hcan/source/infra/environment.sh'
grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >>~/.bashrc
