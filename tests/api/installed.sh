#!/usr/bin/env bash
# Installs the build, then builds and runs the example against it: installed.sh BUILD CMAKE COMPILER GENERATOR MAKE
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$2" --install "$1" --prefix "$work/prefix"
"$2" -S "$root/examples/classify" -B "$work/build" -DCMAKE_PREFIX_PATH="$work/prefix" -DCMAKE_CXX_COMPILER="$3" \
  -G "$4" -DCMAKE_MAKE_PROGRAM="$5"
"$2" --build "$work/build"
families=$root/tests/golden/families
expected=$("$work/prefix/bin/vit" predict "$families/photo.png" --ckpt "$families/hf_vit" | cut -f 2)
actual=$("$work/build/classify" "$families/hf_vit" "$families/photo.png" | cut -f 1)
[[ -n $expected && $actual == "$expected" ]]
