#!/bin/sh
# Usage: report-coverage.sh BUILD
# Prints the share of src/'s lines that ran, and fails below 90%. BUILD/lines.txt has each file's.
set -eu
cd "$(dirname "$0")/.."
build=$1

llvm-profdata merge -o "$build/all.profdata" "$build"/profiles/*.profraw
llvm-cov report -instr-profile "$build/all.profdata" -show-region-summary=false \
    -show-branch-summary=false "$build/kerf" -object "$build/libkerf.so" src >"$build/lines.txt"
awk '$1 == "TOTAL" { lines = $5; missed = $6 }
    END {
        printf "%d of %d lines of src/ ran: %.1f%%\n", lines - missed, lines, 100 - 100 * missed / lines
        exit missed > lines / 10
    }' "$build/lines.txt"
