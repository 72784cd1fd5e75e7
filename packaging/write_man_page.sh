#!/bin/sh
# Prints the man page of the given sluice binary, made from the help of each of its commands.
set -eu
sluice=$1
overview=$("$sluice" --help)
version=$("$sluice" --version)

escape() {
    sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e "s/^\( *\)\([.']\)/\1\\\\\&\2/"
}

synopsis=$(printf '%s\n' "$overview" | sed -e '/^$/,$d' -e 's/^Usage://' -e 's/^ *//')
cat <<END
.TH SLUICE 1 "" "$version"
.SH NAME
sluice \\- LLM inference server with an OpenAI-compatible API
.SH SYNOPSIS
.nf
$(printf '%s\n' "$synopsis" | escape)
.fi
END

for command in $(printf '%s\n' "$synopsis" | sed -nE 's/^sluice ([a-z]+).*/\1/p'); do
    help=$("$sluice" "$command" --help)
    echo ".SH \"SLUICE $command\"" | tr '[:lower:]' '[:upper:]'
    printf '%s\n' "$help" | escape | sed -E -e '1,/^$/d' -e 's/^$/.PP/' \
        -e 's/^  (\\-[^ ]+)/.TP\n\\fB\1\\fR/' -e 's/^ +//' | sed -z 's/\.PP\n\.TP/.TP/g'
done

cat <<'END'
.SH FILES
.TP
.I /etc/default/sluice
Variables for sluice.service, which is neither enabled nor started by the installation.
.TP
.I /var/cache/sluice
The models that the service has downloaded.
END
