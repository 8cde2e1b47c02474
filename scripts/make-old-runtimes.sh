#!/bin/sh
# Installs old releases of LiteRT in .old-runtimes, with a Python and a NumPy that all of them take.
set -eu
cd "$(dirname "$0")/.."
. scripts/digests.sh

wanted=$(digest requirements/old-runtimes.txt)
if ! is_current .old-runtimes "$wanted"; then
    prefix=$(realpath -m .old-runtimes)
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels \
        --channel conda-forge python=3.9 pip
    install() {
        "$prefix/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps "$@"
    }
    install numpy==1.26.4
    grep -v '^#' requirements/old-runtimes.txt | while read -r runtime; do
        install --target "$prefix/runtimes/$runtime" "$runtime"
    done
    echo "$wanted" >"$prefix/digest"
fi
