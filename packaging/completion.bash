# Bash completion for lockgate. It reads the commands and flags from --help, so it is never out of date.
# shellcheck shell=bash

_lockgate() {
    local program=${1/#\~/$HOME} word=$2 previous=$3 help choices
    local words=("${COMP_WORDS[@]:1:COMP_CWORD-1}") command=()
    [ "${words[0]-}" != help ] || words=("${words[@]:1}")
    COMPREPLY=()

    # A help whose usage has COMMAND in it lists commands: follow the one that was typed, or offer them.
    while help=$("$program" "${command[@]}" --help 2>/dev/null) || return 0; [[ $help == *" COMMAND ["* ]]; do
        if [ ${#command[@]} -eq ${#words[@]} ]; then
            choices="$(sed -nE 's/^  ([a-z]+)  +[^ ].*/\1/p' <<<"$help") --help"
            [ "$COMP_CWORD" -gt 1 ] || choices+=" --version"
            mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
            return
        fi
        command+=("${words[${#command[@]}]}")
    done

    help=$(sed '/^Example/,$d' <<<"$help" | grep -E '^ +-')
    if [[ $word == -* ]]; then
        choices=$(grep -oE -- '--[a-z][a-z-]*' <<<"$help --help" | sort -u)
    elif [[ $previous == --* ]]; then
        choices=$(sed -nE "s/.* ${previous//[^a-z-]/} ([a-z]+(\|[a-z]+)+).*/\1/p" <<<"$help" | tr '|' ' ')
    fi
    mapfile -t COMPREPLY < <(compgen -W "${choices-}" -- "$word")
}

complete -o default -F _lockgate lockgate
