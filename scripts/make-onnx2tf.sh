#!/bin/sh
# Gives onnx2tf, which needs Python 3.12, an environment of its own in .peers.
set -eu
cd "$(dirname "$0")/.."
. scripts/digests.sh

wanted=$(digest requirements/onnx2tf.txt)
if ! is_current .peers/onnx2tf "$wanted"; then
    prefix=$(realpath -m .peers/onnx2tf)
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels \
        --channel conda-forge python=3.12 pip
    "$prefix/bin/python" -m pip install --quiet -r requirements/onnx2tf.txt
    echo "$wanted" >"$prefix/digest"
fi
