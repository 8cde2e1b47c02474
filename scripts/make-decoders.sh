#!/bin/sh
# Exports small language models into .decoders, unless they are up to date.
set -eu
cd "$(dirname "$0")/.."
. scripts/digests.sh

scripts/make-corpus.sh --environment-only
scripts/make-peer.sh optimum
scripts/make-peer.sh onnxruntime-genai

wanted=$(digest .peers/optimum/digest .peers/onnxruntime-genai/digest bench/export_decoders.py \
    $(LC_ALL=C ls bench/decoders/*.py))
if ! is_current .decoders "$wanted"; then
    rm -f .decoders/digest
    export HF_HUB_OFFLINE=1 ORT_DISABLE_TELEMETRY=1
    .peers/optimum/bin/python bench/export_decoders.py .decoders checkpoint optimum merged
    .peers/onnxruntime-genai/bin/python bench/export_decoders.py .decoders genai genai_int4
    .corpus-env/bin/python bench/export_decoders.py .decoders pt2 pt2_static attention scatter
    echo "$wanted" >.decoders/digest
fi
