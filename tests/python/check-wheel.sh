#!/usr/bin/env bash
# Builds the wheel, installs it in a fresh environment outside the checkout, and tests an app there with no network.
# It needs maturin, and passes its arguments on to `maturin build`.
set -euo pipefail
cd "$(dirname "$0")/../.."
desk=$(mktemp -d)
trap 'rm -rf "$desk"' EXIT

maturin build --locked --out "$desk" "$@"
cp tests/python/*.py "$desk"
cd "$desk"
python3 -m venv env
env/bin/pip install -q pytest ./*.whl
env/bin/swing --version
PATH=/usr/bin:/bin unshare --user --map-root-user --net env/bin/pytest -q
