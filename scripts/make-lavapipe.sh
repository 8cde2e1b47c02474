#!/bin/sh
# Installs lavapipe into .lavapipe, unless it is up to date. tests/support/webgpu.py finds it there.
set -eu
cd "$(dirname "$0")/.."
. scripts/digests.sh

wanted=$(digest requirements/lavapipe-conda.txt)
is_current .lavapipe "$wanted" && exit 0
if ! command -v micromamba >/dev/null; then
    echo "There is no micromamba to fetch lavapipe, so the tests on a GPU will be skipped." >&2
    exit 0
fi
[ -d .lavapipe/conda-meta ] && action=install || action=create
micromamba $action --yes --quiet --prefix "$PWD/.lavapipe" --override-channels \
    --channel conda-forge --file requirements/lavapipe-conda.txt
echo "$wanted" >.lavapipe/digest
