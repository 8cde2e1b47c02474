#!/bin/sh
# Makes what bench/quantization.py needs, unless it is up to date: trained models and real inputs in
# .trained, and an environment for ai-edge-quantizer, which pins an older LiteRT than the tests use.
set -eu
cd "$(dirname "$0")/.."
. scripts/digests.sh
scripts/make-corpus.sh --environment-only

wanted=$(digest requirements/ai-edge-quantizer.txt)
if ! is_current .peers/ai-edge-quantizer "$wanted"; then
    .corpus-env/bin/python -m venv --clear .peers/ai-edge-quantizer
    .peers/ai-edge-quantizer/bin/python -m pip install --quiet -r requirements/ai-edge-quantizer.txt
    echo "$wanted" >.peers/ai-edge-quantizer/digest
fi

wanted=$(digest .corpus-env/digest bench/trained_models.py)
if ! is_current .trained "$wanted"; then
    rm -f .trained/digest
    .corpus-env/bin/python bench/trained_models.py .trained
    echo "$wanted" >.trained/digest
fi
