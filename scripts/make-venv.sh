#!/bin/sh
# Usage: [PYTHON=python3.12] make-venv.sh REQUIREMENTS...
# Creates .venv if need be, and installs each requirements file that has changed since last time.
# The files pin all that is needed, so nothing else is installed.
set -eu
cd "$(dirname "$0")/.."

is_recent() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

create() {
    python=${PYTHON:-python3}
    if [ -z "${PYTHON:-}" ]; then
        python3 -c 'import ensurepip' 2>/dev/null || scripts/install-packages.sh python3-venv
        if ! is_recent python3; then # Ubuntu 22.04 has 3.11, but not as its default
            python=python3.11
            is_recent $python || scripts/install-packages.sh python3.11-venv || true
        fi
    fi
    if ! is_recent "$python"; then
        echo "Python 3.11 or later is needed. Name one with PYTHON=/path/to/python." >&2
        exit 1
    fi
    "$python" -m venv .venv
}

[ -x .venv/bin/pip ] || create
for requirements; do
    installed=.venv/installed-$(basename "$requirements")
    if ! cmp -s "$requirements" "$installed"; then
        echo "Installing $requirements into .venv"
        .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-deps \
            -r "$requirements"
        cp "$requirements" "$installed"
    fi
done
