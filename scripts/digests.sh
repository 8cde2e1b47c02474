# For the scripts that build a folder only when it is out of date. Each such folder keeps a digest
# of what it was made from, since a checkout changes file times.

digest() {
    cat "$@" | sha256sum
}

is_current() {
    [ "$(cat "$1/digest" 2>/dev/null)" = "$2" ]
}
