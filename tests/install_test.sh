#!/bin/bash
# Packs a finished build, unpacks the package somewhere else, and uses each part of it there.
set -euxo pipefail
cd "$(dirname "$0")/.."
build=${1:-build/test}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

tools/install_packages.sh package package-test
# A user's build has no tests, and must not depend on their folder.
cmake -S . -B "$scratch/plain" -DSLUICE_CUDA=OFF --log-level=WARNING
cpack --config "$build/CPackConfig.cmake" -B "$scratch" >/dev/null
package=$(echo "$scratch"/sluice_*.deb)
dpkg-deb --extract "$package" "$scratch/root"
prefix=$scratch/root/usr
sluice=$prefix/bin/sluice

contains() { grep --quiet --fixed-strings -e "$1" <<<"$2"; }

# It names its libraries, and looks for none in the checkout.
contains libuv1 "$(dpkg-deb --field "$package" Depends)"
dynamic_sections=$(readelf --dynamic "$sluice" "$prefix/lib/libsluice-attention.so")
if contains "$PWD/" "$dynamic_sections"; then exit 1; fi

PYTHONPATH=tools python3 - "$sluice" <<'END'
import sys
from sluice_server import serve
with serve(sys.argv[1], "tests/fixtures/tiny-llama", "--device=cpu") as server:
    reply = server.post("/v1/completions", {"prompt": "Hi", "max_tokens": 3, "ignore_eos": True})
assert reply["usage"]["completion_tokens"] == 3
END

# The attention library, through pkg-config and through CMake.
read -ra flags < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs sluice-attention)
cc examples/attention_merge.c "${flags[@]}" -lm -o "$scratch/example"
LD_LIBRARY_PATH=$prefix/lib "$scratch/example" cpu
cmake -S examples -B "$scratch/examples" -DCMAKE_PREFIX_PATH="$prefix" --log-level=WARNING
cmake --build "$scratch/examples"
"$scratch/examples/attention_merge" cpu

# The man page and the completion know each command and its options.
page=$(LC_ALL=C MANWIDTH=200 man --warnings -l "$prefix/share/man/man1/sluice.1.gz" 2>&1)
if contains troff: "$page"; then exit 1; fi
# shellcheck source=packaging/completion.bash
source "$prefix/share/bash-completion/completions/sluice"
completions() {
    COMP_WORDS=("$sluice" "$@") COMP_CWORD=$#
    _sluice "$sluice" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    echo "${COMPREPLY[*]}"
}
for example in "serve --max-model-len" "bench --num-prompts" "health --port"; do
    read -r command option <<<"$example"
    contains "$option" "${page#*"SLUICE ${command^^}"}"
    [ "$(completions "${command:0:2}")" = "$command" ]
    [ "$(completions "$command" "${option%?}")" = "$option" ]
done
[ "$(completions serve --device c)" = "cpu cuda" ]

# The unit is well formed, stays hardened (exposure in tenths), and is not enabled.
sed "s|^ExecStart=sluice|ExecStart=$sluice|" "$prefix/lib/systemd/system/sluice.service" \
    >"$scratch/sluice.service"
complaints=$(systemd-analyze verify --man=no "$scratch/sluice.service" 2>&1)
if contains sluice.service "$complaints"; then exit 1; fi
systemd-analyze security --offline=yes --threshold=20 "$scratch/sluice.service" | tail -n 1
[ -z "$(find "$scratch/root" -name '*.wants')" ]
