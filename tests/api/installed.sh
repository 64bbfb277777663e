#!/usr/bin/env bash
# Installs the build, then builds and runs the example against it: installed.sh BUILD CMAKE COMPILER GENERATOR MAKE NM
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
# Predicting needs neither the engine nor what that links.
rm "$work"/prefix/lib/libvit_engine.so
actual=$("$work/build/classify" "$families/hf_vit" "$families/photo.png" | cut -f 1)
[[ -n $expected && $actual == "$expected" ]]
"$work/build/classify" "$root/tests/golden/format-1/run/final.pt" "$families/photo.png"
ldd "$work/build/classify" >"$work/libraries"
grep -q libvit "$work/libraries"
if grep -E 'lib(torch|c10|mkl)' "$work/libraries"; then exit 1; fi

# Every name that the library exports is declared in its headers.
"$6" -DC --defined-only "$work/prefix/lib/libvit.so" | cut -d ' ' -f 3- >"$work/symbols"
grep -q 'vit::Classifier::predict' "$work/symbols"
while read -r symbol; do
  [[ $symbol =~ ^(typeinfo\ (name\ )?for\ |vtable\ for\ )?vit::([A-Za-z_]+)(::State)? && -z ${BASH_REMATCH[4]} ]] &&
    grep -qE "VIT_API [^(]*\b${BASH_REMATCH[3]}\b" "$work"/prefix/include/vit/*.h && continue
  echo "libvit exports $symbol"
  exit 1
done <"$work/symbols"
