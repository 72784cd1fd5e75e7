#!/bin/sh
# A plain CMake build installs a binary that runs and a library that the example links against.
set -eu
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cmake -S . -B "$scratch/build" --log-level=WARNING
cmake --build "$scratch/build" --parallel "$(nproc)" >/dev/null
cmake --install "$scratch/build" --prefix "$scratch/prefix"
rm -rf "$scratch/build"

"$scratch/prefix/bin/sluice" --version
lib=$(dirname "$(find "$scratch/prefix" -name libsluice-attention.so)")
cc examples/attention_merge.c -I"$scratch/prefix/include" -L"$lib" -Wl,-rpath,"$lib" \
    -lsluice-attention -lm -o "$scratch/example"
"$scratch/example" cpu
