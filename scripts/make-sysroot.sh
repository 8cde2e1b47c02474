#!/bin/sh
# Usage: make-sysroot.sh ARCHITECTURE FOLDER PACKAGE...
# Unpacks Debian's packages for another architecture into a folder, and leaves the system as it is.
set -eu
architecture=$1
mkdir -p "$2/apt/lists/partial"
cd "$2/apt"
shift 2
[ "$(cat installed 2>/dev/null)" != "$*" ] || exit 0

foreign_apt() {
    apt-get -qq -o APT::Architecture="$architecture" -o APT::Architectures::="$architecture" \
        -o APT::Sandbox::User="$(id -un)" -o Dir::State::Lists="$PWD/lists" \
        -o Dir::State::Status=/dev/null -o Dir::Cache="$PWD" "$@"
}

foreign_apt update
foreign_apt download "$@"
for package in *.deb; do
    dpkg --extract "$package" ..
done
echo "$*" >installed
