#!/bin/sh
# Usage: install-packages.sh PACKAGE...
# Installs those of the Debian packages that are missing.
set -eu

# Other systems name their packages differently; there, CMake says what it cannot find.
command -v apt-get >/dev/null || exit 0

missing=
for package; do
    dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null |
        grep -qx installed || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=
if [ "$(id -u)" -ne 0 ]; then
    sudo=sudo
    if ! command -v sudo >/dev/null; then
        echo "Some packages are missing. As root, run: apt-get install$missing" >&2
        exit 1
    fi
fi

echo "Installing:$missing"
# One unreachable source fails the update, though the others may have all that is needed.
$sudo apt-get -qq update || echo "Trying with the package lists at hand." >&2
$sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends $missing
