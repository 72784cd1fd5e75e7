#!/bin/bash
# Completes commands, options and choices by reading the program's own help.

_sluice() {
    local program=$1 current=$2 previous=$3 words
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        words="--help --version $("$program" --help |
            sed -nE 's/^(Usage:| +) sluice ([a-z]+).*/\2/p')"
    elif [[ $current == -* ]]; then
        words="--help $("$program" "${COMP_WORDS[1]}" --help | sed -nE 's/^  (--[a-z0-9-]+).*/\1/p')"
    else
        # Bash splits --device=c into three words.
        [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
        [[ $previous =~ ^--[a-z0-9-]+$ ]] || return 0
        words=$("$program" "${COMP_WORDS[1]}" --help |
            sed -nE "s/^  $previous ([a-z0-9/|_-]+)( .*)?$/\1/p" | tr '|' ' ')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _sluice sluice
