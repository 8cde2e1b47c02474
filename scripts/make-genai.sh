#!/bin/sh
# Installs OpenVINO GenAI in .genai, for .venv's Python to find through PYTHONPATH.
set -eu
cd "$(dirname "$0")/.."
. scripts/digests.sh

wanted=$(digest requirements/genai.txt .venv/pyvenv.cfg)
if ! is_current .genai "$wanted"; then
    echo "Installing requirements/genai.txt into .genai"
    rm -rf .genai
    .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
        --target .genai -r requirements/genai.txt
    echo "$wanted" >.genai/digest
fi
