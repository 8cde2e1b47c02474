#!/bin/sh
# Gives each converter that `make bench` compares against an environment of its own in .peers, and
# has litert-torch convert the corpus. Run `make corpus` first.
set -eu
cd "$(dirname "$0")/.."
. scripts/digests.sh

scripts/make-onnx2tf.sh
scripts/make-peer.sh litert-torch

wanted=$(digest .peers/litert-torch/digest .corpus/digest bench/export_litert_torch.py)
if ! is_current .peers/out/litert-torch "$wanted"; then
    rm -rf .peers/out/litert-torch
    .peers/litert-torch/bin/python bench/export_litert_torch.py .peers/out/litert-torch
    echo "$wanted" >.peers/out/litert-torch/digest
fi
