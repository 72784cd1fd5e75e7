#!/bin/sh
# Installs the missing Debian packages of each group that is named in the arguments.
set -eu

packages_of() {
    case $1 in
    build) echo build-essential cmake ninja-build pkg-config ca-certificates curl libuv1-dev \
        libjansson-dev libcurl4-openssl-dev libpcre2-dev libutf8proc-dev libxxhash-dev \
        uthash-dev llhttp ;;
    package) echo dpkg-dev file ;;
    package-test) echo man-db systemd ;;
    test) echo haproxy openssl libcmocka-dev python3-venv ;;
    fuzz) echo clang libclang-rt-dev ;;
    lint) echo clang-format clang-tidy git shellcheck ;;
    *) echo "unknown group: $1" >&2 && exit 2 ;;
    esac
}

is_installed() {
    case $1 in
    llhttp) is_installed libllhttp-dev || is_installed node-llhttp ;;
    libcurl4-*) is_installed_exactly "$1" || pkg-config --exists libcurl 2>/dev/null ;;
    *) is_installed_exactly "$1" ;;
    esac
}

is_installed_exactly() {
    dpkg-query --show --showformat '${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

wanted=$(for group; do packages_of "$group"; done)
if ! command -v apt-get >/dev/null; then
    echo "No apt-get here. Make sure that the equivalents of these are installed: $wanted"
    exit 0
fi

missing=
for package in $wanted; do
    is_installed "$package" || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

as_root apt-get update -qq
# Debian 12 has llhttp only as generated sources, in node-llhttp.
llhttp=node-llhttp
if apt-cache show libllhttp-dev >/dev/null 2>&1; then llhttp=libllhttp-dev; fi
echo "$missing" | sed "s/llhttp/$llhttp/" |
    as_root env DEBIAN_FRONTEND=noninteractive xargs apt-get install -y -qq --no-install-recommends
