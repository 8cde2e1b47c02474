#!/bin/sh
# Usage: make-peer.sh NAME
# Installs requirements/NAME.txt into .peers/NAME, on top of the corpus's environment, so that it
# has the same PyTorch.
set -eu
cd "$(dirname "$0")/.."
. scripts/digests.sh

wanted=$(digest "requirements/$1.txt" .corpus-env/digest)
if ! is_current ".peers/$1" "$wanted"; then
    .corpus-env/bin/python -m venv --clear --system-site-packages ".peers/$1"
    ".peers/$1/bin/python" -m pip install --quiet -r "requirements/$1.txt"
    echo "$wanted" >".peers/$1/digest"
fi
