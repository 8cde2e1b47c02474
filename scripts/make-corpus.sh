#!/bin/sh
# Builds .corpus-env and exports the models into .corpus, unless they are up to date.
set -eu
cd "$(dirname "$0")/.."
. scripts/digests.sh

environment=$(digest requirements/corpus-conda.txt requirements/corpus.txt)
if ! is_current .corpus-env "$environment"; then
    if ! command -v micromamba >/dev/null; then
        echo "The corpus needs micromamba, to fetch conda-forge's CPU build of PyTorch." >&2
        echo "Install it (see the Mamba documentation), put it on PATH and try again." >&2
        exit 1
    fi
    [ -d .corpus-env/conda-meta ] && action=install || action=create
    micromamba $action --yes --quiet --prefix "$PWD/.corpus-env" --override-channels \
        --channel conda-forge --file requirements/corpus-conda.txt
    .corpus-env/bin/python -m pip install --quiet -r requirements/corpus.txt
    echo "$environment" >.corpus-env/digest
fi
[ "${1-}" != --environment-only ] || exit 0

models=$(digest .corpus-env/digest bench/export_models.py $(LC_ALL=C ls bench/corpus/*.py))
if ! is_current .corpus "$models"; then
    rm -f .corpus/digest
    .corpus-env/bin/python bench/export_models.py .corpus
    echo "$models" >.corpus/digest
fi
