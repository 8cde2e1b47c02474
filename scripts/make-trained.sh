#!/bin/sh
# Makes what bench/quantization.py needs, unless it is up to date: trained models and real inputs in
# .trained, and an environment for each peer that the tests do not have.
set -eu
cd "$(dirname "$0")/.."
. scripts/digests.sh
scripts/make-corpus.sh --environment-only

for peer in ai-edge-quantizer nncf; do
    wanted=$(digest requirements/$peer.txt)
    if ! is_current .peers/$peer "$wanted"; then
        .corpus-env/bin/python -m venv --clear .peers/$peer
        .peers/$peer/bin/python -m pip install --quiet -r requirements/$peer.txt
        # NNCF works without this, and then reports nothing.
        .peers/$peer/bin/python -m pip uninstall --quiet --quiet --yes openvino-telemetry
        echo "$wanted" >.peers/$peer/digest
    fi
done

wanted=$(digest .corpus-env/digest bench/trained_models.py bench/photographs.py)
if ! is_current .trained "$wanted"; then
    rm -f .trained/digest
    .corpus-env/bin/python bench/trained_models.py .trained
    echo "$wanted" >.trained/digest
fi
